"""The four verbs that kube-scheduler calls."""

import logging
import math
from collections.abc import Coroutine
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any, NoReturn

from aiohttp import web
from pydantic_core import to_json

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.discovery import served_topologies
from nrt_operator.cluster.errors import ApiError
from nrt_operator.cluster.kinds import PODS
from nrt_operator.errors import InputError, NrtError
from nrt_operator.extender.answers import Answer, Answers
from nrt_operator.extender.autoscaling.loop import Autoscaling
from nrt_operator.extender.autoscaling.node_requests import WaitingPod
from nrt_operator.extender.binder import Binder, BindRefusedError
from nrt_operator.extender.cache import Cache
from nrt_operator.extender.evictor import Evictor
from nrt_operator.extender.filtering import Filtering
from nrt_operator.extender.group_planning import GroupPlanning
from nrt_operator.extender.group_sizes import GroupSizes
from nrt_operator.extender.groups import Groups
from nrt_operator.extender.leadership import Leadership
from nrt_operator.extender.metrics import ExtenderMetrics
from nrt_operator.extender.preemption import Preemptor
from nrt_operator.extender.protocol import (
    BindRequest,
    NodesRequest,
    PreemptRequest,
    filter_reply,
    parse_request,
    preempt_reply,
)
from nrt_operator.extender.requeue import Requeuer
from nrt_operator.extender.volumes import VolumeHolds
from nrt_operator.model.schema import Json
from nrt_operator.model.versions import minor_version
from nrt_operator.nrt import names
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.pod_info import PodInfo, pod_info
from nrt_operator.service.clock import REAL_CLOCK, Clock
from nrt_operator.service.health import Health
from nrt_operator.service.reflector import Reflector
from nrt_operator.settings.extender import ExtenderSettings

log = logging.getLogger(__name__)

_VERBS = ("filter", "prioritize", "bind", "preempt")
_OF_ANOTHER_MEMBER = Answer(f"{names.WOULD_REJECT}: another pod of its group needs that node")
_TICK = 0.5
_TIME_TO_PREEMPT = 3.0
_LONGEST_BLINDNESS = 15.0
_TICKS_BETWEEN_SWEEPS = 20
_BETWEEN_VERSION_CHECKS = 600.0


class Extender:
    """Answers the scheduler from its copy of the cluster."""

    def __init__(self, settings: ExtenderSettings, cluster: Cluster, health: Health, clock: Clock = REAL_CLOCK) -> None:
        self._settings, self._cluster, self._health, self._clock = settings, cluster, health, clock
        self.cache = cache = Cache(settings.bind_timeout, clock, self._node_changed, self._released, self._pod_changed)
        self._answers = answers = Answers(cache, settings, clock)
        self.holds = holds = VolumeHolds(cache, clock)
        self.leadership = leadership = Leadership(cluster, settings.leader_lease, health, clock, self._adopt_waiting)
        self.metrics = metrics = ExtenderMetrics(lambda: self.requeuer.waits, lambda: leadership.is_leading)
        self.requeuer: Requeuer = Requeuer(
            cluster, cache, answers, health, clock, metrics.requeues.inc, lambda: leadership.is_leading
        )
        self._filtering = Filtering(cache, answers, self.requeuer, holds, clock, pack=settings.scoring == "pack")
        evictor = Evictor(
            cluster,
            cache,
            metrics,
            health,
            clock,
            is_leading=lambda: leadership.is_leading,
            is_settled=lambda: self._is_live and not holds.has_open_choice,
        )
        self._preemptor = Preemptor(
            cache, answers, self.requeuer, evictor, holds, clock, evicts_itself=settings.preempt
        )
        sizes = GroupSizes(cluster, clock, lambda name: self._groups.changed(name))
        planning = GroupPlanning(cache, answers, sizes, evictor, clock)
        self._groups: Groups = Groups(cache, planning, self.requeuer, evictor, clock, may_evict=settings.preempt)
        self.requeuer.would_preempt = self._would_preempt
        self._autoscaling = Autoscaling(
            settings,
            cluster,
            cache,
            answers,
            metrics,
            health,
            clock,
            may_act=lambda: leadership.is_leading and self._has_synced and self._is_live,
            is_holding=lambda: holds.has_open_choice,
            waiting=self._waiting_for_a_node,
            could_restart=lambda pod: not self._is_ours(pod) or self._groups.is_at_strength(pod),
        )
        follow = partial(Reflector, cluster, health=health, clock=clock)
        pods, objects = follow(cache.pods), follow(cache.objects, discover=partial(served_topologies, cluster))
        others = cache.nodes, holds.claims, holds.volumes, evictor.budget_informer
        self.reflectors: list[Reflector | GroupSizes] = [pods, objects, *map(follow, others), sizes]
        self._binder = Binder(cluster, cache, answers, settings.bind_timeout, clock, lambda: pods.version)
        self._has_synced, self._live_at = False, -math.inf

    def loops(self) -> list[Coroutine[Any, Any, object]]:
        """What must run for as long as the verbs are served."""
        own = self._keep_time(), self._compare_versions(), self.leadership.run(), self.requeuer.run()
        return [
            *own,
            self._preemptor.run(),
            self._groups.run(),
            *self._autoscaling.loops(),
            *(each.run() for each in self.reflectors),
        ]

    def why_not_lead(self) -> list[str]:
        """Why the kube-scheduler beside it should give up the Lease. A standby may be slow to read the cluster."""
        is_blind = self.leadership.is_leading and self._clock.now() > self._live_at + _LONGEST_BLINDNESS
        return [*self._health.why_not_alive, *(["it leads, and has no current copy of the cluster"] * is_blind)]

    async def handle(self, request: web.BaseRequest, body: bytes) -> web.Response:
        verb, started = request.path.strip("/"), self._clock.now()
        if verb not in _VERBS or request.method != "POST":
            paths = ", ".join(f"/{each}" for each in _VERBS)
            return _reply({"Error": f"this port takes a POST to one of {paths}"}, 405 if verb in _VERBS else 404)
        self._binder.scheduler_called()
        try:
            return _reply(await self._answer(verb, request, body))
        except InputError as error:  # the scheduler shows only the status of such an answer
            self._health.warn("requests", message := f"the request to {verb} is malformed: {error}")
            return _reply({"Error": message}, 400)
        except NrtError as error:
            return _reply({"Error": str(error)}, 200 if verb == "filter" else 503)
        finally:
            self.metrics.requests.labels(verb).observe(self._clock.now() - started)

    async def _answer(self, verb: str, request: web.BaseRequest, body: bytes) -> object:
        if verb == "bind":
            return {"Error": await self._bind(parse_request(BindRequest, body), request)}
        if verb == "preempt":
            return await self._preempt(parse_request(PreemptRequest, body))
        asked = parse_request(NodesRequest, body)
        if verb == "filter":
            return await self._filter(asked.pod, asked.node_names or [])
        if not self._needs_verdict(pod := pod_info(asked.pod)):
            return []
        scores = await self._filtering.prioritize(pod, asked.node_names or [])
        return [{"Host": name, "Score": score} for name, score in scores.items() if score]

    async def _filter(self, body: Json, nodes: list[str]) -> Json:
        try:
            pod = pod_info(body)
        except InputError as error:
            # As a reason it reaches the pod's Event, where an error would show as a status code.
            return filter_reply(dict.fromkeys(nodes, Answer(f"{names.MIGHT_REJECT}: cannot read the {error}")))
        if await self._is_in_waiting_group(pod):
            return await self._filter_member(pod, nodes)
        if not self._needs_verdict(pod):
            return filter_reply(self._filtering.filter_unpinned(pod, nodes))
        await self.leadership.confirm()  # a change of leader must not drop what this call notes
        answers = await self._filtering.filter(pod, nodes)
        is_refused = all(answer.refusal for answer in answers.values())
        self._preemptor.filtered(pod, nodes if is_refused and self.leadership.is_leading else ())
        awaited = self._preemptor.awaited.node_of(pod) if is_refused and pod.nominated_node else None
        return filter_reply(answers, awaited)

    async def _filter_member(self, pod: PodInfo, nodes: list[str]) -> Json:
        if isinstance(allowed := await self._groups.allowed_nodes(pod, nodes), Answer):
            return filter_reply(dict.fromkeys(nodes, allowed), self._groups.awaited_node(pod))
        answers = (
            await self._filtering.filter(pod, allowed) if pod.may_pin else self._filtering.filter_unpinned(pod, allowed)
        )
        return filter_reply(dict.fromkeys(set(nodes) - set(allowed), _OF_ANOTHER_MEMBER) | answers)

    async def _preempt(self, asked: PreemptRequest) -> Json:
        proposed = asked.node_name_to_meta_victims or {}
        try:
            pod = pod_info(asked.pod)
        except InputError:  # `filter` would refuse it
            return preempt_reply(None)
        uids = {name: {victim.uid for victim in each.pods or ()} for name, each in proposed.items()}
        if pod.may_pin and self._is_ours(pod) and not (self._is_live or pod.membership):
            self._preemptor.proposals.postpone(pod, uids)
        if await self._is_in_waiting_group(pod):
            self._groups.proposed(pod, uids)
            return preempt_reply(None)
        if not self._needs_verdict(pod):
            # Some nodes must stay, since nothing could wake this pod.
            kept = [name for name in proposed if not self.cache.has_starting_group(name)] or proposed
            return {"NodeNameToMetaVictims": {name: proposed[name].model_dump(by_alias=True) for name in kept}}
        await self.leadership.confirm()
        return preempt_reply(await self._preemptor.answer(pod, uids))

    async def _bind(self, asked: BindRequest, request: web.BaseRequest) -> str:
        """Returns why the pod is not bound, or nothing."""
        name, path = f"{asked.pod_namespace}/{asked.pod_name}", PODS.path(asked.pod_name, asked.pod_namespace)
        try:
            pod = self.cache.pods.items.get(name)
            if pod is None or pod.uid != asked.pod_uid:
                pod = pod_info(body) if (body := await self._cluster.get(path)) else None
            if pod is None or pod.uid != asked.pod_uid or pod.node:
                raise BindRefusedError("the pod has been deleted or bound meanwhile")
            await self.leadership.confirm()
            if await self._is_in_waiting_group(pod) and self._groups.holds_back(pod):
                raise BindRefusedError("its group no longer has room")
            self.holds.chosen(pod, asked.node)
            bind = self._binder.bind if self._needs_verdict(pod) else self._binder.bind_unjudged
            await bind(pod, asked.node, lambda: request.transport is not None and self.leadership.is_leading)
        except BindRefusedError as reason:
            self.metrics.bindings.labels("refused").inc()
            log.info("held %s back from %s: %s", name, asked.node, reason)
            return f"not a fault: the pod is held back from {asked.node}, and will be tried again: {reason}"
        except NrtError as error:
            self.metrics.bindings.labels("error").inc()
            self._health.warn("bindings", f"pods cannot be bound: {error}")
            return str(error)
        self.metrics.bindings.labels("bound").inc()
        self._health.clear("bindings")
        log.debug("bound %s to %s", name, asked.node)
        return ""

    @property
    def _is_live(self) -> bool:
        return all(each.live for each in self.reflectors)

    def _needs_verdict(self, pod: PodInfo) -> bool:
        """Another profile's pod is taken to pin nothing. Raises if the pod needs a verdict, and none can be given."""
        if not (pod.may_pin and self._is_ours(pod)):
            return False
        self._require_copy()
        return True

    async def _is_in_waiting_group(self, pod: PodInfo) -> bool:
        if not (pod.membership and self._is_ours(pod)):
            return False
        self._require_copy()
        await self.leadership.confirm()
        return self._groups.governs(pod)

    def _waiting_for_a_node(self) -> list[WaitingPod]:
        """The pods that have had the time to preempt, and have no room reserved."""
        reserving = {uid for each in self.cache.reserved.values() for uid, _ in each}.union(self.cache.assumed)
        waiting = {pod.uid: (pod, nodes) for pod, nodes in self.requeuer.waiting_for(_TIME_TO_PREEMPT)}
        alone = [(pod, nodes) for pod, nodes in waiting.values() if pod.may_pin and not self._groups.governs(pod)]
        groups = {pod.membership.group for pod, _ in waiting.values() if pod.membership}
        members = [
            (pod, nodes)
            for pod, nodes in self._groups.lacking_room()
            if pod.membership and pod.membership.group in groups
        ]
        return [
            WaitingPod(self.holds.with_volumes(pod), nodes)
            for pod, nodes in (*alone, *members)
            if pod.uid not in reserving
        ]

    def _would_preempt(self, pod: PodInfo, node: NodeInfo, was_proposed: bool) -> bool:
        return not self._groups.governs(pod) and self._preemptor.would_help(pod, node, was_proposed)

    def _require_copy(self) -> None:
        for reflector in self.reflectors:
            if not reflector.live:
                cause = reflector.failure or "it is reading the cluster"
                raise NrtError(f"the extender cannot judge the pod yet: {cause}")
        self._resume_once()

    def _resume_once(self) -> None:
        """Takes up what an earlier process knew, from the first whole copy of the cluster."""
        if not self._has_synced:
            self._has_synced = True
            self.holds.restore()
            self._adopt_waiting()

    def _is_ours(self, pod: PodInfo) -> bool:
        return self._settings.scheduler_name in (None, pod.scheduler)

    def _node_changed(self, name: str) -> None:
        self._answers.node_changed(name)
        self._released(name)

    def _released(self, name: str) -> None:
        self.requeuer.node_changed(name)
        self._preemptor.proposals.node_changed(name)
        self._groups.changed(None)
        self._autoscaling.has_changed = True

    def _pod_changed(self, old: PodInfo | None, new: PodInfo | None) -> None:
        if old and (new is None or new.node or new.terminating):
            self._preemptor.drop(old.uid)
            self.requeuer.drop(old.uid)
        if new and new.node and not (old and old.node):
            self._binder.pod_bound(new)
        ours = new if new and self._is_ours(new) else None
        self.holds.pod_changed(old, ours)
        self._groups.pod_changed(old, new if new and new.node else ours)  # a member counts, whoever has bound it
        self._autoscaling.placeholders.pod_changed(old, new)

    def _adopt_waiting(self) -> None:
        """After our restart the scheduler does not send the pods that it has set aside. A standby tracks none."""
        if not self.leadership.is_leading:
            self.requeuer.drop_all()
            self._preemptor.drop_all()
            self._groups.drop_all()
        elif self._has_synced:
            self._groups.resume()
            self._autoscaling.started_leading()
            unbound = (pod for pod in self.cache.pods.items.values() if pod.may_pin and not pod.node)
            pending = [pod for pod in unbound if self._is_ours(pod) and not self._groups.governs(pod)]
            self._preemptor.resume(pending)
            for pod in pending:
                if pod.was_refused or pod.nominated_node:
                    self.requeuer.refused(pod, None, needs_full_search=True)

    async def _compare_versions(self) -> NoReturn:
        ours = minor_version(self._settings.scheduler_version or "")
        while True:
            with suppress(ApiError):  # the watches report an outage
                served = await self._cluster.get("/version") if ours else None
                if ours and served and (theirs := minor_version(str(served.get("gitVersion")))):
                    self.metrics.versions_behind.set(max(theirs - ours, 0))
            await self._clock.sleep(_BETWEEN_VERSION_CHECKS)

    async def _keep_time(self) -> None:
        """Does what is due to time alone."""
        self._live_at = self._clock.now()
        while not self._is_live:
            self._health.beat()
            await self._clock.sleep(_TICK)
        self._resume_once()
        for tick in count():
            self._health.beat()
            await self._clock.sleep(_TICK)
            self._live_at = self._clock.now() if self._is_live else self._live_at
            if self._is_live and self.leadership.is_leading:
                self._preemptor.take_up_postponed()
            self.cache.expire()
            self.holds.expire()
            self._preemptor.awaited.renew_all()
            self._groups.expire()
            if tick % _TICKS_BETWEEN_SWEEPS == 0:
                self.requeuer.drop_bound_or_deleted()
            await self._binder.confirm_assumed()


def _reply(data: object, status: int = 200) -> web.Response:
    return web.Response(body=to_json(data), status=status, content_type="application/json")
