"""Pods that keep coming and going on one node."""

import itertools
import math
import random
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from sandbox import NIC, PODS, ApiError, Device, Hardware, Json, Node, container, create_pod, pod
from sandbox.api import AWAY

HARDWARE = Hardware(cores_per_zone=24)
"""So large that no pod of the churn is refused, even while the kubelet lags."""
DEVICES = {NIC: [Device(f"nic{zone}-{index}", [zone]) for zone in HARDWARE.zones for index in range(24)]}
_KEPT = 10


class Churn:
    """About each second one pod is made and the oldest is deleted, for the length of a `with` block."""

    def __init__(self, node: Node, seed: int) -> None:
        self.deleted_at: dict[str, float] = {}
        """By UID: when its deletion was first asked for, or infinity."""
        self.names: dict[str, str] = {}
        """By UID."""
        self._node, self._rng = node, random.Random(seed)
        self._next_names = (f"churn-{number}" for number in itertools.count())
        self._present: deque[Json] = deque()
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self.paused = False

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._thread.join()

    def make_again(self) -> None:
        """Deletes each pod by force, and at once makes another under its name."""
        self.paused = True
        time.sleep(1)
        for old in [self._present.popleft() for _ in range(len(self._present))]:
            self.deleted_at[old["uid"]] = time.monotonic()
            self._node.cluster.api.delete(f"{PODS}/{old['name']}?gracePeriodSeconds=0")
            self.add(old["name"])

    def add(self, name: str | None = None) -> Json:
        """Returns the new pod's metadata."""
        with self._lock:
            cpus, nics = self._rng.randint(1, 3), {NIC: 1} if self._rng.random() < 0.5 else {}
            init = [container(cpus + 2, "256Mi", nics)] if self._rng.random() < 0.4 else []
            made = create_pod(
                self._node, pod(name or next(self._next_names), container(cpus, "256Mi", nics), init=init)
            )["metadata"]
            self._present.append(made)
            self.deleted_at[made["uid"]], self.names[made["uid"]] = math.inf, made["name"]
            return dict(made)

    def _trim(self) -> None:
        while len(self._present) > _KEPT:
            oldest = self._present[0]
            self.deleted_at[oldest["uid"]] = min(self.deleted_at[oldest["uid"]], time.monotonic())
            self._node.cluster.api.delete(f"{PODS}/{oldest['name']}")
            self._present.popleft()

    def _run(self) -> None:
        steps: tuple[Callable[[], object], ...] = self.add, self._trim
        for step in itertools.cycle(steps):
            if self._closed.wait(self._rng.uniform(0.2, 0.8)):
                return
            if not self.paused:
                with suppress(ApiError, *AWAY):
                    step()
