"""A node with the pods that are bound to it, leaving it or expected there."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from nrt_operator.admission.demand import Demand
from nrt_operator.admission.node import NodeState
from nrt_operator.admission.reasons import listed
from nrt_operator.admission.verdict import Verdict, judge
from nrt_operator.errors import InputError
from nrt_operator.model.schema import Json
from nrt_operator.model.versions import DRA_EXTENDED_RESOURCES
from nrt_operator.nrt.counted_pods import pod_hash
from nrt_operator.nrt.topology import Topology
from nrt_operator.scheduling.counting import pins_on, unreported_pods
from nrt_operator.scheduling.endings import objection
from nrt_operator.scheduling.node_report import NodeReport, report_of
from nrt_operator.scheduling.node_selection import NodeTraits, traits_of
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.scheduling.reservation import Cause, Reservation, displaced
from nrt_operator.scheduling.usage import Usage, judge_managers

OVERDUE = Verdict.unknown("its agent has not reported the last pod yet; is the agent running?")
_PINS_NOTHING = Verdict(True)
_KEPT_FOR = {Cause.VOLUMES: "whose volumes or devices are being set up", Cause.NOMINATION: "that has preempted others"}


class NodeDetails(NamedTuple):
    """What the commands have read of a node. The extender keeps none of it."""

    topology: Topology
    node: Json | None = None
    slices: tuple[Json, ...] = ()


@dataclass(frozen=True, slots=True)
class NodeInfo:
    """It never changes in place: `with_pod`, `without` and `with_reservations` each give a new one."""

    name: str
    report: NodeReport
    usage: Usage | None
    """As it will be once the object counts all of `pods`. None if the object cannot be used."""
    pods: tuple[PodInfo, ...] = ()
    """Those that were read, and those that were added. The object's figures also count pods that were not read."""
    unreported: tuple[PodInfo, ...] = ()
    """The bound pods that pin something which the object still shows as free."""
    is_overdue: bool = False
    """Whether one of those has been missing for so long that the object cannot be trusted."""
    reservations: tuple[Reservation, ...] = ()
    """Those whose pods would reach the kubelet after a newcomer."""
    traits: NodeTraits | None = None
    details: NodeDetails | None = None

    @classmethod
    def of(cls, topology: Topology, node: Json | None = None, slices: Iterable[Json] = ()) -> Self:
        """A node as its object shows it."""
        details, traits = NodeDetails(topology, node, tuple(slices)), node and traits_of(node, topology.name)
        return replace(cls.reported(topology.name, report_of(topology)), traits=traits or None, details=details)

    @classmethod
    def reported(cls, name: str, report: NodeReport) -> Self:
        return cls(name, report, report.state and Usage(report.state, report.counted_pods))

    @property
    def state(self) -> NodeState | InputError:
        return self.usage.state if self.usage else InputError(self.report.fault)

    @property
    def topology(self) -> Topology:
        """Its object, as a command has read it."""
        assert self.details
        return self.details.topology

    def with_bound_pods(self, pods: Collection[PodInfo], now: float, *, complete: bool = True) -> Self:
        """Joins a node as it was reported with the pods that are bound to it, in the order of their binding.

        `now` is the Unix time. If the pods are `complete`, any other that the object counts has been deleted.
        """
        if (usage := self.usage) is None:
            return replace(self, pods=tuple(pods))
        counted, by_hash = usage.counted, {pod_hash(pod.uid): pod for pod in pods}
        unreported = unreported_pods(usage.state, counted, self.report.fingerprint, pods, now)
        # Only `countedPods` shows whether a pod that has finished is still in the figures.
        ending = {key for key, pod in by_hash.items() if pod.may_pin and (counted if pod.finished else pod.terminating)}
        if counted:
            ending &= {*counted.pods, *(pod_hash(pod.uid) for pod in unreported)}
            ending |= {key for key, pod in counted.pods.items() if complete and pod.holdings and key not in by_hash}
            # What a pod holds in mid-admission is given back, since all of it is placed anew.
            usage = usage.without([pod_hash(pod.uid) for pod in unreported if counted.get(pod.uid)]) or usage
        unknown = [pod for key, pod in by_hash.items() if key not in counted.pods] if counted else unreported
        usage = usage.with_requests(pod.demand.totals for pod in unknown if not pod.finished) if unknown else usage
        for pod in unreported:
            usage = usage.after_arrival(pod)
        usage = usage._replace(ending=frozenset(ending)) if ending else usage
        return replace(self, usage=usage, pods=tuple(pods), unreported=tuple(unreported))

    def with_pod(self, pod: PodInfo, verdict: Verdict | None = None) -> Self:
        """The node once the pod is bound to it. This node's `verdict` on the pod saves working it out again."""
        usage = self.usage and self.usage.after_arrival(pod, verdict).with_requests([pod.demand.totals])
        kept = tuple(each for each in self.reservations if each.pod.uid != pod.uid)
        return replace(self, usage=usage, pods=(*self.pods, pod), reservations=kept)

    def without(self, pods: Collection[PodInfo]) -> Self:
        """The node once these pods have ended."""
        uids = {pod.uid for pod in pods}
        node = self._releasing([pod_hash(pod.uid) for pod in pods if pod.may_pin])
        usage = node.usage and node.usage.with_requests((pod.demand.totals for pod in pods if not pod.finished), -1)
        return replace(node, usage=usage, pods=tuple(pod for pod in self.pods if pod.uid not in uids))

    def without_ended(self) -> Self:
        """The node once its object shows the end of the pods that have finished or are deleted."""
        live = {pod_hash(pod.uid) for pod in self.pods if not pod.finished}
        return self._releasing(self.usage.ending - live) if self.usage else self

    def with_reservations(self, reservations: Iterable[Reservation]) -> Self:
        """A pod counts once, however many reservations it has here."""
        node = self
        for each in sorted(reservations, key=lambda each: each.cause):
            if any(pod.uid == each.pod.uid for pod in (*node.pods, *(other.pod for other in node.reservations))):
                continue
            is_next = each.cause == Cause.BINDING
            node = node.with_pod(each.pod) if is_next else replace(node, reservations=(*node.reservations, each))
        return node

    def pins(self, pod: PodInfo) -> bool:
        """Whether the kubelet's managers may take part in the pod's admission here."""
        usage = self.usage
        return pod.may_pin and (not usage or bool(usage.state.missing.problem) or pins_on(usage.state, pod.demand))

    def obstacle(self, pod: PodInfo) -> str | None:
        """Why the pod may not go here, whatever is free."""
        return pod.selection.obstacle(self.name, self.traits) if pod.selection else None

    def judge(self, pod: PodInfo) -> Verdict:
        """Whether the pod may go here, and the kubelet would admit it."""
        if obstacle := self.obstacle(pod):
            return Verdict(False, obstacle)
        if self.usage is None:
            return Verdict.unknown(self.report.fault)
        state = self.usage.state
        verdict = judge(state, demand := pod.demand_on(state))
        if pod.details.served_by_dra is None and (state.kubelet_minor or 0) >= DRA_EXTENDED_RESOURCES:
            absent = pod.unlisted_on(state)
            if absent and not verdict.admitted and judge(state, pod.demand.without(absent)).admitted:
                return Verdict.unknown(
                    f"the node lists no {listed(absent)}, but a DeviceClass may serve it through DRA"
                )
        return self._beside_others(self.usage, pod, demand, verdict)

    def judge_managers(self, pod: PodInfo) -> Verdict:
        """The part of `judge` that kube-scheduler cannot do itself, since it checks only selectors and totals."""
        if not self.pins(pod):
            return _PINS_NOTHING
        if self.usage is None:
            return Verdict.unknown(self.report.fault)
        return self._beside_others(self.usage, pod, pod.demand, judge_managers(self.usage.state, pod.demand))

    def _beside_others(self, usage: Usage, pod: PodInfo, demand: Demand, verdict: Verdict) -> Verdict:
        """An admission must outlast the pods that are ending, and leave room for those that are expected."""
        if not (verdict.admitted and pod.may_pin):
            return verdict
        if self.is_overdue and self.pins(pod):
            return OVERDUE
        if doubt := objection(usage, demand):
            return doubt
        if other := self.reservations and displaced(usage, pod, self.reservations):
            return Verdict(False, f"its room is kept for a pod {_KEPT_FOR[other.cause]}")
        return verdict

    def _releasing(self, keys: Collection[str]) -> Self:
        if self.usage is None or (usage := self.usage.without(keys)):
            return replace(self, usage=self.usage and usage)
        return replace(
            self, usage=None, report=self.report._replace(fault="its object does not say what each pod holds")
        )
