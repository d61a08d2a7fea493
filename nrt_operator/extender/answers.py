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
from nrt_operator.scheduling.protection import Protection
from nrt_operator.scheduling.reservation import Cause
from nrt_operator.scheduling.scoring import Fit, fit_of
from nrt_operator.scheduling.shape import Shape
from nrt_operator.service.clock import Clock
from nrt_operator.service.time_slices import TimeSlices
from nrt_operator.settings.extender import ExtenderSettings

_MOST_SHAPES = 32
_LONG_QUEUE = 8
"""A node admits some 20 pods a second, one after another. With this many waiting, other nodes are better."""
_MOST_NODES_WITH_FIGURES = 100
"""In a larger cluster, a reason leaves out what each zone has. It then costs little, and seldom changes."""
_SECONDS_TO_FIND_MORE, _SECONDS_TO_FIND_ONE = 0.2, 0.5


class Answer(NamedTuple):
    """Whether a pod may go to a node, and how well it would fit there."""

    refusal: str | None = None
    fit: Fit = Fit()


PASSES = Answer(None, Fit(pins_nothing=True))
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
    """Judges pods on the cache's nodes."""

    def __init__(self, cache: Cache, settings: ExtenderSettings, clock: Clock) -> None:
        self._cache, self._clock = cache, clock
        self.protection = Protection.of(settings)
        self._by_shape: dict[tuple[Shape, bool], dict[str, Answer]] = {}
        """By the shape and by whether the pod is a DaemonSet's. The most recently used come last."""

    def node_changed(self, name: str) -> None:
        for known in self._by_shape.values():
            known.pop(name, None)

    async def scan(self, pod: PodInfo, nodes: Sequence[str], enough: int) -> Scan:
        """Judges the nodes in their order and for a bounded time, until `enough` would align the pod."""
        known, reserved = self._known(pod), self._cache.reserved
        answers: dict[str, Answer] = {}
        aligned = others = 0
        started, slices, is_late = self._clock.now(), TimeSlices(self._clock), False
        for name in nodes:
            if (answer := known.get(name)) is None or name in reserved:
                if not is_late and slices.is_over:
                    await slices.pause()
                    limit = _SECONDS_TO_FIND_MORE if aligned or others else _SECONDS_TO_FIND_ONE
                    is_late = self._clock.now() > started + limit
                answer = NOT_JUDGED if is_late else self._judged(pod, name, known)
            if answer.refusal:
                answers[name] = answer
            elif answer.fit.is_aligned:
                answers[name] = answer
                if (aligned := aligned + 1) == enough:
                    break
            elif (others := others + 1) <= enough:
                answers[name] = answer
        return Scan(answers, not slices.has_paused)

    def renewed(self, pod: PodInfo, nodes: Sequence[str]) -> dict[str, Answer]:
        """The answers as they are at this instant, for nodes that were scanned a moment ago."""
        known, reserved = self._known(pod), self._cache.reserved
        return {name: (name not in reserved and known.get(name)) or self._judged(pod, name, known) for name in nodes}

    def shortage(self, pod: PodInfo, name: str) -> Answer | None:
        """A quick refusal, where a large cluster's node plainly lacks the room."""
        if len(self._cache) > _MOST_NODES_WITH_FIGURES:
            for supply, amount in self._cache.supply(name).shortages(pod.demand):
                return _short_of(supply.resource, amount)
        return None

    def on_node(self, pod: PodInfo, node: NodeInfo) -> Answer:
        verdict = node.judge_managers(pod)
        if verdict.outcome is None or node.usage is None:
            is_ordinary = verdict.admitted or not self.protection.needs_object(node.traits)
            return _shared(self.refusal(pod, node, verdict), Fit(pins_nothing=is_ordinary))
        fit = fit_of(node.usage.state, pod.demand, verdict.outcome)
        queued = sum(cause == Cause.BINDING for _, cause in self._cache.reserved.get(node.name, ()))
        return _shared(None, fit._replace(leftover=None) if queued >= _LONG_QUEUE else fit)

    def refusal(self, pod: PodInfo, node: NodeInfo, verdict: Verdict) -> str | None:
        """The reason to show for a verdict, or None if the pod may go to the node."""
        if self.protection.lets_go(pod, node, verdict):
            return None
        return f"{names.WOULD_REJECT if verdict.certain else names.MIGHT_REJECT}: {verdict.reason}"

    def _known(self, pod: PodInfo) -> dict[str, Answer]:
        key = pod.shape, pod.owner_kind == "DaemonSet"
        known = self._by_shape[key] = self._by_shape.pop(key, {})
        if len(self._by_shape) > _MOST_SHAPES:
            del self._by_shape[next(iter(self._by_shape))]
        return known

    def _judged(self, pod: PodInfo, name: str, known: dict[str, Answer]) -> Answer:
        cache = self._cache
        answer = self.shortage(pod, name) or self.on_node(pod, cache[name])
        # Reserved room depends on who asks, and nothing would drop the answer for a node that we do not know.
        if name not in cache.reserved and (name in cache.objects.items or name in cache.nodes.items):
            known[name] = answer
        return answer
