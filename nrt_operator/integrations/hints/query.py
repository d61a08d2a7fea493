"""Asks the kubelet for containers' devices, and the API server for their pods' annotations."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nrt_operator.accounting.hints.rules import container_hints
from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.kinds import PODS, field_equals
from nrt_operator.errors import InputError, NrtError
from nrt_operator.kubelet.podresources import KubeletError, PodResourcesClient
from nrt_operator.model.kubelet import WHOLE_POD, Containers
from nrt_operator.model.pod import Pod, PodName
from nrt_operator.nrt.names import is_extended
from nrt_operator.settings.agent import AgentSettings
from nrt_operator.text.printable import quoted

_POLL = 0.05  # the kubelet allows 100 calls a second to all its clients together
_TIME_TO_ANSWER = 1.0
_API_TIMEOUT = 2.0


@dataclass(frozen=True)
class ContainerHints:
    namespace: str
    pod: str
    container: str
    hints: dict[str, tuple[int, ...]]
    """`podresourceapi:<resource>`, to the NUMA nodes of the container's devices of that resource."""


def parse_pod_name(text: str) -> PodName:
    namespace, _, name = text.partition("/")
    if not namespace or not name or "/" in name:
        raise InputError(f"{quoted(text)} does not name a pod; write NAMESPACE/POD, such as default/web-0")
    return PodName(namespace, name)


class Query:
    """One question. Given `annotations`, it asks no API server."""

    def __init__(self, settings: AgentSettings, wait: float, annotations: Mapping[str, str] | None = None) -> None:
        self._settings, self._wait, self._annotations = settings, wait, annotations
        self._kubelet = PodResourcesClient(settings.pod_resources_socket, settings.kubelet_files)
        self._pods: dict[PodName, Pod | None] = {}
        self.warnings: list[str] = []

    async def answer(self, name: PodName | None) -> list[ContainerHints]:
        if not self._settings.pod_resources:
            self.warnings.append("there are no hints, since the setting podResources is false")
            return []
        self._kubelet.identity()
        try:
            listed = await (self._wait_for(name) if name else self._list(time.monotonic() + self._wait))
        finally:
            await self._kubelet.close()
        await self._look_up([key for key in listed if any(held.devices for held in listed[key].values())])
        answers = []
        for key in sorted(listed):
            annotations = pod.annotations if (pod := self._pods.get(key)) else self._annotations or {}
            for container in sorted(listed[key].keys() - {WHOLE_POD}):
                hints, skipped = container_hints(key, container, listed[key][container].devices, annotations)
                answers.append(ContainerHints(key.namespace, key.name, container, hints))
                self.warnings += skipped
        self.warnings = list(dict.fromkeys(self.warnings))
        return answers

    async def _wait_for(self, name: PodName) -> Mapping[PodName, Containers]:
        """Uses `List`, since `Get` is off before Kubernetes 1.34."""
        deadline = time.monotonic() + self._wait
        held: Containers | None = None
        while True:
            try:
                async with asyncio.timeout(max(deadline - time.monotonic(), _TIME_TO_ANSWER)):
                    listed = await self._list(deadline)
            except TimeoutError:
                self.warnings.append(f"the kubelet did not answer in time, so hints of {name} may be missing")
                break
            earlier, held = held, listed.get(name)
            if held is not None and await self._is_complete(name, held, earlier):
                break
            if time.monotonic() >= deadline:
                if held is None:
                    self.warnings.append(
                        f"the kubelet lists no pod {name} after {self._wait:g}s; check its name, or wait longer"
                    )
                elif self._pods.get(name):
                    self.warnings.append(f"the kubelet is still admitting {name}, so hints may be missing")
                break
            await asyncio.sleep(min(_POLL, deadline - time.monotonic()))
        return {} if held is None else {name: held}

    async def _list(self, deadline: float) -> Mapping[PodName, Containers]:
        while True:
            try:
                return await self._kubelet.list_pods()
            except KubeletError as error:
                # Its rate limit is shared with other clients, and refills within moments.
                if error.code != "RESOURCE_EXHAUSTED" or time.monotonic() > deadline + _TIME_TO_ANSWER:
                    raise
            await asyncio.sleep(_POLL)

    async def _is_complete(self, name: PodName, held: Containers, earlier: Containers | None) -> bool:
        """The kubelet lists a pod before it gives it its devices."""
        await self._look_up([name])
        pod = self._pods.get(name)
        if pod is None:
            return held == earlier
        # A start time vouches only for a listing taken after the look-up, which follows the pod's first listing.
        return (pod.started_at is not None and earlier is not None) or all(
            resource in held[container.name].devices
            for container in (*pod.init_containers, *pod.containers)
            if container.name in held
            for resource, amount in container.resources.limits.items()
            if amount and is_extended(resource)
        )

    async def _look_up(self, names: Sequence[PodName]) -> None:
        missing = [name for name in names if name not in self._pods]
        if self._annotations is not None or not missing:
            return
        self._pods |= dict.fromkeys(missing)
        try:
            async with Cluster.connect(self._settings.kubeconfig, timeout=_API_TIMEOUT) as cluster:
                for name in missing:
                    # A list of one, since an agent's account may list pods but not get them.
                    path, fields = PODS.path(namespace=name.namespace), field_equals("metadata.name", name.name)
                    for body in await cluster.items(path, fields=fields):
                        self._pods[name] = Pod.parse(body, f"pod {name}")
        except NrtError as error:
            self.warnings.append(f"the pods' annotations are not applied: {error}")
