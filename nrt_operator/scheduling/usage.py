"""What a node's resource managers have given out, and to which pod. Pods are named by `pod_hash`."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from nrt_operator.admission.demand import Demand
from nrt_operator.admission.kubelet import finished, initialised
from nrt_operator.admission.node import MissingFacts, NodeState
from nrt_operator.admission.release import released, taken_between
from nrt_operator.admission.verdict import Verdict, judge
from nrt_operator.model.policies import TopologyPolicy, TopologyScope
from nrt_operator.model.quantity import Amount
from nrt_operator.nrt.attributes import COUNTED_PODS
from nrt_operator.nrt.counted_pods import CountedPods, Holding, pod_hash
from nrt_operator.scheduling.pod_info import PodInfo


def judge_managers(state: NodeState, demand: Demand) -> Verdict:
    """The verdict of the resource managers alone, as if the node's totals sufficed."""
    return judge(state._replace(totals=demand.totals), demand)


class _Admission(NamedTuple):
    pod: str
    before: NodeState
    after: NodeState


class Usage(NamedTuple):
    """The state of the managers, from which pods can be taken away again."""

    state: NodeState
    counted_text: str | None = None
    """The attribute `countedPods`, which is far smaller as text."""
    removed: frozenset[str] = frozenset()
    added: tuple[_Admission, ...] = ()
    ending: frozenset[str] = frozenset()
    """The pods whose share the kubelet may take back at any moment."""

    @classmethod
    def of_totals(cls, totals: Mapping[str, Amount]) -> "Usage":
        """For a node whose managers play no part."""
        policy, scope = TopologyPolicy.NONE, TopologyScope.CONTAINER
        return cls(
            NodeState(("node",), policy, scope, None, None, None, {}, totals, MissingFacts()), CountedPods({}).encode()
        )

    @property
    def counted(self) -> CountedPods | None:
        return COUNTED_PODS.get({COUNTED_PODS.name: self.counted_text})

    def holdings(self) -> dict[str, Sequence[Holding]] | None:
        """What each pod holds, or None if the object does not say."""
        if (counted := self.counted) is None or not counted.has_holdings:
            return None
        published = {key: pod.holdings for key, pod in counted.pods.items() if key not in self.removed}
        return published | {each.pod: [taken_between(each.before, each.after)] for each in self.added}

    def after_arrival(self, pod: PodInfo, verdict: Verdict | None = None, *, is_initialised: bool = False) -> "Usage":
        """After the pod has reached the kubelet. One that is rejected takes nothing. The totals stay as they are."""
        if not pod.may_pin or not (
            outcome := (verdict or judge_managers(self.state, pod.demand.aligned(False))).outcome
        ):
            return self
        key = pod_hash(pod.uid) if pod.uid else f"imagined {len(self.added)}"
        after = initialised(self.state, outcome, pod.demand) if is_initialised else finished(outcome, pod.demand)
        after = after._replace(totals=self.state.totals)
        return self._replace(state=after, added=(*self.added, _Admission(key, self.state, after)))

    def without(self, keys: Collection[str]) -> "Usage | None":
        """With what these pods hold given back, or None if the object does not say what that is."""
        if not keys:
            return self
        if (holdings := self.holdings()) is None:
            return None
        freed = [holdings.pop(key) for key in set(keys) & holdings.keys()]
        if (state := released(self.state, freed, [*holdings.values()])) is None:
            return None
        added = tuple(each for each in self.added if each.pod not in keys)
        return Usage(state, self.counted_text, self.removed.union(keys), added, self.ending.difference(keys))

    def has_totals(self, demand: Demand) -> bool:
        """Whether the node's totals suffice, as far as they are known."""
        return all(amount <= self.state.totals.get(name, amount) for name, amount in demand.totals.items() if amount)

    def with_requests(self, requests: Iterable[Mapping[str, Amount]], sign: int = 1) -> "Usage":
        """With these requests taken from the node's totals, or for a `sign` of -1 given back."""
        totals = dict(self.state.totals)
        for amounts in requests:
            totals.update({name: totals[name] - sign * amount for name, amount in amounts.items() if name in totals})
        return self._replace(state=self.state._replace(totals=totals))
