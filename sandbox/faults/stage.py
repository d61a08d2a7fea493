"""A node under churn with its agent and a controller, both behind a proxy, and what must hold of its object."""

import itertools
import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sandbox import GIB, NIC, NODES, NRT_OPERATOR, PODS, TOPOLOGIES, Cluster, Json, Recorder, amounts, attributes, cache
from sandbox.agent import start_agent
from sandbox.churn import DEVICES, HARDWARE, Churn
from sandbox.proxy import Proxy
from sandbox.witness import CPU_ID, Held, Witness, cpu_ids

_BY_ZONE = {"cpu": (46, 48), "memory": (28 * GIB, 29 * GIB), NIC: (24, 24)}
_ALLOCATABLE = Held({(name, zone): amount for name, zones in _BY_ZONE.items() for zone, amount in enumerate(zones)})
_ALLOCATABLE.update((CPU_ID, cpu) for cpu in set(HARDWARE.cpus) - {0, 48})
_SECRETS = "/api/v1/namespaces/default/secrets"
_RECORDER_LAG = 1.0


class Stage:
    def __init__(self, cluster: Cluster, seed: int, stack: ExitStack) -> None:
        self.cluster = cluster
        cluster.install_crds()
        cluster.kubectl("create", "serviceaccount", "product")
        cluster.kubectl(
            "create", "clusterrolebinding", "a", "--clusterrole=cluster-admin", "--serviceaccount=default:product"
        )
        self.node = cluster.add_node("n1", HARDWARE, devices=DEVICES)
        self.policy = "single-numa-node", "container"
        self.tolerated = 1.0
        """For so many seconds a new version may still show as free what a pod holds."""
        self.proxy = stack.enter_context(Proxy(cluster))
        self.recorder = stack.enter_context(Recorder(cluster))
        self._pods = stack.enter_context(Recorder(cluster, PODS))
        self.witness = stack.enter_context(Witness(self.node))
        self.clock_file, self._kubeconfig = cluster.folder / "clock", cluster.folder / "product.kubeconfig"
        self.clock_file.write_text("+0")
        self._secrets = (f"token-{number}" for number in itertools.count())
        self.deleted_on_purpose: set[str] = set()
        self.api_outages: list[tuple[float, float]] = []
        self.rotate_token()
        self.start_agent()
        self.start_controller()
        self.recorder.wait_for_object(self.node)
        self.churn = stack.enter_context(Churn(self.node, seed))

    def start_agent(self) -> None:
        self.agent_port = self.cluster.free_port()
        self.agent = start_agent(self.node, "--heartbeat=2s", "--http-port", self.agent_port, env=self._environment())

    def start_controller(self) -> None:
        # Short delays, so that a wrong deletion has its chance within a run.
        flags = "--http-port=0", "--stale-after=10s", "--delete-after=30s", "--orphan-after=10s"
        self.controller = self.cluster.spawn(
            NRT_OPERATOR, "controller", *flags, env=self._environment(), name="controller"
        )

    def rotate_token(self) -> None:
        """Each token is bound to a Secret, whose deletion revokes it."""
        api, secret = self.cluster.api, next(self._secrets)
        api.create(_SECRETS, {"metadata": {"name": secret}})
        spec = {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": secret}, "expirationSeconds": 86400}
        token = api.create("/api/v1/namespaces/default/serviceaccounts/product/token", {"spec": spec})["status"][
            "token"
        ]
        path = self.cluster.kubeconfig_for_token(token)
        config = json.loads(path.read_text())
        config["clusters"][0]["cluster"] = {"server": self.proxy.url}
        path.write_text(json.dumps(config))
        path.replace(self._kubeconfig)
        api.delete(f"{_SECRETS}?fieldSelector=metadata.name!={secret}")

    def wait_until_true(self, seconds: float) -> str | None:
        """Why it is not, if time runs out. The object must show a pod made now, so that it cannot be right by luck."""
        deadline, self.churn.paused = time.monotonic() + seconds, True
        newest = self.churn.add()
        while (untrue := self._why_untrue(newest)) and time.monotonic() < deadline:
            time.sleep(0.05)
        self.churn.paused = False
        return untrue

    def _why_untrue(self, newest: Json) -> str | None:
        api = self.cluster.api
        live, node = api.find(f"{TOPOLOGIES}/{self.node.name}"), api.find(f"{NODES}/{self.node.name}")
        if not live or not node:
            return "there is no object or no Node"
        if newest["uid"] not in self.witness.admitted:
            return "the kubelet has not admitted the newest pod"
        if int(live["metadata"]["resourceVersion"]) < int(newest["resourceVersion"]):
            return "it is older than the newest pod"  # which may hold just what a deleted one held
        if [owner["uid"] for owner in live["metadata"]["ownerReferences"]] != [node["metadata"]["uid"]]:
            return "the owner is not the Node"
        if tuple(attributes(live).get(f"topologyManager{part}") for part in ("Policy", "Scope")) != self.policy:
            return "the policy is not the kubelet's"
        uids = {pod["metadata"]["uid"] for pod in api.items(PODS) if pod["status"]["phase"] in ("Pending", "Running")}
        now = time.monotonic()
        shown, free = _available(live), _ALLOCATABLE - self.witness.held(uids, now, now)
        return None if shown == free else f"it shows {dict(shown - free)} too much, {dict(free - shown)} too little"

    def breaches(self, since: float) -> Iterator[str]:
        """Of the versions written since then."""
        ends = self._ends()
        for before, (arrived, event, topology) in itertools.pairwise(self.recorder.versions(self.node)):
            metadata = topology["metadata"]
            if arrived < since:
                continue
            earlier_uid = before.topology["metadata"]["uid"]
            # After a compaction the recorder may have missed the deletion itself.
            if (event == "DELETED" or metadata["uid"] != earlier_uid) and earlier_uid not in self.deleted_on_purpose:
                yield "the live node's object was deleted"
            if event == "DELETED":
                continue
            # The controller's label makes a version too, but only carries the agent's last figures along.
            if event == "ADDED" or before.topology["metadata"].get("labels") == metadata.get("labels"):
                alive = {uid for uid, end in ends.items() if end > arrived}
                held = self.witness.held(alive, self._earliest_write(arrived) - self.tolerated, arrived)
                if excess := _available(topology) - (_ALLOCATABLE - held):
                    yield f"version {metadata['resourceVersion']} showed as free {dict(excess)}"

    def _ends(self) -> dict[str, float]:
        """By UID. Under the pod scope, a restarted kubelet ends a pod whose init container is the larger."""
        ends = self.churn.deleted_at.copy()
        for uid, name in self.churn.names.copy().items():
            for arrived, _, pod in self._pods.versions(name):
                has_ended = pod["metadata"]["uid"] == uid and pod["status"]["phase"] in ("Succeeded", "Failed")
                if has_ended and arrived < ends.get(uid, 0):
                    ends[uid] = arrived - _RECORDER_LAG
                    break
        return ends

    def _earliest_write(self, arrived: float) -> float:
        """A version written just before an outage of the API server reaches us only after it."""
        return next((start for start, end in self.api_outages if start <= arrived <= end + _RECORDER_LAG), arrived)

    def _environment(self) -> dict[str, str]:
        return {
            "KUBECONFIG": str(self._kubeconfig),
            "LD_PRELOAD": str(cache.faketime()),
            "FAKETIME_TIMESTAMP_FILE": str(self.clock_file),
            "FAKETIME_CACHE_DURATION": "1",
            "DONT_FAKE_MONOTONIC": "1",
        }


def _available(topology: Json) -> Held:
    pairs = ((name, enumerate(amounts(topology, name))) for name in _BY_ZONE)
    figures = Held({(name, zone): int(amount) for name, zones in pairs for zone, amount in zones if amount})
    return figures + Held((CPU_ID, cpu) for cpu in cpu_ids(attributes(topology).get("freeCpus", "")))


@contextmanager
def staged(cluster: Cluster, seed: int) -> Iterator[Stage]:
    with ExitStack() as stack:
        yield Stage(cluster, seed, stack)


def replace_file(path: Path, content: bytes) -> None:
    draft = path.with_name(".replacement")
    draft.write_bytes(content)
    draft.replace(path)
