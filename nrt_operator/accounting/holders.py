"""Who holds what: the pod-resources `List` joined with the state files.

`List` leaves out init containers, whose CPUs and devices stay held. The files keep pods that have ended.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from nrt_operator.model.kubelet import WHOLE_POD, Containers, KubeletView, Resources
from nrt_operator.model.pod import Pod, PodName

_NOTHING = Resources()


@dataclass(frozen=True, slots=True)
class Holder:
    pod: PodName
    uid: str | None
    """As the kubelet knows it; None for a listed pod that neither the API nor a state file identifies."""
    container: str
    resources: Resources
    listed: bool
    """False for an init container, which only the state files show."""


def find_holders(view: KubeletView, pods: Iterable[Pod]) -> list[Holder]:
    known = {pod.key: pod for pod in pods}
    uids: dict[PodName, str | None] = {key: pod.kubelet_uid for key, pod in known.items() if not pod.finished}
    strangers = {key: containers for key, containers in view.listed.items() if key not in known}
    uids |= _identify(strangers, view, taken={pod.kubelet_uid for pod in known.values()})
    return [holder for key in sorted(uids) for holder in _pod_holders(key, uids[key], view)]


def _pod_holders(pod: PodName, uid: str | None, view: KubeletView) -> Iterator[Holder]:
    listed = view.listed.get(pod, {})
    held = dict(listed)
    for file in view.files.values():
        for name, resources in file.pods.get(uid or "", {}).items():
            held[name] = _union(held.get(name, _NOTHING), resources)
    for name in sorted(held):
        if held[name]:
            yield Holder(pod, uid, name, held[name], listed=name in listed or name == WHOLE_POD)


def _union(listed: Resources, recorded: Resources) -> Resources:
    devices = listed.devices
    if recorded.devices:
        devices = {**devices, **{name: {**devices.get(name, {}), **ids} for name, ids in recorded.devices.items()}}
    # Memory has no ids, and both sources describe the same blocks.
    return Resources(listed.cpus | recorded.cpus, recorded.memory or listed.memory, devices)


def _identify(strangers: Mapping[PodName, Containers], view: KubeletView, taken: set[str]) -> dict[PodName, str | None]:
    """`List` has names and the files have UIDs. Where the API cannot join the two, equal holdings do."""
    if not strangers:
        return {}
    owners: dict[Hashable, list[str]] = {}
    for file in view.files.values():
        for uid in sorted(file.pods.keys() - taken, reverse=True):
            for mark in _marks(file.pods[uid]):
                owners.setdefault(mark, []).append(uid)
    found: dict[PodName, str | None] = {}
    # Pods with CPU or device ids go first, since memory alone can fit several.
    for key in sorted(strangers, key=lambda key: (not any(r.cpus or r.devices for r in strangers[key].values()), key)):
        found[key] = next(filter(None, (_claim(owners.get(mark, []), taken) for mark in _marks(strangers[key]))), None)
    return found


def _claim(candidates: list[str], taken: set[str]) -> str | None:
    while candidates:
        if (uid := candidates.pop()) not in taken:
            taken.add(uid)
            return uid
    return None


def _marks(containers: Containers) -> list[Hashable]:
    """What can be recognised of a pod in one file, the most telling first."""
    named = [(name, held) for name, held in containers.items() if name != WHOLE_POD]
    return [
        *((name, held.cpus) for name, held in named if held.cpus),
        *((name, resource, frozenset(ids)) for name, held in named for resource, ids in held.devices.items()),
        *((name, held.memory) for name, held in named if held.memory),
    ]
