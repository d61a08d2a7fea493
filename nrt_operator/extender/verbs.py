"""The four verbs that kube-scheduler calls."""

import logging
from collections.abc import Collection, Coroutine
from functools import partial
from itertools import count
from typing import Any

from aiohttp import web
from pydantic_core import to_json

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.discovery import served_topologies
from nrt_operator.cluster.kinds import PODS
from nrt_operator.errors import InputError, NrtError
from nrt_operator.extender.answers import PASSES, Answers
from nrt_operator.extender.binder import Binder, BindRefusedError
from nrt_operator.extender.cache import Cache
from nrt_operator.extender.metrics import ExtenderMetrics
from nrt_operator.extender.protocol import BindRequest, NodesRequest, PreemptRequest, filter_reply, parse_request
from nrt_operator.extender.requeue import Requeuer
from nrt_operator.model.schema import Json
from nrt_operator.scheduling.pod_info import PodInfo, pod_info
from nrt_operator.scheduling.scoring import scores
from nrt_operator.service.clock import REAL_CLOCK, Clock
from nrt_operator.service.health import Health
from nrt_operator.service.reflector import Reflector
from nrt_operator.settings.extender import ExtenderSettings

log = logging.getLogger(__name__)

_VERBS = ("filter", "prioritize", "bind", "preempt")
_LONGEST_WAIT = 0.4
"""For a node's object, in `filter`. No other pod is scheduled meanwhile."""
_TICK = 0.5
_TICKS_BETWEEN_SWEEPS = 20


class Extender:
    """Answers the scheduler from its copy of the cluster."""

    def __init__(self, settings: ExtenderSettings, cluster: Cluster, health: Health, clock: Clock = REAL_CLOCK) -> None:
        self._settings, self._cluster, self._health, self._clock = settings, cluster, health, clock
        self.cache = cache = Cache(settings.bind_timeout, clock, self._node_changed, self._pod_changed)
        self._answers = Answers(cache, clock, allow_unknown=settings.when_unknown == "allow")
        self.metrics = ExtenderMetrics(lambda: self.requeuer.waits)
        self.requeuer: Requeuer = Requeuer(cluster, cache, self._answers, health, clock, self.metrics.requeues.inc)
        self._pods = Reflector(cluster, cache.pods, health=health, clock=clock)
        discover = partial(served_topologies, cluster)
        self.reflectors = self._pods, Reflector(cluster, cache.objects, health=health, discover=discover, clock=clock)
        self._binder = Binder(cluster, cache, self._answers, settings.bind_timeout, clock, lambda: self._pods.version)

    def loops(self) -> list[Coroutine[Any, Any, object]]:
        """What must run for as long as the verbs are served."""
        return [self._keep_time(), self.requeuer.run(), *(each.run() for each in self.reflectors)]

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
            return self._preempt(parse_request(PreemptRequest, body))
        asked = parse_request(NodesRequest, body)
        pod, nodes = pod_info(asked.pod), asked.node_names or []
        return await (self._filter(pod, nodes) if verb == "filter" else self._prioritize(pod, nodes))

    async def _filter(self, pod: PodInfo, nodes: list[str]) -> Json:
        if not self._needs_verdict(pod):
            return filter_reply(dict.fromkeys(nodes, PASSES))
        deadline = self._clock.now() + _LONGEST_WAIT
        while True:
            answers, is_whole = await self._answers.scan(pod, nodes, self.requeuer.woken_for(pod.uid))
            if not nodes or any(not answer.refusal for answer in answers.values()):
                self.requeuer.passed(pod.uid)
                return filter_reply(answers)
            self.requeuer.refused(pod, nodes, needs_full_search=not is_whole)
            if not (is_whole and await self._wait_for_freed_room(pod, answers, deadline)):
                return filter_reply(answers)

    async def _wait_for_freed_room(self, pod: PodInfo, nodes: Collection[str], deadline: float) -> bool:
        """The scheduler retries when a pod ends, just before its agent says so. A refusal would cost a back-off."""
        for name, seconds in self.cache.just_freed().items():
            left = min(seconds, deadline - self._clock.now())
            if left > 0 and name in nodes and self.cache[name].without_ended().judge_managers(pod).admitted:
                self.requeuer.passed(pod.uid)
                await self._clock.wait_for(self.cache.next_change(name), left)
                return True
        return False

    async def _prioritize(self, pod: PodInfo, nodes: list[str]) -> list[Json]:
        if not self._needs_verdict(pod):
            return []
        answers, _ = await self._answers.scan(pod, nodes)
        points = scores([answer.leftover for answer in answers.values()], pack=self._settings.scoring == "pack")
        return [{"Host": name, "Score": score} for name, score in zip(answers, points, strict=True)]

    def _preempt(self, asked: PreemptRequest) -> Json:
        pod, kept = pod_info(asked.pod), {}
        for name, victims in (asked.node_name_to_meta_victims or {}).items():
            uids, node = {victim.uid for victim in victims.pods or ()}, self.cache[name]
            after = node.without([each for each in node.pods if each.uid in uids])
            if not (self._needs_verdict(pod) and self._answers.on_node(pod, after if after.usage else node).refusal):
                kept[name] = victims.model_dump(by_alias=True)
        return {"NodeNameToMetaVictims": kept}

    async def _bind(self, asked: BindRequest, request: web.BaseRequest) -> str:
        """Returns why the pod is not bound, or nothing."""
        name, path = f"{asked.pod_namespace}/{asked.pod_name}", PODS.path(asked.pod_name, asked.pod_namespace)
        try:
            pod = self.cache.pods.items.get(name)
            if pod is None or pod.uid != asked.pod_uid:
                pod = pod_info(body) if (body := await self._cluster.get(path)) else None
            if pod is None or pod.uid != asked.pod_uid or pod.node:
                raise BindRefusedError("the pod has been deleted or bound meanwhile")
            if self._needs_verdict(pod):
                await self._binder.bind(pod, asked.node, lambda: request.transport is not None)
            else:
                await self._binder.post(pod, asked.node)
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

    def _needs_verdict(self, pod: PodInfo) -> bool:
        """Another profile's pod is taken to pin nothing. Raises if the pod needs a verdict, and none can be given."""
        if not (pod.may_pin and self._is_ours(pod)):
            return False
        for reflector in self.reflectors:
            if not reflector.live:
                cause = reflector.failure or "it is reading the cluster"
                raise NrtError(f"the extender cannot judge the pod yet: {cause}")
        return True

    def _is_ours(self, pod: PodInfo) -> bool:
        return self._settings.scheduler_name in (None, pod.scheduler)

    def _node_changed(self, name: str) -> None:
        self._answers.node_changed(name)
        self.requeuer.node_changed(name)

    def _pod_changed(self, old: PodInfo | None, new: PodInfo | None) -> None:
        if old and (new is None or new.node or new.terminating):
            self.requeuer.drop(old.uid)
        if new and new.node and not (old and old.node):
            self._binder.pod_bound(new)

    async def _keep_time(self) -> None:
        """Does what is due to time alone."""
        while not all(reflector.live for reflector in self.reflectors):
            self._health.beat()
            await self._clock.sleep(_TICK)
        # After our restart the scheduler does not send the pods that it has set aside.
        for pod in self.cache.pods.items.values():
            if pod.was_refused and pod.may_pin and self._is_ours(pod):
                self.requeuer.refused(pod, None, needs_full_search=True)
        for tick in count():
            self._health.beat()
            await self._clock.sleep(_TICK)
            self.cache.expire()
            if tick % _TICKS_BETWEEN_SWEEPS == 0:
                self.requeuer.drop_bound_or_deleted()
            await self._binder.confirm_assumed()


def _reply(data: object, status: int = 200) -> web.Response:
    return web.Response(body=to_json(data), status=status, content_type="application/json")
