"""The verbs `filter` and `prioritize`."""

from collections.abc import Collection, Sequence

from nrt_operator.extender.answers import NOT_JUDGED, PASSES, Answer, Answers
from nrt_operator.extender.cache import Cache
from nrt_operator.extender.requeue import Requeuer
from nrt_operator.extender.volumes import VolumeHolds
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.scheduling.scoring import scores
from nrt_operator.service.clock import Clock

_LONGEST_WAIT = 0.4
"""For a node's object. No other pod is scheduled meanwhile."""
_FEWEST_TO_SCORE = 100


class Filtering:
    """Passes as many nodes as kube-scheduler would score by default, but searches all before it refuses a pod."""

    def __init__(
        self, cache: Cache, answers: Answers, requeuer: Requeuer, holds: VolumeHolds, clock: Clock, *, pack: bool
    ) -> None:
        self._cache, self._answers, self._requeuer, self._holds, self._clock = cache, answers, requeuer, holds, clock
        self._pack, self._start = pack, 0

    def filter_unpinned(self, pod: PodInfo, nodes: Sequence[str]) -> dict[str, Answer]:
        """Any node takes a pod that pins nothing, unless its totals are kept for a preemptor."""
        reserved = () if pod.may_pin else self._cache.reserved  # one that pins is another profile's
        answers, wanted = {}, nodes_to_score(len(nodes))
        for name in self._in_turn(nodes, slowly=False):
            answers[name] = answer = self._answers.on_node(pod, self._cache[name]) if name in reserved else PASSES
            if not answer.refusal and (wanted := wanted - 1) == 0:
                break
        if nodes and not _passed(answers):
            self._requeuer.refused(pod, nodes, needs_full_search=False)
        return answers

    async def filter(self, pod: PodInfo, nodes: Sequence[str]) -> dict[str, Answer]:
        await self._holds.wait_for_choices(pod)
        ordered = self._in_turn(nodes, slowly=self._pack and not pod.has_preferences)
        deadline = self._clock.now() + _LONGEST_WAIT
        if (first := self._requeuer.woken_for(pod.uid)) in nodes:
            ordered.insert(0, ordered.pop(ordered.index(str(first))))
        while True:
            answers, is_whole = await self._answers.scan(pod, ordered, nodes_to_score(len(nodes)))
            if not is_whole and self._holds.will_be_tied(pod):  # room that is gone by now must not be held
                answers |= self._answers.renewed(pod, _passed(answers))
            passed = _passed(answers)
            self._holds.offered(pod, passed)
            if passed or not nodes:
                self._requeuer.passed(pod.uid)
                return answers
            self._requeuer.refused(pod, nodes, needs_full_search=not is_whole)
            if NOT_JUDGED in answers.values():  # how far we got would make a new message, and so a retry, each time
                return dict.fromkeys(nodes, NOT_JUDGED)
            if not (is_whole and await self._wait_for_freed_room(pod, answers, deadline)):
                return answers

    async def prioritize(self, pod: PodInfo, nodes: Sequence[str]) -> dict[str, int]:
        answers, _ = await self._answers.scan(pod, nodes, len(nodes))
        return dict(
            zip(answers, scores(pod, [answer.fit for answer in answers.values()], pack=self._pack), strict=True)
        )

    def _in_turn(self, nodes: Sequence[str], *, slowly: bool) -> list[str]:
        """Each sample starts where the last one ended, so that all nodes get their turn.

        One that moves on `slowly` has mostly the same nodes as the last, whose answers are known. It is
        shuffled, since the end of the scheduler's list has only nodes of the largest availability zone.
        """
        if len(nodes) <= _FEWEST_TO_SCORE:
            return sorted(nodes)
        nodes = sorted(nodes, key=hash) if slowly else nodes
        start = self._start % len(nodes)
        self._start = start + (1 if slowly else nodes_to_score(len(nodes)))
        return [*nodes[start:], *nodes[:start]]

    async def _wait_for_freed_room(self, pod: PodInfo, nodes: Collection[str], deadline: float) -> bool:
        """The scheduler retries when a pod ends, just before its agent says so. A refusal would cost a back-off."""
        for name, seconds in self._cache.just_freed().items():
            left = min(seconds, deadline - self._clock.now())
            if left > 0 and name in nodes and self._cache[name].without_ended().judge_managers(pod).admitted:
                self._requeuer.passed(pod.uid)
                await self._clock.wait_for(self._cache.next_change(name), left)
                return True
        return False


def _passed(answers: dict[str, Answer]) -> list[str]:
    return [name for name, answer in answers.items() if not answer.refusal]


def nodes_to_score(nodes: int) -> int:
    """kube-scheduler's default for `percentageOfNodesToScore`, as a number of nodes."""
    return max(nodes * max(50 - nodes // 125, 5) // 100, _FEWEST_TO_SCORE)
