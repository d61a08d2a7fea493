"""A controller under its documented permissions, and made-up nodes and publishers for it to judge."""

import contextlib
import itertools
import threading
from datetime import UTC, datetime, timedelta

from prometheus_client.parser import text_string_to_metric_families

from sandbox import NODES, NRT_OPERATOR, PODS, TOPOLOGIES, ApiError, pod, wait_until
from sandbox.api import AWAY

OURS = "nrt-operator"
PROBLEM, REASONS, WOKEN = (f"nrt-operator.io/{name}" for name in ("problem", "reasons", "woken-at"))
EVENTS = "/api/v1/namespaces/default/events"
RBAC = "/apis/rbac.authorization.k8s.io/v1"
SERIAL = itertools.count(1)


def zones(available=8):
    cpu = {"name": "cpu", "capacity": "8", "allocatable": "8", "available": str(available)}
    return [{"name": f"node-{index}", "type": "Node", "resources": [cpu]} for index in (0, 1)]


class RunningController:
    def __init__(self, cluster, *flags, command=(NRT_OPERATOR,)):
        self.cluster, self.port = cluster, cluster.free_port()
        self.process = cluster.spawn(*command, "controller", "--http-port", self.port, *flags, name="controller")

    def get(self, path):
        return self.cluster.http_get(self.port, path)

    def wait_acting(self):
        self.process.wait_for_log("first pass")
        return self

    def metric(self, name, **labels):
        samples = (s for family in text_string_to_metric_families(self.get("/metrics").text) for s in family.samples)
        wanted = f"nrt_controller_{name}"
        return sum(s.value for s in samples if s.name == wanted and labels.items() <= s.labels.items())

    def wait_sweeps(self, count):
        for _ in range(count):
            last = self.metric("last_sweep_timestamp_seconds")
            self.process.wait_until(lambda last=last: self.metric("last_sweep_timestamp_seconds") > last, "sweep")


class Scene:
    """Has a namespace of its own for Leases, and removes what it made."""

    def __init__(self, cluster):
        self.cluster, self.api = cluster, cluster.api
        self.namespace = f"controller-{next(SERIAL)}"
        self.leases = f"/apis/coordination.k8s.io/v1/namespaces/{self.namespace}/leases"
        self.beating = {}
        """The nodes whose Lease is being renewed, each with the error of its clock."""
        self._made, self._controllers = [], []
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self):
        self.api.create("/api/v1/namespaces", {"metadata": {"name": self.namespace}})
        self._grant()
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._ended.set()
        self._thread.join()
        for controller in self._controllers:
            controller.process.kill()
        for path in (*self._made, self.leases):
            self.api.delete(path)
        assert not [c.process.log for c in self._controllers if "Traceback" in c.process.log]

    def controller(self, *flags, **options):
        identity = "--kubeconfig", self.cluster.kubeconfig_for_user(self.namespace), "--namespace", self.namespace
        self._controllers.append(RunningController(self.cluster, *identity, *flags, **options))
        return self._controllers[-1]

    def make(self, collection, body, manager="test"):
        self._made.append(f"{collection}/{body['metadata']['name']}")
        return self.api.create(f"{collection}?fieldManager={manager}", body)

    def node(self, name, **spec):
        return self.make(NODES, {"metadata": {"name": name}, "spec": spec})

    def publish(self, name, manager=OURS, owner=None, **fields):
        reference = owner and {"apiVersion": "v1", "kind": "Node", "name": name, "uid": owner["metadata"]["uid"]}
        body = {
            "apiVersion": "topology.node.k8s.io/v1alpha2",
            "kind": "NodeResourceTopology",
            "metadata": {"name": name, "ownerReferences": [reference] if owner else []},
            "topologyPolicies": ["SingleNUMANodeContainerLevel"],
            "zones": zones(),
        }
        return self.make(TOPOLOGIES, body | fields, manager)

    def rewrite(self, name, manager, available):
        return self.api.patch(f"{TOPOLOGIES}/{name}?fieldManager={manager}", {"zones": zones(available)})

    def agent(self, name, skew=timedelta(0), *, beating=True):
        """A Node with an object of ours and a Lease."""
        published = self.publish(name, owner=self.node(name))
        spec = {"holderIdentity": name, "leaseDurationSeconds": 60, "renewTime": _time(skew)}
        self.make(self.leases, {"metadata": {"name": name, "labels": {"nrt-operator.io/lease": "agent"}}, "spec": spec})
        if beating:
            self.beating[name] = skew
        return published

    def refused_pod(self, name, message, *containers):
        self.make(PODS, pod(name, *containers, schedulerName="nobody"))
        condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
        self.api.patch(f"{PODS}/{name}/status", {"status": {"conditions": [condition]}})

    def find(self, name):
        return self.api.find(f"{TOPOLOGIES}/{name}")

    def problem(self, name):
        return self.api.get(f"{TOPOLOGIES}/{name}")["metadata"].get("labels", {}).get(PROBLEM)

    def reasons(self, name):
        return self.api.get(f"{TOPOLOGIES}/{name}")["metadata"].get("annotations", {}).get(REASONS)

    def wait_problem(self, name, problem):
        wait_until(lambda: self.problem(name) == problem, f"the problem of {name} to be {problem}", 60, 0.05)

    def wait_gone(self, name):
        wait_until(lambda: not self.find(name), f"the object {name} to go", 60, 0.05)

    def events(self, published):
        events = self.api.items(f"{EVENTS}?fieldSelector=involvedObject.uid={published['metadata']['uid']}")
        return [event["reason"] for event in events]

    def _beat(self):
        while not self._ended.wait(0.2):
            for name, skew in dict(self.beating).items():
                with contextlib.suppress(ApiError, *AWAY):
                    self.api.patch(f"{self.leases}/{name}", {"spec": {"renewTime": _time(skew)}})

    def _grant(self):
        """The table in docs/reference/security.md."""
        leases = "coordination.k8s.io", "leases"
        scopes = {
            None: [
                _rule("topology.node.k8s.io", "noderesourcetopologies", "list watch patch delete"),
                _rule("", "nodes", "get list watch patch"),
                _rule("", "pods", "list watch"),
            ],
            self.namespace: [
                _rule(*leases, "get list create"),
                _rule(*leases, "update") | {"resourceNames": ["nrt-operator-controller"]},
            ],
            "default": [_rule("", "events", "create")],
        }
        for namespace, rules in scopes.items():
            kind, root = ("Role", f"{RBAC}/namespaces/{namespace}") if namespace else ("ClusterRole", RBAC)
            named = {"metadata": {"name": self.namespace}}
            self.make(f"{root}/{kind.lower()}s", named | {"rules": rules})
            binding = {
                "roleRef": {"kind": kind, "name": self.namespace},
                "subjects": [{"kind": "User", "name": self.namespace}],
            }
            self.make(f"{root}/{kind.lower()}bindings", named | binding)


def _rule(group, resource, verbs):
    return {"apiGroups": [group], "resources": [resource], "verbs": verbs.split()}


def _time(skew):
    return (datetime.now(UTC) + skew).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
