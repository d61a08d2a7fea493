"""The flags of a running kubelet, which override its config file. Only those that `doctor` checks are read."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from nrt_operator.model.kubelet_config import KubeletConfig, is_true
from nrt_operator.model.schema import Json

_DEFAULT_ROOT = "/var/lib/kubelet"


def _pairs(text: str) -> Json:
    return {
        name.strip(): value.strip()
        for name, value in (re.split("[=<]", f"{pair}=")[:2] for pair in text.split(",") if pair)
    }


def _integer(text: str) -> int | str:
    """Other text is left for validation to name."""
    return int(text) if text.removeprefix("-").isdecimal() else text


def _names(text: str) -> list[str]:
    return [name for name in text.strip('"').split(",") if name]


def _reservations(text: str) -> list[Json]:
    """Such as `0:memory=1Gi,hugepages-1Gi=2Gi;1:memory=2Gi`."""
    parts = (part.partition(":") for part in text.split(";") if part)
    return [{"numaNode": zone, "limits": _pairs(limits)} for zone, _, limits in parts]


_SETTINGS: dict[str, tuple[str, Callable[[str], object]]] = {
    "cpu-manager-policy": ("cpuManagerPolicy", str),
    "memory-manager-policy": ("memoryManagerPolicy", str),
    "topology-manager-policy": ("topologyManagerPolicy", str),
    "topology-manager-scope": ("topologyManagerScope", str),
    "cpu-manager-policy-options": ("cpuManagerPolicyOptions", _pairs),
    "topology-manager-policy-options": ("topologyManagerPolicyOptions", _pairs),
    "reserved-cpus": ("reservedSystemCPUs", str),
    "reserved-memory": ("reservedMemory", _reservations),
    "kube-reserved": ("kubeReserved", _pairs),
    "system-reserved": ("systemReserved", _pairs),
    "feature-gates": ("featureGates", _pairs),
    "eviction-hard": ("evictionHard", _pairs),
    "max-pods": ("maxPods", _integer),
    "pods-per-core": ("podsPerCore", _integer),
}
_VALIDATED: dict[str, tuple[str, Callable[[str], object]]] = {
    "kube-reserved-cgroup": ("kubeReservedCgroup", str),
    "system-reserved-cgroup": ("systemReservedCgroup", str),
    "enforce-node-allocatable": ("enforceNodeAllocatable", _names),
    "cgroups-per-qos": ("cgroupsPerQOS", is_true),
    "fail-swap-on": ("failSwapOn", is_true),
    "qos-reserved": ("qosReserved", _pairs),
    "cpu-cfs-quota-period": ("cpuCFSQuotaPeriod", str),
    "eviction-soft": ("evictionSoft", _pairs),
    "eviction-soft-grace-period": ("evictionSoftGracePeriod", _pairs),
    "eviction-minimum-reclaim": ("evictionMinimumReclaim", _pairs),
}
"""These decide whether the kubelet starts, but not what it admits."""
_FLAGS = _SETTINGS | _VALIDATED
_JOINTS: dict[object, str] = {_pairs: ",", _names: ",", _reservations: ";"}
"""Repeated, a flag that holds a list or a map adds to it."""
_PATHS = ("root-dir", "config", "config-dir")


@dataclass(frozen=True)
class KubeletFlags:
    values: dict[str, str]
    others: tuple[str, ...] = ()
    """The names of the flags that are not read."""

    @classmethod
    def parse(cls, words: Sequence[str]) -> "KubeletFlags":
        values: dict[str, str] = {}
        others = set()
        for word, following in zip(words, [*words[1:], ""], strict=False):
            flag, has_value, value = word.partition("=")
            name = flag.removeprefix("--").replace("_", "-")
            if flag.startswith("--") and (name in _FLAGS or name in _PATHS):
                read = _FLAGS[name][1] if name in _FLAGS else str
                value = value if has_value else "true" if read is is_true else following
                values[name] = f"{values[name]}{_JOINTS[read]}{value}" if read in _JOINTS and name in values else value
            elif flag.startswith("--"):
                others.add(flag)
        return cls(values, tuple(sorted(others)))

    @property
    def root(self) -> Path:
        return Path(self.values.get("root-dir", _DEFAULT_ROOT))

    @property
    def settings(self) -> list[str]:
        return [f"--{name}" for name in self.values if name in _SETTINGS]

    @property
    def document(self) -> Json:
        """The flags under the keys of a config file."""
        return {key: read(self.values[name]) for name, (key, read) in _FLAGS.items() if name in self.values}

    def over(self, config: KubeletConfig) -> KubeletConfig:
        given = KubeletConfig.parse(self.document, "the kubelet's flags")
        changed = {name: getattr(given, name) for name in given.model_fields_set}
        return config.model_copy(update=changed | {"feature_gates": config.feature_gates | given.feature_gates})


def running_kubelets() -> Iterator[KubeletFlags]:
    """None is seen from a pod, which has no host PIDs."""
    for process in psutil.process_iter(["name"]):
        if process.info["name"] == "kubelet":
            try:
                yield KubeletFlags.parse(process.cmdline()[1:])
            except psutil.Error:
                continue
