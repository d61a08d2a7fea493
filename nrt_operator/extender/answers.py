"""The answer for a pod on each node, kept by the pod's shape until the node changes."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

from nrt_operator.admission.verdict import Verdict
from nrt_operator.extender.cache import Cache
from nrt_operator.extender.counting import pins_on
from nrt_operator.extender.node_view import judge_managers
from nrt_operator.extender.records import REFUSAL, UNKNOWN, PodRecord, Shape
from nrt_operator.extender.scoring import leftover

OVERDUE = Verdict.unknown("its object does not yet count a pod that is bound there")
_MOST_SHAPES = 64
_LONG_QUEUE = 8
"""A node admits some 20 pods a second, one after another. With this many waiting, other nodes are better."""


class Answer(NamedTuple):
    """Whether a pod may go to a node."""

    refusal: str | None = None
    leftover: float | None = None
    """How much of its zones would stay free. None makes the node a last choice."""


PASSES = Answer()
_shared = lru_cache(maxsize=4096)(Answer)


class Answers:
    """Judges pods on the cache's nodes. With `allow_unknown`, a node whose answer cannot be told takes the pod."""

    def __init__(self, cache: Cache, *, allow_unknown: bool) -> None:
        self._cache, self._allow_unknown = cache, allow_unknown
        self._by_shape: dict[Shape, dict[str, Answer]] = {}
        """The most recently used come last."""

    def node_changed(self, name: str) -> None:
        for known in self._by_shape.values():
            known.pop(name, None)

    def for_pod(self, pod: PodRecord, nodes: Sequence[str]) -> list[Answer]:
        """One answer for each of the nodes."""
        if (shape := pod.shape) is None:
            return [PASSES] * len(nodes)
        known = self._by_shape[shape] = self._by_shape.pop(shape, {})
        if len(self._by_shape) > _MOST_SHAPES:
            del self._by_shape[next(iter(self._by_shape))]
        answers = [known.get(name) or self._answer(name, shape, known) for name in nodes]
        if not self._cache.with_nominated:
            return answers
        return [
            each if each.refusal else self._beside_nominated(name, pod, shape, each)
            for name, each in zip(nodes, answers, strict=True)
        ]

    def refusal(self, name: str, verdict: Verdict) -> str | None:
        """The reason to show for a verdict, or None if the pod may go to the node."""
        if verdict.admitted:
            return None
        if verdict.certain:
            return f"{REFUSAL}: {verdict.reason}"
        return None if self._allow_unknown or not self._cache.record(name).aligns else f"{UNKNOWN}: {verdict.reason}"

    def after_preemption(self, name: str, pod: PodRecord, victims: Collection[str]) -> bool:
        """Whether the kubelet would admit the pod once the pods with these UIDs are gone."""
        view = self._cache.view(name)
        if pod.shape is None or view is None or not pins_on(view.published, pod.shape.demand):
            return not self.for_pod(pod, [name])[0].refusal
        if state := view.without(victims, self._cache.nominated(name, pod)):
            verdict = judge_managers(state, pod.shape.demand)
            return not self.refusal(name, OVERDUE if verdict.admitted and self._cache.is_overdue(name) else verdict)
        unsaid = Verdict.unknown("its object does not say what each pod holds")
        return not (self.for_pod(pod, [name])[0].refusal and self.refusal(name, unsaid))

    def _answer(self, name: str, shape: Shape, known: dict[str, Answer]) -> Answer:
        answer = self._judged(name, shape)
        if name in self._cache.objects.items:  # else nothing would ever drop it
            known[name] = answer
        return answer

    def _judged(self, name: str, shape: Shape) -> Answer:
        if (view := self._cache.view(name)) is None:
            return _shared(self.refusal(name, Verdict.unknown(str(self._cache.record(name).fault))))
        if not pins_on(view.published, shape.demand):
            return PASSES
        verdict = view.verdict(view.expected, shape.demand)
        if verdict.admitted and self._cache.is_overdue(name):
            verdict = OVERDUE
        if verdict.outcome is None or len(view.queued) >= _LONG_QUEUE:
            return _shared(self.refusal(name, verdict))
        return _shared(None, leftover(view.expected, shape.demand, verdict.outcome))

    def _beside_nominated(self, name: str, pod: PodRecord, shape: Shape, answer: Answer) -> Answer:
        view = self._cache.view(name) if (nominated := self._cache.nominated(name, pod)) else None
        state = view.without((), nominated) if view else None
        if state is None or judge_managers(state, shape.demand).admitted:
            return answer
        return Answer(f"{REFUSAL}: its room is kept for a pod that has preempted others")
