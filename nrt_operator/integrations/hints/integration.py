"""`--hints` in the agent: a metric and an Event for containers that are away from their devices."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace

from prometheus_client import Gauge

from nrt_operator.accounting.hints.rules import container_hints
from nrt_operator.accounting.holders import Holder
from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.koordinator.annotations import read_annotations
from nrt_operator.accounting.koordinator.cpus import moved_pods
from nrt_operator.accounting.ledger import Ledger
from nrt_operator.cluster.events import Event, pod_reference
from nrt_operator.errors import NrtError
from nrt_operator.integrations.base import Host, Integration
from nrt_operator.integrations.hints.alignment import away_from_devices
from nrt_operator.model.schema import Json
from nrt_operator.nrt.topology import Topology

REASON = "AwayFromDevices"
_BETWEEN_EVENTS = 2.0  # the pace of the agent's queue, which drops what comes faster


def find_misaligned(inputs: Inputs, holders: Iterable[Holder]) -> tuple[dict[tuple[str, str], Event], list[str]]:
    """An Event by pod UID and container, and the annotations that were skipped."""
    # The kubelet also lists a pod that it is about to reject, but sets a start time only after admission.
    admitted = {pod.key: pod for pod in inputs.pods if pod.started_at}
    events, skipped = {}, []
    for holder in holders:
        if holder.resources.devices and holder.listed and (pod := admitted.get(holder.pod)):
            hints, messages = container_hints(pod.key, holder.container, holder.resources.devices, pod.annotations)
            skipped += messages
            if where := away_from_devices(holder.resources, hints, inputs.machine):
                message = (
                    f"container {holder.container} has {where}; "
                    "the kubelet aligns them under the topology manager policies restricted and single-numa-node"
                )
                events[pod.uid, holder.container] = Event(pod_reference(pod), REASON, message, holder.container)
    return events, skipped


def _as_koordinator_runs(inputs: Inputs, holders: Iterable[Holder]) -> list[Holder]:
    """The holders, with koordlet's choice of CPUs in place of the kubelet's."""
    moved = moved_pods(inputs.pods, read_annotations(inputs).bindings)
    return [
        replace(each, resources=replace(each.resources, cpus=moved[each.pod])) if each.pod in moved else each
        for each in holders
    ]


class HintsIntegration(Integration):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        if not host.settings.pod_resources:
            raise NrtError("hints come from the pod-resources API; drop --hints or --pod-resources=false")
        self._gauge = Gauge(
            "nrt_agent_misaligned_containers",
            "With --hints, containers whose CPUs or memory are away from their devices.",
            registry=host.registry,
        )
        self._ledger: Ledger | None = None
        self._events: dict[tuple[str, str], Event] = {}
        self._changed = asyncio.Event()

    def extend(self, inputs: Inputs, ledger: Ledger, live: Json | None, draft: Topology) -> Topology:
        if ledger is not self._ledger:
            holders = _as_koordinator_runs(inputs, ledger.holders) if self.host.settings.koordinator else ledger.holders
            self._events, skipped = find_misaligned(inputs, holders)
            self._ledger = ledger
            self._gauge.set(len(self._events))
            self._changed.set()
            self.host.report(skipped)
        return draft

    async def run(self) -> None:
        posted: set[tuple[str, str]] = set()
        while True:
            self._changed.clear()
            posted &= self._events.keys()
            if key := next((key for key in self._events if key not in posted), None):
                posted.add(key)
                self.host.post(self._events[key])
                await asyncio.sleep(_BETWEEN_EVENTS)
            else:
                await self._changed.wait()
