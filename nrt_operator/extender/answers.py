"""Turns verdicts into the extender's answers, and remembers them by the pod's shape until the node changes."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from nrt_operator.admission.hints import Shortfall
from nrt_operator.admission.reasons import need
from nrt_operator.admission.verdict import Verdict
from nrt_operator.extender.cache import Cache
from nrt_operator.nrt import names
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.scheduling.reservation import Cause
from nrt_operator.scheduling.scoring import leftover
from nrt_operator.scheduling.shape import Shape
from nrt_operator.service.clock import Clock
from nrt_operator.service.time_slices import TimeSlices

OVERDUE = Verdict.unknown("its agent has not reported the last pod yet; is the agent running?")
_MOST_SHAPES = 32
_LONG_QUEUE = 8
"""A node admits some 20 pods a second, one after another. With this many waiting, other nodes are better."""
_MOST_NODES_WITH_FIGURES = 100
"""In a larger cluster, a reason leaves out what each zone has. It then costs little, and seldom changes."""
_SECONDS_TO_FIND_MORE, _SECONDS_TO_FIND_ONE = 0.2, 0.5


class Answer(NamedTuple):
    """Whether a pod may go to a node."""

    refusal: str | None = None
    leftover: float | None = None
    """How much of its zones would stay free. None makes the node a last choice."""


PASSES = Answer()
NOT_JUDGED = Answer(f"{names.MIGHT_REJECT}: the extender is still judging it")
_shared = lru_cache(maxsize=4096)(Answer)


@lru_cache(maxsize=1024)
def _short_of(resource: str, amount: int) -> Answer:
    return Answer(f"{names.WOULD_REJECT}: needs {need(Shortfall(resource, amount, ()))} in one zone")


class Scan(NamedTuple):
    """The answers for one pod, by node."""

    answers: dict[str, Answer]
    is_whole: bool
    """False if nodes were left out for lack of time, or may have changed meanwhile."""


class Answers:
    """Judges pods on the cache's nodes. With `allow_unknown`, a node whose answer cannot be told takes the pod."""

    def __init__(self, cache: Cache, clock: Clock, *, allow_unknown: bool) -> None:
        self._cache, self._clock, self._allow_unknown = cache, clock, allow_unknown
        self._by_shape: dict[Shape, dict[str, Answer]] = {}
        """The most recently used come last."""

    def node_changed(self, name: str) -> None:
        for known in self._by_shape.values():
            known.pop(name, None)

    async def scan(self, pod: PodInfo, nodes: Sequence[str], first: str | None = None) -> Scan:
        """Judges the nodes for a bounded time, starting with `first`. The rest are `NOT_JUDGED`."""
        known = self._by_shape[pod.shape] = self._by_shape.pop(pod.shape, {})
        if len(self._by_shape) > _MOST_SHAPES:
            del self._by_shape[next(iter(self._by_shape))]
        answers = {name: known.get(name, NOT_JUDGED) for name in nodes}
        missing = sorted(name for name, answer in answers.items() if answer is NOT_JUDGED)
        missing.sort(key=lambda name: name != first)
        found = bool(missing) and any(not answer.refusal for answer in answers.values())
        started, slices = self._clock.now(), TimeSlices(self._clock)
        for name in missing:
            if slices.is_over:
                if self._clock.now() > started + (_SECONDS_TO_FIND_MORE if found else _SECONDS_TO_FIND_ONE):
                    return Scan(answers, False)
                await slices.pause()
            answers[name] = answer = self.shortage(pod, name) or self.on_node(pod, self._cache[name])
            found = found or not answer.refusal
            if self._holds_for_the_shape(name):
                known[name] = answer
        return Scan(answers, not slices.has_paused)

    def shortage(self, pod: PodInfo, name: str) -> Answer | None:
        """A quick refusal, where a large cluster's node plainly lacks the room."""
        if len(self._cache) > _MOST_NODES_WITH_FIGURES:
            for supply, amount in self._cache.supply(name).shortages(pod.demand):
                return _short_of(supply.resource, amount)
        return None

    def on_node(self, pod: PodInfo, node: NodeInfo) -> Answer:
        verdict = node.judge_managers(pod)
        if verdict.outcome and self._cache.is_overdue(node.name):
            verdict = OVERDUE
        queued = sum(cause == Cause.BINDING for _, cause in self._cache.reserved.get(node.name, ()))
        if verdict.outcome is None or node.usage is None or queued >= _LONG_QUEUE:
            return _shared(self.refusal(node, verdict))
        return _shared(None, leftover(node.usage.state, pod.demand, verdict.outcome))

    def refusal(self, node: NodeInfo, verdict: Verdict) -> str | None:
        """The reason to show for a verdict, or None if the pod may go to the node."""
        if verdict.admitted:
            return None
        if verdict.certain:
            return f"{names.WOULD_REJECT}: {verdict.reason}"
        is_allowed = self._allow_unknown or not node.report.can_reject
        return None if is_allowed else f"{names.MIGHT_REJECT}: {verdict.reason}"

    def _holds_for_the_shape(self, name: str) -> bool:
        """Reserved room depends on who asks, and nothing would drop the answer for a node without an object."""
        return name not in self._cache.reserved and name in self._cache.objects.items
