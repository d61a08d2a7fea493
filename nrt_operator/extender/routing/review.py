"""Answers the API server's AdmissionReview of a new pod. It allows every pod."""

import base64
from collections.abc import Callable
from contextlib import suppress

from aiohttp import web
from prometheus_client import Counter
from pydantic import AliasPath, BaseModel, Field, ValidationError
from pydantic_core import to_json

from nrt_operator.errors import InputError
from nrt_operator.model.pod import Pod
from nrt_operator.model.routing import exemption
from nrt_operator.model.schema import Json
from nrt_operator.nrt import names
from nrt_operator.scheduling.shape import shape_of
from nrt_operator.text.documents import without_nulls

MAX_REVIEW_BYTES = 4 * 2**20
"""The API server takes no pod of more than 3 MiB."""


class _Review(BaseModel):
    uid: str = Field(validation_alias=AliasPath("request", "uid"))
    pod: Json = Field(validation_alias=AliasPath("request", "object"))
    dry_run: bool | None = Field(None, validation_alias=AliasPath("request", "dryRun"))


def is_for_our_scheduler(body: Json) -> bool:
    """Whether the pod would pin something, or is in a group. One that cannot be read is left alone."""
    with suppress(InputError):
        pod = Pod.parse(body := without_nulls(body), "")
        if not (pod.node_name or exemption(pod)):
            return bool(pod.labels.get(names.GROUP_LABEL)) or shape_of(body.get("spec", {})).pinning is not None
    return False


class Reviews:
    """`can_place` says whether our scheduler places pods at present."""

    def __init__(self, scheduler: str, can_place: Callable[[], bool], results: Counter) -> None:
        self._scheduler, self._can_place, self._results = scheduler, can_place, results

    async def handle(self, request: web.BaseRequest, body: bytes) -> web.Response:
        if (request.method, request.path) != ("POST", "/route"):
            return web.Response(status=404, text="this port takes a POST to /route\n")
        try:
            review = _Review.model_validate_json(body)
        except ValidationError:
            return web.Response(status=400, text="the body is not an AdmissionReview of a pod\n")
        response: Json = {"uid": review.uid, "allowed": True}
        if is_for_our_scheduler(review.pod):
            patch = self._patch(review.pod, is_routed := self._can_place())
            response |= {"patchType": "JSONPatch", "patch": base64.b64encode(to_json(patch)).decode()}
            self._results.labels("routed" if is_routed else "no_leader").inc(not review.dry_run)
        reply = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        return web.Response(body=to_json(reply), content_type="application/json")

    def _patch(self, pod: Json, is_routed: bool) -> list[Json]:
        mark = "true" if is_routed else "false"
        if (pod.get("metadata") or {}).get("annotations"):
            added: list[tuple[str, object]] = [
                (f"/metadata/annotations/{names.ROUTED_ANNOTATION.replace('/', '~1')}", mark)
            ]
        else:
            added = [("/metadata/annotations", {names.ROUTED_ANNOTATION: mark})]
        added += [("/spec/schedulerName", self._scheduler)] if is_routed else []
        return [{"op": "add", "path": path, "value": value} for path, value in added]
