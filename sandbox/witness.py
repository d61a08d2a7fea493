"""What a kubelet has handed out and when, from its state files. As a judge it shares no code with the agent."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Container
from contextlib import suppress
from typing import NamedTuple, Self

from inotify_simple import INotify, flags

from sandbox import Json, Node

Held = Counter[tuple[str, int]]
"""By resource and zone, and each CPU by its id. In counts alone, pods that left would hide pods that came."""
CPU_ID = "CPU id"
CPU_STATE, MEMORY_STATE = "cpu_manager_state", "memory_manager_state"
DEVICE_STATE = "device-plugins/kubelet_internal_checkpoint"
END_OF_ADMISSION, POD_START_OR_END = "allocated_pods_state", "dra_manager_state"


class Moment(NamedTuple):
    time: float
    held: dict[str, Held]
    """By pod UID. Pods that have ended linger."""


class Witness:
    def __init__(self, node: Node) -> None:
        self.moments = [Moment(0, {})]
        self.writes: defaultdict[str, list[float]] = defaultdict(list)
        """When each file was replaced."""
        self.admitted: dict[str, float] = {}
        """When each pod first had CPUs."""
        self._node = node
        self._zone_of = {cpu: zone for zone in node.hardware.zones for cpu in node.hardware.cpus_of_zone(zone)}
        self._parsers: dict[str, Callable[[Json], dict[str, Held]]] = {
            CPU_STATE: self._cpus,
            MEMORY_STATE: _memory,
            DEVICE_STATE: _devices,
        }
        self._files: dict[str, dict[str, Held]] = {}
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def __enter__(self) -> Self:
        self._inotify = INotify()
        self._folders = {
            self._inotify.add_watch(self._node.kubelet_dir / folder, flags.MOVED_TO): folder
            for folder in ("", "device-plugins/")
        }
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._thread.join()
        self._inotify.close()

    def held(self, uids: Container[str], start: float, end: float) -> Held:
        """What these pods held all the way from `start` to `end`."""
        least: Held | None = None
        for moment in reversed(self.moments):
            if moment.time <= end:
                total = sum((held for uid, held in moment.held.items() if uid in uids), Held())
                least = total if least is None else least & total
                if moment.time <= start:
                    break
        return least or Held()

    def next_write(self, name: str, after: float) -> float:
        """Returns as soon as the file has been replaced."""
        with self._changed:
            if not self._changed.wait_for(lambda: max(self.writes[name][-1:], default=0) > after, 90):
                raise TimeoutError(f"the kubelet did not write {name}")
        return next(at for at in self.writes[name] if at > after)

    def _follow(self) -> None:
        while not self._closed.is_set():
            events = self._inotify.read(timeout=200)
            now = time.monotonic()
            for name in {self._folders[event.wd] + event.name for event in events}:
                self.writes[name].append(now)
                if name in self._parsers:
                    with suppress(OSError, ValueError):  # a fault has just removed or cut it
                        self._note(name, self._parsers[name](self._node.state(name)), now)
            with self._changed:
                self._changed.notify_all()

    def _note(self, name: str, pods: dict[str, Held], now: float) -> None:
        self._files[name] = pods
        merged: defaultdict[str, Held] = defaultdict(Held)
        for file in self._files.values():
            for uid, held in file.items():
                merged[uid] += held
        self.moments.append(Moment(now, dict(merged)))
        for uid in self._files.get(CPU_STATE, ()):
            self.admitted.setdefault(uid, now)

    def _cpus(self, state: Json) -> dict[str, Held]:
        pods = {}
        for uid, containers in state.get("entries", {}).items():
            ids = cpu_ids(",".join(containers.values()))
            pods[uid] = Held(("cpu", self._zone_of[cpu]) for cpu in ids) + Held((CPU_ID, cpu) for cpu in ids)
        return pods


def cpu_ids(text: str) -> set[int]:
    spans = [span.split("-") for span in text.split(",") if span]
    return {cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)}


def _memory(state: Json) -> dict[str, Held]:
    """Good for blocks that are in one zone."""
    pods: defaultdict[str, Held] = defaultdict(Held)
    for uid, containers in state.get("entries", {}).items():
        for block in (block for blocks in containers.values() for block in blocks):
            pods[uid][block["type"], block["numaAffinity"][0]] += block["size"]
    return pods


def _devices(state: Json) -> dict[str, Held]:
    ids: defaultdict[str, set[tuple[str, int, str]]] = defaultdict(set)
    for entry in state["Data"]["PodDeviceEntries"] or ():
        for zone, devices in entry["DeviceIDs"].items():
            ids[entry["PodUID"]].update((entry["ResourceName"], int(zone), device) for device in devices)
    return {uid: Held((resource, zone) for resource, zone, _ in devices) for uid, devices in ids.items()}
