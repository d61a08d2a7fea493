"""The flags of a running kubelet, which override its config file. Only those that bear on admission are read."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from nrt_operator.model.kubelet_config import KubeletConfig
from nrt_operator.model.schema import Json

_DEFAULT_ROOT = "/var/lib/kubelet"


def _pairs(text: str) -> Json:
    return {
        name.strip(): value for name, value in (re.split("[=<]", f"{pair}=")[:2] for pair in text.split(",") if pair)
    }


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
}
_PATHS = ("root-dir", "config", "config-dir")


@dataclass(frozen=True)
class KubeletFlags:
    values: dict[str, str]

    @classmethod
    def parse(cls, words: Sequence[str]) -> "KubeletFlags":
        values: dict[str, str] = {}
        for word, following in zip(words, [*words[1:], ""], strict=False):
            flag, has_value, value = word.partition("=")
            name = flag.removeprefix("--").replace("_", "-")
            if flag.startswith("--") and (name in _SETTINGS or name in _PATHS):
                value = value if has_value else following
                # Repeated, a flag that holds a list or a map adds to it.
                joint = (
                    ";"
                    if name == "reserved-memory"
                    else ","
                    if name in _SETTINGS and _SETTINGS[name][1] is _pairs
                    else ""
                )
                values[name] = f"{values[name]}{joint}{value}" if joint and name in values else value
        return cls(values)

    @property
    def root(self) -> Path:
        return Path(self.values.get("root-dir", _DEFAULT_ROOT))

    @property
    def settings(self) -> list[str]:
        return [f"--{name}" for name in self.values if name in _SETTINGS]

    def over(self, config: KubeletConfig) -> KubeletConfig:
        document = {key: read(self.values[name]) for name, (key, read) in _SETTINGS.items() if name in self.values}
        given = KubeletConfig.parse(document, "the kubelet's flags")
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
