"""The four verbs that kube-scheduler calls."""

import logging
from functools import partial
from typing import NoReturn

from aiohttp import web
from pydantic_core import to_json

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.discovery import served_topologies
from nrt_operator.cluster.kinds import PODS
from nrt_operator.errors import InputError, NrtError
from nrt_operator.extender.answers import Answers
from nrt_operator.extender.binder import Binder, BindRefusedError
from nrt_operator.extender.cache import Cache
from nrt_operator.extender.metrics import ExtenderMetrics
from nrt_operator.extender.protocol import BindRequest, NodesRequest, PreemptRequest, filter_reply, parse_request
from nrt_operator.extender.records import PodRecord, pod_record
from nrt_operator.extender.requeue import Requeuer
from nrt_operator.extender.scoring import scores
from nrt_operator.model.schema import Json
from nrt_operator.service.clock import REAL_CLOCK, Clock
from nrt_operator.service.health import Health
from nrt_operator.service.reflector import Reflector
from nrt_operator.settings.extender import ExtenderSettings

log = logging.getLogger(__name__)

_VERBS = ("filter", "prioritize", "bind", "preempt")
_TICK = 0.5


class Extender:
    """Answers the scheduler from its copy of the cluster."""

    def __init__(self, settings: ExtenderSettings, cluster: Cluster, health: Health, clock: Clock = REAL_CLOCK) -> None:
        self._settings, self._cluster, self._health, self._clock = settings, cluster, health, clock
        self.cache = cache = Cache(settings.bind_timeout, clock, self._node_changed, self._pod_changed)
        self._answers = Answers(cache, allow_unknown=settings.when_unknown == "allow")
        self.metrics = ExtenderMetrics(lambda: self.requeuer.waits)
        self.requeuer: Requeuer = Requeuer(cluster, cache, self._answers, health, clock, self.metrics.requeues.inc)
        self._pods = Reflector(cluster, cache.pods, health=health)
        discover = partial(served_topologies, cluster)
        self.reflectors = self._pods, Reflector(cluster, cache.objects, health=health, discover=discover)
        self._binder = Binder(cluster, cache, self._answers, settings.bind_timeout, clock, lambda: self._pods.version)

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
        pod, nodes = self._served(asked.record()), asked.node_names or []
        answers = self._answers.for_pod(pod, nodes)
        if verb == "prioritize":
            points = scores([answer.leftover for answer in answers], pack=self._settings.scoring == "pack")
            return [{"Host": name, "Score": score} for name, score in zip(nodes, points, strict=True) if pod.shape]
        reply = filter_reply(nodes, answers)
        if nodes and not reply["NodeNames"]:
            self.requeuer.refused(pod, nodes)
        return reply

    def _preempt(self, asked: PreemptRequest) -> Json:
        pod = self._served(asked.record())
        kept = {
            name: victims.model_dump(by_alias=True)
            for name, victims in (asked.node_name_to_meta_victims or {}).items()
            if self._answers.after_preemption(name, pod, {victim.uid for victim in victims.pods or ()})
        }
        return {"NodeNameToMetaVictims": kept}

    async def _bind(self, asked: BindRequest, request: web.BaseRequest) -> str:
        """Returns why the pod is not bound, or nothing."""
        name, path = f"{asked.pod_namespace}/{asked.pod_name}", PODS.path(asked.pod_name, asked.pod_namespace)
        try:
            pod = self.cache.pods.items.get(name)
            if pod is None or pod.uid != asked.pod_uid:
                pod = pod_record(body) if (body := await self._cluster.get(path)) else None
            if pod is None or pod.uid != asked.pod_uid or pod.node:
                raise BindRefusedError("the pod has been deleted or bound meanwhile")
            await self._binder.bind(self._served(pod), asked.node, lambda: request.transport is not None)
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

    def _served(self, pod: PodRecord) -> PodRecord:
        """Another profile's pod is taken to pin nothing. Raises if the pod needs a verdict, and none can be given."""
        if self._settings.scheduler_name not in (None, pod.scheduler):
            return pod._replace(shape=None)
        for reflector in self.reflectors if pod.shape else ():
            if not reflector.live:
                raise NrtError(
                    f"the extender cannot judge the pod yet: {reflector.failure or 'it is reading the cluster'}"
                )
        return pod

    def _node_changed(self, name: str) -> None:
        self._answers.node_changed(name)
        self.requeuer.node_changed(name)

    def _pod_changed(self, old: PodRecord | None, new: PodRecord | None) -> None:
        if old and (new is None or new.node or new.terminating):
            self.requeuer.left(old.uid)
        if new and new.node and not (old and old.node):
            self._binder.pod_bound(new)

    async def run(self) -> NoReturn:
        """Does what is due to time alone."""
        while not all(reflector.live for reflector in self.reflectors):
            self._health.beat()
            await self._clock.sleep(_TICK)
        self._adopt_waiting_pods()
        while True:
            self._health.beat()
            await self._clock.sleep(_TICK)
            self.cache.look_again()
            self.requeuer.forget_strangers()
            await self._binder.confirm_assumed()

    def _adopt_waiting_pods(self) -> None:
        """After our restart the scheduler does not send the pods that it has set aside."""
        for pod in self.cache.pods.items.values():
            if pod.was_refused and self._settings.scheduler_name in (None, pod.scheduler):
                self.requeuer.refused(pod, None)
        for name in self.cache.objects.items:
            self.requeuer.node_changed(name)


def _reply(data: object, status: int = 200) -> web.Response:
    return web.Response(body=to_json(data), status=status, content_type="application/json")
