"""Kubelet settings that start or do not, and a trial that puts each before `doctor` and a real kubelet."""

import io
import json
from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout
from pathlib import Path
from signal import SIGKILL
from typing import NamedTuple

import yaml

from nrt_operator.cli.main import main
from sandbox.api import Json
from sandbox.node import Node
from sandbox.waiting import wait_until

_STARTED = "Starting Kubelet Plugin Manager"


class Case(NamedTuple):
    words: str | None
    """What `doctor`'s error says for kubelet 1.34, or None if that kubelet starts."""
    main: Json = {}
    """Replaces keys of the sandbox's config file. None removes one."""
    drop_in: Json | None = None
    before: str = ""
    """Text at the start of the config file."""

    def write(self, folder: Path, base: Json) -> None:
        config = base | self.main
        config["featureGates"] = base.get("featureGates", {}) | self.main.get("featureGates", {})
        text = yaml.safe_dump({key: value for key, value in config.items() if value is not None})
        (folder / "config.yaml").write_text(self.before + text)
        (folder / "config.yaml.d").mkdir(exist_ok=True)
        header = {key: base[key] for key in ("apiVersion", "kind")}
        # The sandbox needs its empty list, which the kubelet keeps only if it stands in a drop-in.
        kept: Json = {} if "enforceNodeAllocatable" in self.main else {"enforceNodeAllocatable": []}
        (folder / "config.yaml.d/50.conf").write_text(json.dumps(header | kept | (self.drop_in or {})))


def _case(words: str | None, **main: object) -> Case:
    return Case(words, main)


def _gates(words: str | None, **gates: object) -> Case:
    return _case(words, featureGates=gates)


def _in_zone(**limits: object) -> list[Json]:
    return [{"numaNode": 0, "limits": {"memory": "1Gi", **limits}}]


def _options(words: str | None, name: str, **gates: bool) -> Case:
    return _case(words, cpuManagerPolicyOptions={name: "true"}, featureGates=gates)


def _enforcing(words: str | None, *values: str, **more: object) -> Case:
    return _case(words, enforceNodeAllocatable=list(values), **more)


def _hard(words: str | None, signal: str, threshold: str) -> Case:
    return _case(words, evictionHard={"memory.available": "100Mi", signal: threshold})


def _getting_started() -> Json:
    page = (Path(__file__).parents[1] / "docs/getting-started.md").read_text()
    return dict(yaml.safe_load(page.partition("```yaml")[2].partition("```")[0]))


_UNPINNED: Json = {"memoryManagerPolicy": "None", "reservedMemory": None}
_BY_COUNT: Json = {"reservedSystemCPUs": None, "kubeReserved": {"cpu": "1"}}
_EKS: Json = _UNPINNED | {
    **dict.fromkeys(("cpuManagerPolicy", "topologyManagerPolicy", "reservedSystemCPUs", "systemReserved")),
    "kubeReserved": {"cpu": "150m", "memory": "1465Mi"},
    "kubeReservedCgroup": "/runtime",
    "systemReservedCgroup": "/system",
    "evictionHard": {"memory.available": "100Mi", "nodefs.available": "10%", "nodefs.inodesFree": "5%"},
}
_SOFT: Json = {"evictionSoft": {"memory.available": "1Gi"}}
_QUOTA_GATE: Json = {"featureGates": {"CustomCPUCFSQuotaPeriod": True}}
_NO_SHUTDOWN = {"GracefulNodeShutdown": False, "GracefulNodeShutdownBasedOnPodPriority": False}
_BY_PRIORITY: Json = {"shutdownGracePeriodByPodPriority": [{"priority": 0, "shutdownGracePeriodSeconds": 10}]}
_PAGES = {"hugepages-2Mi": "64Mi"}

CASES = {
    "the sandbox's settings": Case(None),
    "getting started, in a drop-in on EKS": Case(None, _EKS, _getting_started()),
    "getting started, in the file on EKS": Case(None, _EKS | _getting_started()),
    "reserved CPUs on EKS": Case("kubeReservedCgroup and", _EKS, {"reservedSystemCPUs": "0"}),
    "reserved CPUs on EKS, without its cgroups": Case(
        None, _EKS, {"reservedSystemCPUs": "0", "kubeReservedCgroup": "", "systemReservedCgroup": ""}
    ),
    "no apiVersion": _case("apiVersion", apiVersion=None),
    "no kind": _case("kind: Kubelet", kind=None),
    "a drop-in of another version": Case("apiVersion", drop_in={"apiVersion": "kubelet.config.k8s.io/v1"}),
    "another document first": Case("another document", before="apiVersion: v1\nkind: Config\n---\n"),
    "a misspelt key": _case(None, reservedCpus="0,2"),
    "a key in snake case": _case(None, topologyManagerScope=None, topology_manager_scope="nonsense"),
    "a key in the wrong case": _case(None, reservedSystemCpus="99"),
    "a key in the wrong case, in a drop-in": Case("names 99", drop_in={"reservedSystemCpus": "99"}),
    "an unquoted CPU count": _case("kubeReserved.cpu", kubeReserved={"cpu": 1}),
    "an unquoted CPU id": _case("reservedSystemCPUs in", reservedSystemCPUs=0),
    "an unquoted option": _case("full-pcpus-only", cpuManagerPolicyOptions={"full-pcpus-only": True}),
    "an unquoted number in a drop-in": Case("50.conf", drop_in={"kubeReserved": {"cpu": 1}}),
    "an unquoted amount in reservedMemory": _case(None, reservedMemory=_in_zone(memory=2**30)),
    "a quoted zone": _case("numaNode", reservedMemory=[{"numaNode": "0", "limits": {"memory": "1Gi"}}]),
    "a quoted gate": _gates("without quotes", MemoryQoS="true"),
    "a quoted number of another setting": _case("maxPods", maxPods="110"),
    "a period without a unit": _case("a duration", cpuManagerReconcilePeriod="5"),
    "a period": _case(None, cpuManagerReconcilePeriod="1m2.5s"),
    "a policy in the wrong case": _case("case matters", cpuManagerPolicy="Static"),
    "an unknown scope": _case("topologyManagerScope", topologyManagerScope="Pod"),
    "a gate removed long ago": _gates("'TopologyManager' does not exist", TopologyManager=True),
    "a gate removed in 1.33": _gates("does not exist", CPUManager=True),
    "a gate added in 1.35": _gates("does not exist", InPlacePodLevelResourcesVerticalScaling=False),
    "a misspelt gate": _gates("did you mean MemoryQoS", MemoryQOS=True),
    "a locked gate, off": _gates("locked to true", MemoryManager=False),
    "a locked gate, on": _gates(None, MemoryManager=True),
    "a gate of another component": _gates(None, ContextualLogging=True, AllAlpha=False),
    "a gate that others need from 1.35": _gates(
        None, InPlacePodVerticalScaling=False, InPlacePodVerticalScalingExclusiveCPUs=True
    ),
    "options without their gate": _options("locked", "full-pcpus-only", CPUManagerPolicyOptions=False),
    "an option that is beta from 1.33": _options(None, "strict-cpu-reservation"),
    "a beta option without its gate": _options(
        "BetaOptions", "distribute-cpus-across-numa", CPUManagerPolicyBetaOptions=False
    ),
    "too low a limit on zones": _case("at least 8", topologyManagerPolicyOptions={"max-allowable-numa-nodes": "4"}),
    "a space among reserved CPUs": _case("spaces", reservedSystemCPUs="0, 16"),
    "an offline reserved CPU": _case("names 40", reservedSystemCPUs="0,40"),
    "no reserved CPU": _case("no reserved CPU", reservedSystemCPUs=None),
    "too many reserved CPUs": _case(
        "more CPUs", reservedSystemCPUs=None, cpuManagerPolicy="none", kubeReserved={"cpu": "33"}
    ),
    "a CPU count that reservedSystemCPUs overrides": _case(None, kubeReserved={"cpu": "99"}),
    "too much reserved memory": _case("more memory", **_UNPINNED, kubeReserved={"memory": "1Ti"}),
    "a negative reservation": _case("not negative", kubeReserved={"pid": "-1"}),
    "a reservation of an unknown resource": _case("cannot reserve 'pids'", kubeReserved={"pids": "100"}),
    "hugepages in both reservations": _case(
        "cannot reserve 'hugepages", systemReserved={"memory": "924Mi"} | _PAGES, reservedMemory=_in_zone(**_PAGES)
    ),
    "hugepages in reservedMemory": _case("hugepages cannot", reservedMemory=_in_zone(**_PAGES)),
    "hugepages in reservedMemory, unused": _case(None, memoryManagerPolicy="None", reservedMemory=_in_zone(**_PAGES)),
    "CPUs in reservedMemory": _case("invalid entry", reservedMemory=_in_zone(cpu="1")),
    "a zone twice in reservedMemory": _case("invalid entry", reservedMemory=_in_zone(memory="512Mi") * 2),
    "an unknown zone": _case("NUMA node 5", reservedMemory=[{"numaNode": 5, "limits": {"memory": "1Gi"}}]),
    "reserved memory that does not add up": _case("add up to 2Gi", kubeReserved={"memory": "1Gi"}),
    "reserved memory with a decimal point": _case(
        None, systemReserved={"memory": "1436Mi"}, reservedMemory=_in_zone(memory="1.5Gi")
    ),
    "an unknown enforcement": _enforcing("does not take", "kube"),
    "enforcement without its cgroup": _enforcing("kubeReservedCgroup is not set", "kube-reserved"),
    "enforcement without cgroupsPerQOS": _case("needs cgroupsPerQOS", enforceNodeAllocatable=None),
    "an empty enforcement, which merging drop-ins loses": _enforcing("needs cgroupsPerQOS"),
    "no enforcement": _enforcing(None, "none"),
    "none beside another enforcement": _enforcing("beside", "none", "pods"),
    "an enforcement twice": _enforcing("twice", "pods", "pods"),
    "both kinds of enforcement": _enforcing(
        "has both", "kube-reserved", "kube-reserved-compressible", **_BY_COUNT, kubeReservedCgroup="/a"
    ),
    "an unknown signal": _hard("did you mean nodefs.available", "nodefs.availabe", "5%"),
    "a threshold of 0": _hard("above 0", "nodefs.available", "0"),
    "a threshold of 0%": _hard(None, "nodefs.available", "0%"),
    "a threshold above 100%": _hard("up to 100%", "nodefs.available", "101%"),
    "a soft threshold alone": _case("no grace period", **_SOFT),
    "a soft threshold": _case(None, **_SOFT, evictionSoftGracePeriod={"memory.available": "1m"}),
    "a negative grace period": _case("a duration", **_SOFT, evictionSoftGracePeriod={"memory.available": "-1m"}),
    "a reclaim of 0%": _case("above 0%", evictionMinimumReclaim={"memory.available": "0%"}),
    "a reclaim of 0": _case(None, evictionMinimumReclaim={"memory.available": "0Mi"}),
    "qosReserved": _case(None, qosReserved={"memory": "50%"}),
    "qosReserved for CPUs": _case("only memory", qosReserved={"cpu": "50%"}),
    "qosReserved in bytes": _case("percentage", qosReserved={"memory": "1Gi"}),
    "a quota period without its gate": _case("CustomCPUCFSQuotaPeriod", cpuCFSQuotaPeriod="10ms"),
    "a quota period": _case(None, cpuCFSQuotaPeriod="10ms", **_QUOTA_GATE),
    "too long a quota period": _case("1ms to 1s", cpuCFSQuotaPeriod="2s", **_QUOTA_GATE),
    "negative podsPerCore": _case("podsPerCore", podsPerCore=-1),
    "a throttling factor of 0": _case("memoryThrottlingFactor", memoryThrottlingFactor=0),
    "a removed swap behaviour": _case("LimitedSwap", memorySwap={"swapBehavior": "UnlimitedSwap"}),
    "no swap": _case(None, memorySwap={"swapBehavior": "NoSwap"}),
    "failSwapOn without swap": _case(None, failSwapOn=None),
    "negative maxPods": _case("maxPods", maxPods=-1),
    "a shutdown period": _case(None, shutdownGracePeriod="1m", shutdownGracePeriodCriticalPods="60s"),
    "too short a shutdown period": _case("out of range", shutdownGracePeriod="500ms"),
    "too long a period for critical pods": _case(
        "exceeds", shutdownGracePeriod="10s", shutdownGracePeriodCriticalPods="30s"
    ),
    "a period for critical pods alone": _case("exceeds", shutdownGracePeriodCriticalPods="1s"),
    "a shutdown period without its gate": _case(
        "GracefulNodeShutdown, which", shutdownGracePeriod="1m", featureGates=_NO_SHUTDOWN
    ),
    "a negative shutdown period without its gate": _case(None, shutdownGracePeriod="-1s", featureGates=_NO_SHUTDOWN),
    "shutdown periods by priority": _case(None, **_BY_PRIORITY),
    "shutdown periods by priority, without their gate": _case(
        "BasedOnPodPriority", **_BY_PRIORITY, featureGates={"GracefulNodeShutdownBasedOnPodPriority": False}
    ),
    "both kinds of shutdown period": _case("cannot be combined", **_BY_PRIORITY, shutdownGracePeriod="1m"),
}


def doctor(node: Node) -> list[Json]:
    """Runs in this process, since starting Python would take longer than the kubelet does."""
    paths = f"--sysfs-root={node.sysfs}", f"--kubelet-dir={node.kubelet_dir}", f"--kubeconfig={node.cluster.kubeconfig}"
    with redirect_stdout(io.StringIO()) as output:
        main(["doctor", "--source=node", f"--node-name={node.name}", *paths, "-o", "json"])
    return list(json.loads(output.getvalue()))


def start_up_errors(findings: list[Json]) -> str:
    errors = (each for each in findings if each["level"] == "error" and each["check"] != "socket")
    return " ".join(f"{each['message']} {each['mend']}" for each in errors)


def trials(node: Node, cases: Mapping[str, Case]) -> Iterator[tuple[str, str, bool]]:
    """For each case its name, `doctor`'s errors, and whether the kubelet then starts. It leaves the kubelet stopped."""
    base = yaml.safe_load((node.kubelet_dir / "config.yaml").read_text())
    (node.kubelet_dir / "config.yaml.d").mkdir()
    node.restart_kubelet(wait=False, flags=["--config-dir=/var/lib/kubelet/config.yaml.d"])
    for name, case in cases.items():
        node.stop_kubelet(SIGKILL)
        for path in node.kubelet_dir.glob("*_state"):
            path.unlink()
        case.write(node.kubelet_dir, base)
        errors = start_up_errors(doctor(node))
        node.spawn_kubelet()
        wait_until(lambda: node.kubelet.returncode is not None or _STARTED in node.kubelet.log, name, 60)
        yield name, errors, _STARTED in node.kubelet.log
    node.stop_kubelet()
