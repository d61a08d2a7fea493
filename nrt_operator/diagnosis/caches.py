"""Checks for the upstream scheduler's cache, which takes an object in only at its start or on a fingerprint match."""

from collections.abc import Iterable, Mapping, Sequence

from nrt_operator.accounting.attributes import NO_SUCH_POD
from nrt_operator.diagnosis.findings import Finding
from nrt_operator.diagnosis.pods import BoundPod, parse_time
from nrt_operator.diagnosis.schedulers import Cache, CachingScheduler
from nrt_operator.model.schema import Json
from nrt_operator.nrt import names
from nrt_operator.nrt.fingerprint import fingerprint
from nrt_operator.nrt.topology import Topology
from nrt_operator.text.printable import counted

BEHIND = "it is not that of the node's present pods"
_FINISHED = ("Succeeded", "Failed")


def check_cache_age(bodies: Mapping[str, Json], schedulers: Sequence[CachingScheduler]) -> list[Finding]:
    created = {name: parse_time(body["metadata"].get("creationTimestamp")) for name, body in bodies.items()}
    found = []
    for pod, _ in schedulers:
        started = parse_time(pod.started_at)
        if unseen := {name: "" for name, at in created.items() if at and started and at > started}:
            message = (
                f"{counted(len(unseen), 'object')} newer than the scheduler {pod.key}, "
                "whose cache never takes in a new one, so it passes those nodes unchecked"
            )
            fix = f"restart it with `kubectl -n {pod.key.namespace} delete pod {pod.key.name}`"
            found.append(Finding("scheduler", "error", message, fix, unseen))
    fine = "every object is older than the upstream plugin's cache"
    fine = fine if schedulers else "no scheduler runs the upstream plugin with a cache that could miss objects"
    return found or [Finding("scheduler", "ok", fine)]


def fingerprint_mismatch(topology: Topology, pods: Sequence[BoundPod], cache: Cache) -> str | None:
    """Why this cache would not take the object in, if it would not."""
    published = topology.fingerprint
    if published is None:
        return "it has no fingerprint" if cache.cache_resync_period_seconds else None
    says_exclusive = topology.attributes.get(names.FINGERPRINT_METHOD) == "with-exclusive-resources"
    only_exclusive = {"Autodetect": says_exclusive, "OnlyExclusiveResources": True}.get(cache.resync_method, False)
    # A fingerprint in the annotation is always taken over all pods.
    only_exclusive &= names.FINGERPRINT in topology.attributes
    wanted = [pod for pod in pods if pod.is_exclusive or not only_exclusive]

    def matches(among: Iterable[BoundPod], *left_out: str) -> bool:
        return fingerprint(pod.key for pod in among if pod.phase not in left_out) == published

    uncounted = ("Pending",) if cache.informer_mode == "Dedicated" else ("Pending", "Unknown", *_FINISHED)
    if matches(wanted, *uncounted):
        return None
    if matches([*wanted, BoundPod(NO_SUCH_POD, "Running", True)], *uncounted):
        return "the agent holds the match off, since a bound pod still awaits the kubelet's admission"
    if matches(wanted, "Pending", *_FINISHED) or matches(wanted, *_FINISHED):
        finished = [pod for pod in wanted if pod.phase in _FINISHED and cache.informer_mode == "Dedicated"]
        if finished:
            return f"it leaves out finished pods such as {finished[0].key}, which the scheduler counts"
        return "it counts Pending pods, which the scheduler does not"
    if matches(wanted, "Pending") or matches(wanted):
        return f"it counts Pending or finished pods, which a scheduler with informerMode {cache.informer_mode} does not"
    if only_exclusive != says_exclusive:
        return f"the scheduler's resyncMethod {cache.resync_method} counts other pods than the publisher's method"
    return BEHIND


def check_fingerprints(mismatches: Mapping[str, str], *, scheduler_found: bool) -> list[Finding]:
    if not mismatches:
        return [Finding("fingerprints", "ok", "each live one is what a caching scheduler computes")]
    message = (
        f"a caching scheduler {'will' if scheduler_found else 'would'} not match the fingerprint of "
        f"{counted(len(mismatches), 'object')}, so it keeps old figures and leaves pods Pending that fit"
    )
    fix = (
        "give our agent the scheduler's cache.informerMode as --informer-mode, and leave resyncMethod at Autodetect; "
        "with another publisher, turn its fingerprint on and delete finished pods"
    )
    if set(mismatches.values()) == {BEHIND}:
        fix = "check that the publisher on those nodes runs"
    return [Finding("fingerprints", "error" if scheduler_found else "warning", message, fix, mismatches)]
