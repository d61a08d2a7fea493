"""The values of CPU, memory and reservation settings on which a kubelet exits, whatever its machine.

It follows `ValidateKubeletConfiguration`, `parseResourceList`, `ParseQOSReserved` and `ParseThresholdConfig` of
kubelets 1.30 to 1.35. The settings must have passed `decoding_faults`.
"""

import re
from collections.abc import Iterator, Mapping
from fractions import Fraction

from nrt_operator.diagnosis.start_up.faults import Fault
from nrt_operator.diagnosis.start_up.gates import is_enabled
from nrt_operator.diagnosis.start_up.values import percentage, quantity, seconds
from nrt_operator.model.kubelet_config import CONFIG_KEYS
from nrt_operator.model.schema import Json
from nrt_operator.text.printable import quoted, suggestion

_CGROUPS = {"kube-reserved": "kubeReservedCgroup", "system-reserved": "systemReservedCgroup"}
_EVICTION_KEYS = ("evictionHard", "evictionSoft", "evictionSoftGracePeriod", "evictionMinimumReclaim")
_SHUTDOWN_KEYS = ("shutdownGracePeriod", "shutdownGracePeriodCriticalPods")
_BY_PRIORITY, _BY_PRIORITY_GATE = "shutdownGracePeriodByPodPriority", "GracefulNodeShutdownBasedOnPodPriority"
CHECKED_KEYS = CONFIG_KEYS.union(
    _CGROUPS.values(),
    _EVICTION_KEYS,
    ("enforceNodeAllocatable", "cgroupsPerQOS", "qosReserved", "cpuCFSQuota", "cpuCFSQuotaPeriod"),
    ("cpuManagerReconcilePeriod", "memoryThrottlingFactor", "memorySwap", "failSwapOn"),
    _SHUTDOWN_KEYS,
)
_RESERVABLE = ("cpu", "memory", "ephemeral-storage", "pid")
_SIGNALS = (
    *(f"{name}.available" for name in ("memory", "allocatableMemory", "pid")),
    *(f"{name}.{what}" for name in ("nodefs", "imagefs", "containerfs") for what in ("available", "inodesFree")),
)
_DUPLICATES_REFUSED, _NONE_NEEDS_NO_CGROUPS, _COMPRESSIBLE = 31, 31, 32


def validation_faults(settings: Json, gates: Mapping[str, bool], minor: int) -> Iterator[Fault]:
    settings = {key: value for key, value in settings.items() if value is not None}
    yield from _reservation_faults(settings)
    yield from _enforcement_faults(settings, minor)
    yield from _eviction_faults(settings)
    yield from _cpu_faults(settings, gates, minor)
    yield from _memory_faults(settings, gates, minor)
    yield from _shutdown_faults(settings, gates, minor)


def _shutdown_faults(settings: Json, gates: Mapping[str, bool], minor: int) -> Iterator[Fault]:
    whole, critical = (seconds(settings.get(key)) or 0 for key in _SHUTDOWN_KEYS)
    is_on = is_enabled("GracefulNodeShutdown", gates, minor)
    if is_on and critical > whole:
        yield (
            "shutdownGracePeriodCriticalPods exceeds shutdownGracePeriod",
            "raise shutdownGracePeriod, which includes it",
        )
    for key, period in zip(_SHUTDOWN_KEYS, (whole, critical), strict=True):
        if period > 0 and not is_on:
            yield f"{key} needs the feature gate GracefulNodeShutdown, which is off", f"remove {key}"
        elif is_on and period and period < 1:
            yield f"{key} is out of range", "give 0s, or at least 1s"
        elif period > 0 and settings.get(_BY_PRIORITY):
            yield f"{key} cannot be combined with {_BY_PRIORITY}", "remove one of them"
    if settings.get(_BY_PRIORITY) and not is_enabled(_BY_PRIORITY_GATE, gates, minor):
        yield f"{_BY_PRIORITY} needs the feature gate {_BY_PRIORITY_GATE}, which is off", f"remove {_BY_PRIORITY}"


def _reservation_faults(settings: Json) -> Iterator[Fault]:
    cpus = settings.get("reservedSystemCPUs", "")
    if re.search(r"\s", cpus):
        yield f"reservedSystemCPUs is {quoted(cpus)}", "remove the spaces"
    if cpus and (cgroups := " and ".join(key for key in _CGROUPS.values() if settings.get(key))):
        fix = f'reserve by count instead, as with kubeReserved: {{cpu: "1"}}, or set {cgroups} to ""'
        yield f"reservedSystemCPUs cannot be combined with {cgroups}", fix
    for key in ("kubeReserved", "systemReserved"):
        for name, value in settings.get(key, {}).items():
            if name not in _RESERVABLE:
                yield f"{key} cannot reserve {quoted(name)}", f"name only {', '.join(_RESERVABLE)} there"
            elif not (cpus and name == "cpu") and ((amount := quantity(value)) is None or amount < 0):
                yield f"{key}.{name} is {quoted(value)}", "give a quantity that is not negative, without spaces"
    for name, value in settings.get("qosReserved", {}).items():
        if name != "memory" or not re.fullmatch(r"\+?0*(100|[0-9]{1,2})%+", str(value)):
            yield (
                f"qosReserved has {quoted(name)}: {quoted(value)}",
                "give only memory, as a whole percentage up to 100%",
            )


def _enforcement_faults(settings: Json, minor: int) -> Iterator[Fault]:
    key = "enforceNodeAllocatable"
    values = [str(each) for each in settings.get(key, ["pods"])]
    compressible = [f"{name}-compressible" for name in _CGROUPS if minor >= _COMPRESSIBLE]
    for value in values:
        plain = value.removesuffix("-compressible")
        if value not in ("none", "pods", *_CGROUPS, *compressible):
            yield f"{key} does not take {quoted(value)}", f"choose among pods, {', '.join(_CGROUPS)} and none"
        elif value == "none" and len(values) > 1:
            yield f"{key} has none beside other values", "keep one or the other"
        elif plain in _CGROUPS and not settings.get(_CGROUPS[plain]):
            yield f"{key} has {value}, but {_CGROUPS[plain]} is not set", f"set it, or remove {value}"
        elif plain != value and plain in values:
            yield f"{key} has both {plain} and {value}", "remove one of them"
        elif values.count(value) > 1 and minor >= _DUPLICATES_REFUSED:
            yield f"{key} has {value} twice", "remove one"
    if settings.get("cgroupsPerQOS") is False and set(values) - (
        {"none"} if minor >= _NONE_NEEDS_NO_CGROUPS else set()
    ):
        yield (
            f"{key} needs cgroupsPerQOS, which is false",
            f"set {key}: [] in the last of the files, or remove cgroupsPerQOS",
        )


def _eviction_faults(settings: Json) -> Iterator[Fault]:
    for key in _EVICTION_KEYS:
        for signal, value in settings.get(key, {}).items():
            if signal not in _SIGNALS:
                yield f"{key} has the unknown signal {quoted(signal)}", f"remove it{suggestion(str(signal), _SIGNALS)}"
            elif wanted := _wanted_instead(key, value):
                yield f"{signal} in {key} is {quoted(value)}", f"give {wanted}"
    for signal, value in settings.get("evictionSoft", {}).items():
        if value not in ("0%", "100%") and signal not in settings.get("evictionSoftGracePeriod", {}):
            yield f"{quoted(signal)} in evictionSoft has no grace period", "add it to evictionSoftGracePeriod"


def _wanted_instead(key: str, value: object) -> str | None:
    share, amount, period = percentage(value), quantity(value), seconds(value)
    if key == "evictionSoftGracePeriod":
        return None if period is not None and period >= 0 else "a duration such as 1m30s"
    if key == "evictionMinimumReclaim":
        is_valid = (share or 0) > 0 or (amount is not None and amount >= 0)
        return None if is_valid else "a quantity that is not negative, or a percentage above 0%"
    is_valid = (share is not None and 0 <= share <= 100) or (amount or 0) > 0
    return None if is_valid else "a quantity above 0, or a percentage up to 100%; 0% turns it off"


def _cpu_faults(settings: Json, gates: Mapping[str, bool], minor: int) -> Iterator[Fault]:
    for key in ("podsPerCore", "maxPods"):
        if settings.get(key, 0) < 0:
            yield f"{key} is negative", "remove it"
    period = seconds(settings.get("cpuCFSQuotaPeriod", "100ms")) or 0
    if not is_enabled("CustomCPUCFSQuotaPeriod", gates, minor):
        if period != Fraction("0.1"):
            fix = "set CustomCPUCFSQuotaPeriod: true in featureGates, or remove cpuCFSQuotaPeriod"
            yield "a cpuCFSQuotaPeriod other than 100ms needs a feature gate", fix
    elif not Fraction("0.001") <= period <= 1:
        yield "cpuCFSQuotaPeriod is out of range", "give 1ms to 1s"
    for key in ("cpuManagerPolicyOptions", "topologyManagerPolicyOptions"):
        gate = key.replace("cpu", "CPU").replace("topology", "Topology")
        if settings.get(key) and not is_enabled(gate, gates, minor):
            yield f"{key} needs the feature gate {gate}, which is off", f"set {gate}: true in featureGates"


def _memory_faults(settings: Json, gates: Mapping[str, bool], minor: int) -> Iterator[Fault]:
    if not 0 < settings.get("memoryThrottlingFactor", 1) <= 1:
        yield "memoryThrottlingFactor is out of range", "give a number above 0, and at most 1"
    if behavior := settings.get("memorySwap", {}).get("swapBehavior"):
        if not is_enabled("NodeSwap", gates, minor):
            yield "memorySwap needs the feature gate NodeSwap, which is off", "remove memorySwap"
        elif behavior not in ("NoSwap", "LimitedSwap"):
            yield f"memorySwap.swapBehavior is {quoted(behavior)}", "write NoSwap or LimitedSwap"
