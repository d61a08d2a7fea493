"""Removes what an uninstall leaves behind: our objects and Leases, and our marks on other publishers' objects."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.discovery import MissingCrdError, served_topologies
from nrt_operator.cluster.errors import ApiError
from nrt_operator.cluster.informer import key_of
from nrt_operator.cluster.kinds import LEASES, NODES, PODS, Kind, field_equals
from nrt_operator.model.autoscaling import PLACEHOLDER_LABEL, PLACEHOLDER_SCHEDULER, unmarking_patch
from nrt_operator.model.schema import Json
from nrt_operator.nrt import names
from nrt_operator.nrt.topology import is_ours

_SERVICE_ACCOUNTS = Kind("", "v1", "serviceaccounts")
_MARKS = {"labels": (names.PROBLEM_LABEL,), "annotations": (names.REASONS_ANNOTATION, names.WAKE_ANNOTATION)}


@dataclass(frozen=True)
class Step:
    what: str
    path: str
    preconditions: dict[str, str] = field(default_factory=dict)
    unmark: Json | None = None
    """A patch of the metadata. Without one the step is a deletion."""

    @property
    def outcome(self) -> str:
        return "unlabelled" if self.unmark else "deleted"


@dataclass(frozen=True)
class Cleanup:
    steps: list[Step]
    running: list[str]
    """The Leases that are still being renewed. They stay, with their objects."""


async def plan_cleanup(cluster: Cluster, *, force: bool) -> Cleanup:
    """Reads everything first, so that a list that fails part-way removes nothing."""
    leases = await cluster.items(LEASES.path(), labels=f"{names.LEASE_LABEL} in (agent,controller)")
    now = datetime.now(UTC)
    renewed = [lease for lease in leases if not force and is_running(lease, now)]
    gone = {account for account in set(map(_account, renewed)) if account and await _is_deleted(cluster, account)}
    running = sorted({lease["metadata"]["name"] for lease in renewed if _account(lease) not in gone})
    spared = set(running)
    steps: list[Step] = []
    try:
        kind = await served_topologies(cluster)
    except MissingCrdError:
        pass  # the objects went with it
    else:
        async for page in cluster.pages(kind.path()):  # whole, since a zone's attribute can make an object ours
            steps += filter(None, (_object_step(kind, body, spared) for body in page["items"]))
    for lease in leases:
        metadata = lease["metadata"]
        if metadata["name"] not in spared:
            path = LEASES.path(metadata["name"], metadata["namespace"])
            steps.append(Step(f"lease/{key_of(lease)}", path, {"uid": metadata["uid"]}))
    return Cleanup(steps, running)


async def autoscaling_steps(cluster: Cluster) -> list[Step]:
    """The placeholders, and our marks on Nodes."""
    steps, never_run = [], field_equals("spec.schedulerName", PLACEHOLDER_SCHEDULER)
    for body in await cluster.items(PODS.path(), labels=PLACEHOLDER_LABEL, fields=never_run, metadata_only=True):
        metadata = body["metadata"]
        steps.append(
            Step(f"pod/{key_of(body)}", PODS.path(metadata["name"], metadata["namespace"]), {"uid": metadata["uid"]})
        )
    for metadata in (body["metadata"] for body in await cluster.items(NODES.path(), metadata_only=True)):
        if any((patch := unmarking_patch(metadata.get("labels", {}), metadata.get("annotations", {}))).values()):
            steps.append(Step(f"node/{metadata['name']}", NODES.path(metadata["name"]), unmark=patch))
    return steps


def is_running(lease: Json, now: datetime) -> bool:
    """A holder that ends in good order releases its Lease; one that was killed is given two periods."""
    spec = lease.get("spec", {})
    if not (spec.get("holderIdentity") and spec.get("renewTime")):
        return False
    age = (now - datetime.fromisoformat(spec["renewTime"])).total_seconds()
    return bool(age < 2 * spec.get("leaseDurationSeconds", 0))


def _account(lease: Json) -> str | None:
    account: str | None = lease["metadata"].get("annotations", {}).get(names.ACCOUNT_ANNOTATION)
    return account


async def _is_deleted(cluster: Cluster, account: str) -> bool:
    """`helm uninstall` deletes the accounts first, so their pods can neither release their Leases nor write again."""
    namespace, _, name = account.partition("/")
    try:
        return await cluster.get(_SERVICE_ACCOUNTS.path(name, namespace)) is None
    except ApiError as error:
        if error.status != 403:
            raise
        return False


def _object_step(kind: Kind, body: Json, spared: set[str]) -> Step | None:
    metadata = body["metadata"]
    what, path = f"{names.KIND.lower()}/{metadata['name']}", kind.path(metadata["name"])
    if is_ours(body):
        # With the version, an object that another publisher has just taken over stays.
        preconditions = {key: metadata[key] for key in ("uid", "resourceVersion")}
        return None if metadata["name"] in spared else Step(what, path, preconditions)
    marked = any(key in metadata.get(part, ()) for part, keys in _MARKS.items() for key in keys)
    if not marked or names.CONTROLLER_LEASE in spared:
        return None
    return Step(what, path, unmark={part: dict.fromkeys(keys) for part, keys in _MARKS.items()})


async def stranded_pods(cluster: Cluster) -> list[str]:
    """The pods that were routed to a scheduler which is gone. A pod's schedulerName cannot be changed."""
    unbound = await cluster.items(PODS.path(), fields="spec.nodeName=", metadata_only=True)
    routed = [
        body for body in unbound if body["metadata"].get("annotations", {}).get(names.ROUTED_ANNOTATION) == "true"
    ]
    return sorted(map(key_of, routed))


async def carry_out(cluster: Cluster, step: Step) -> bool:
    """False if the object has changed since the plan was made."""
    try:
        if step.unmark:
            await cluster.patch(step.path, {"metadata": step.unmark})
        else:
            await cluster.delete(step.path, step.preconditions)
    except ApiError as error:
        if error.status not in (404, 409):
            raise
        return error.status == 404
    return True
