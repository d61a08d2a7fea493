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
from nrt_operator.scheduling.reservation import Cause, Reservation, displaced, doomed_bindings, short_of_totals
from nrt_operator.scheduling.usage import Usage, judge_managers

OVERDUE = Verdict.unknown("its agent has not reported the last pod yet; is the agent running?")
_PINS_NOTHING = Verdict(True)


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
    """As it will be once the object counts all of `pods`. None if not even the node's totals are known."""
    pods: tuple[PodInfo, ...] = ()
    """Those that were read, and those that were added. The object's figures also count pods that were not read."""
    unreported: tuple[PodInfo, ...] = ()
    """The bound pods that pin something which the object still shows as free."""
    is_overdue: bool = False
    """Whether one of those has been missing for so long that the object cannot be trusted."""
    reservations: tuple[Reservation, ...] = ()
    """Those whose pods would reach the kubelet after a newcomer."""
    arriving: Reservation | None = None
    """That of a preemptor or a group's member which is among `pods` already, though its Binding may not have landed."""
    traits: NodeTraits | None = None
    details: NodeDetails | None = None
    has_all_pods: bool = False
    """Whether `pods` are all that are bound to it."""

    @classmethod
    def of(cls, topology: Topology, node: Json | None = None, slices: Iterable[Json] = ()) -> Self:
        """A node as its object shows it."""
        details, traits = NodeDetails(topology, node, tuple(slices)), node and traits_of(node, topology.name)
        return replace(cls.reported(topology.name, report_of(topology)), traits=traits or None, details=details)

    @classmethod
    def reported(cls, name: str, report: NodeReport, traits: NodeTraits | None = None) -> Self:
        return cls(name, report, report.state and Usage(report.state, report.counted_pods), traits=traits)

    @property
    def state(self) -> NodeState | InputError:
        return self.usage.state if self.usage else InputError(self.report.fault)

    @property
    def topology(self) -> Topology:
        """Its object, as a command has read it."""
        assert self.details
        return self.details.topology

    @property
    def totals(self) -> Usage | None:
        """What is free in all, as kube-scheduler counts it where the pods are known. The object trails a pod's end."""
        if not (self.has_all_pods and self.traits and self.traits.allocatable):
            return self.usage
        requests = (pod.demand.totals for pod in self.pods if not pod.finished)
        return Usage.of_totals(self.traits.allocatable).with_requests(requests)

    @property
    def has_leaving_pods(self) -> bool:
        """Whether a pod is terminating, or has ended and is still in the object."""
        return any(pod.terminating and not pod.finished for pod in self.pods) or self._shows_ended_pods

    @property
    def has_starting_group(self) -> bool:
        """A pod nominated here would then count beside its victims, and kube-scheduler could refuse a member."""
        return any(each.cause == Cause.GROUP for each in self.reservations)

    @property
    def is_reported(self) -> bool:
        """Whether the object counts all pods that pin something here or are about to, and none that has ended."""
        is_behind = self.usage is None or self.unreported or self._shows_ended_pods
        return not is_behind and all(pod.node for pod in self.pods)

    @property
    def _shows_ended_pods(self) -> bool:
        if self.usage is None or (counted := self.usage.counted) is None:
            return False
        live = {pod_hash(pod.uid) for pod in self.pods if not pod.finished}
        return any(pod.admitted and key not in live for key, pod in counted.pods.items())

    def victims_below(self, pod: PodInfo) -> list[PodInfo]:
        """The pods of lower priority that are terminating here because they were preempted."""
        return [each for each in self.pods if each.was_preempted and not each.finished and each.priority < pod.priority]

    def with_bound_pods(self, pods: Collection[PodInfo], now: float, *, complete: bool = True) -> Self:
        """Joins a node as it was reported with the pods that are bound to it, in the order of their binding.

        `now` is the Unix time. If the pods are `complete`, any other that the object counts has been deleted.
        """
        if (usage := self.usage) is None:
            return replace(self, pods=tuple(pods), has_all_pods=complete)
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
        return replace(self, usage=usage, pods=tuple(pods), unreported=tuple(unreported), has_all_pods=complete)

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

    def drained(self, but: Collection[PodInfo] = ()) -> Self:
        """The node once all pods that are leaving have ended, apart from these."""
        node = self.without_ended()
        node = node.without([pod for pod in node.pods if pod.terminating and pod not in but])
        if node.usage and (totals := node.totals):
            return replace(node, usage=node.usage._replace(state=node.usage.state._replace(totals=totals.state.totals)))
        return node

    def has_totals(self, pod: PodInfo) -> bool:
        """Whether its totals suffice for the pod, beside the reserved pods to which that must give way."""
        ahead = (each.pod.demand.totals for each in self.reservations if each.holds_against(pod))
        return bool((totals := self.totals) and totals.with_requests(ahead).has_totals(pod.demand))

    def with_reservations(self, reservations: Iterable[Reservation]) -> Self:
        """A pod counts once, however many reservations it has here."""
        node, ordered = self, sorted(reservations, key=lambda each: each.cause)
        here = {pod.uid for pod in self.pods}
        doomed = (
            doomed_bindings(self.usage, [each for each in ordered if each.pod.uid not in here]) if self.usage else []
        )
        for each in (each for each in ordered if each not in doomed):
            if any(pod.uid == each.pod.uid for pod in node.pods):
                node = replace(node, arriving=each) if each.cause >= Cause.GROUP else node
            elif each.cause == Cause.BINDING:
                node = node.with_pod(each.pod)
            elif all(other.pod.uid != each.pod.uid for other in node.reservations):
                node = replace(node, reservations=(*node.reservations, each))
        return node

    def pins(self, pod: PodInfo) -> bool:
        """Whether the kubelet's managers may take part in the pod's admission here."""
        usage = self.usage
        return pod.may_pin and (
            not usage or bool(usage.state.missing.problem) or pod.must_align or pins_on(usage.state, pod.demand)
        )

    def obstacle(self, pod: PodInfo) -> str | None:
        """Why the pod may not go here, whatever is free."""
        if pod.selection and (obstacle := pod.selection.obstacle(self.name, self.traits)):
            return obstacle
        is_apart = any(not self.traits or each.obstacle(self.name, self.traits) for each in pod.volume_selections)
        return "the node cannot use one of the pod's volumes" if is_apart else None

    def has_rival_of(self, pod: PodInfo) -> bool:
        """Whether a host port or an anti-affinity seems to keep the pod from one that is here."""
        others = (each for each in self.pods if (each.host_ports or each.repelled_pods or pod.repelled_pods))
        return any(each.uid != pod.uid and not each.finished and pod.separating_keys(each) for each in others)

    def judge(self, pod: PodInfo) -> Verdict:
        """Whether the pod may go here, and the kubelet would admit it."""
        if obstacle := self.obstacle(pod):
            return Verdict(False, obstacle)
        if self.usage is None:
            return Verdict.unknown(self.report.fault)
        state = self.usage.state
        verdict = judge(state, demand := pod.demand_on(state))
        if self.report.state is None and verdict.admitted:  # only its totals are known
            is_open = pod.must_align or (pod.may_pin and self.report.can_reject)
            return Verdict.unknown(self.report.fault) if is_open else replace(verdict, caveats=self._judged_by_totals)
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
            return self._kept_totals(pod) or _PINS_NOTHING
        if self.usage is None:
            return self._kept_totals(pod) or Verdict.unknown(self.report.fault)
        return self._beside_others(self.usage, pod, pod.demand, judge_managers(self.usage.state, pod.demand))

    @property
    def _judged_by_totals(self) -> tuple[str]:
        return (f"judged by its totals: {self.report.fault.partition(', so')[0]}",)

    def _beside_others(self, usage: Usage, pod: PodInfo, demand: Demand, verdict: Verdict) -> Verdict:
        """An admission must outlast the pods that are ending, and leave room for those that are expected."""
        if not verdict.admitted:
            return verdict
        if (kept := self._kept_totals(pod)) or not pod.may_pin:
            return kept or verdict
        if self.is_overdue and self.pins(pod):
            return OVERDUE
        if doubt := objection(usage, demand):
            return doubt
        if other := self.reservations and displaced(usage, pod, self.reservations):
            return Verdict(False, other.reason)
        return verdict

    def _kept_totals(self, pod: PodInfo) -> Verdict | None:
        """kube-scheduler keeps a pod's totals only while it is nominated, and any error ends a nomination."""
        is_kept = self.arriving or any(each.cause >= Cause.GROUP for each in self.reservations)
        if not (is_kept and (usage := self.drained().totals)):
            return None
        now = self.totals or usage  # a group that is starting does not wait for the pods that are leaving
        last = self.arriving
        if (
            last
            and last.holds_against(pod)
            and not (now if last.cause == Cause.GROUP else usage).has_totals(pod.demand)
        ):
            return Verdict(False, last.reason)
        starting = [each for each in self.reservations if each.cause <= Cause.GROUP]
        other = short_of_totals(usage, pod, self.reservations) or short_of_totals(now, pod, starting)
        return other and Verdict(False, other.reason)

    def _releasing(self, keys: Collection[str]) -> Self:
        if self.usage is None or (usage := self.usage.without(keys)):
            return replace(self, usage=self.usage and usage)
        return replace(
            self, usage=None, report=self.report._replace(fault="its object does not say what each pod holds")
        )
