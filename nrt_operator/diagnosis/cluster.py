"""All the checks of a cluster, in the order in which `doctor` prints them."""

from collections.abc import Iterator
from dataclasses import replace

from nrt_operator.diagnosis import caches, chart_scheduler, limits, objects, programs
from nrt_operator.diagnosis.cluster_facts import ClusterFacts, MissingKind
from nrt_operator.diagnosis.findings import Finding, from_error
from nrt_operator.diagnosis.kai import check_kai
from nrt_operator.diagnosis.rejections import check_rejections
from nrt_operator.diagnosis.routing import check_routing
from nrt_operator.errors import NrtError
from nrt_operator.nrt import names
from nrt_operator.nrt.topology import is_ours
from nrt_operator.text.printable import counted

_NEEDED_FOR = {
    "nodes": "nodes without an object, and zones that offer too much",
    "pods": "schedulers, fingerprints, rejections and alignment",
    "leases": "silent agents and second publishers, unless the controller has flagged them",
    "events": "rejected pods that have been deleted",
}

FROM_OUTSIDE = Finding(
    "not-checked",
    "note",
    "the kubelets' settings, and which pods their restart would fail, can be checked only on each node",
    "run `kubectl exec AGENT-POD -- nrt-operator doctor`",
)


def check_cluster(facts: ClusterFacts) -> list[Finding]:
    of_crd = [check_crd(facts.crd)] if facts.crd else []
    return (
        of_crd
        if isinstance(facts.crd, NrtError)
        else of_crd + [_qualified(each, facts) for each in _check_contents(facts)]
    )


def _qualified(finding: Finding, facts: ClusterFacts) -> Finding:
    """An ok becomes a note if the check has not seen all that it needs."""
    if finding.level != "ok" or not (unseen := _unseen(finding.check, facts)):
        return finding
    fix = "let doctor read those too, or check them yourself"
    return replace(
        finding, level="note", message=f"{finding.message}, but {' and '.join(unseen)} were not seen", fix=fix
    )


def _unseen(check: str, facts: ClusterFacts) -> list[str]:
    ours = {name for name in facts.topologies if is_ours(facts.bodies[name])}
    of_objects = ("stale", "capacity", "publishers", "fingerprints")
    gaps = {
        "the contents of invalid objects": check in of_objects and facts.bodies.keys() - facts.topologies.keys(),
        "the Leases of some agents": check in ("stale", "publishers") and ours - facts.leases.keys(),
        "the heartbeats of other publishers": check == "stale" and facts.topologies.keys() - ours,
        "the pods": check == "publishers" and facts.lacks("pods"),
        "the Events of deleted pods": check == "rejections" and not facts.has_events,
        "the settings of some schedulers": check in ("scheduler", "fingerprints") and facts.hidden_schedulers,
        "the capacities of some Nodes": check == "capacity"
        and any(name not in facts.nodes or not facts.nodes[name].capacity for name in facts.topologies),
    }
    return [gap for gap, applies in gaps.items() if applies]


def check_crd(served: str | NrtError) -> Finding:
    if isinstance(served, NrtError):
        return from_error("crd", "error", served, "install the CRD")
    if served == names.VERSIONS[0]:
        return Finding("crd", "ok", f"{names.PLURAL} are served as {served}")
    message = f"the CRD serves only {served}, which today's schedulers do not read"
    return Finding("crd", "warning", message, "update it with the chart or `kubectl apply -f crds/`")


def _check_contents(facts: ClusterFacts) -> list[Finding]:
    now = facts.read_at
    ours = {name for name in facts.topologies if is_ours(facts.bodies[name])}
    stale = objects.check_staleness(facts.topologies, ours, facts.leases, now)
    found = [*objects.check_validity(facts.bodies), *stale]
    if not facts.lacks("nodes"):
        coverage = objects.check_coverage(facts.bodies, facts.nodes, chart_scheduler.extender_settings(facts))
        found = [*coverage, *found, *objects.check_capacity(facts.topologies, facts.nodes)]
    found += objects.check_publishers(facts.bodies, facts.topologies, facts.leases, facts.pods.publishers, now)
    # A stale object or a stopped agent explains an old fingerprint, so the fingerprint is not reported as well.
    followed = facts.topologies.keys() - {name for finding in stale for name in finding.subjects}
    mismatches = facts.mismatches(followed)
    behind = [name for name, cause in mismatches.items() if name in ours and cause == caches.BEHIND]
    agents = programs.check_agents(ours & followed, behind, facts.leases, facts.pods, now)
    found += agents
    if facts.controller_leases or (ours and facts.controller_leases is not None):
        found.append(programs.check_controller(facts.controller_leases, now))
    if not facts.lacks("pods"):
        found += [] if facts.schedulers is None else caches.check_cache_age(facts.bodies, facts.schedulers)
        rest = {name: cause for name, cause in mismatches.items() if not any(name in each.subjects for each in agents)}
        found += caches.check_fingerprints(rest, scheduler_found=bool(facts.schedulers))
        found += [*check_rejections(facts.pods.rejections, now), *programs.check_waiting_pods(facts.pods, now)]
        found += programs.check_refused_pods(facts.pods, now)
        settings = chart_scheduler.extender_settings(facts)
        found += programs.check_nominated_pods(facts.pods, settings.scheduler_name if settings else None)
        found += [*chart_scheduler.check_leader(facts), *chart_scheduler.check_version(facts), *check_routing(facts)]
        found += chart_scheduler.check_autoscaler(facts)
        found += objects.check_alignment(facts.pods.misaligned)
    decoded = {name: facts.decoded(name)[0] for name in facts.topologies}
    found += [*limits.check_stalls(decoded), *limits.check_known(decoded, facts.nodes)]
    return [*found, *check_kai(facts.topologies, facts.nodes, facts.shards), *_check_omissions(facts)]


def _check_omissions(facts: ClusterFacts) -> Iterator[Finding]:
    """Notes on what could not be checked."""
    for each in facts.omissions:
        if isinstance(each, MissingKind):
            message = f"without the {each.plural}, these are not checked: {_NEEDED_FOR[each.plural]} ({each.cause})"
            yield Finding("access", "note", message, each.fix)
        else:
            yield Finding("access", "note", f"{each.name} is left out, as {each.error}", "correct that field")
    if unplaced := {
        name: counted(count, "pod") for name, count in facts.pods.unplaced.items() if name in facts.topologies
    }:
        message = "these nodes' objects do not give the zones of some pods, whose alignment is not checked"
        yield Finding("alignment", "note", message, "run `pods --misaligned` on those nodes", unplaced)
    if unread := facts.pods.scheduler_lease_keys - facts.scheduler_leases.keys():
        message = "the Lease of the chart's scheduler could not be read, so its leader is not checked"
        fix = "grant `get` on it, or save it with the other objects"
        yield Finding("access", "note", message, fix, dict.fromkeys(map("/".join, unread), ""))
    if facts.hidden_schedulers:
        hidden = {
            str(pod.key): f"its ConfigMap {pod.config_map} cannot be read" if pod.config_map else ""
            for pod in facts.hidden_schedulers
        }
        message = "the configuration of these schedulers is not visible, so they are not checked"
        fix = "if one sets cacheResyncPeriodSeconds, restart it whenever nodes have joined"
        yield Finding("scheduler", "note", message, fix, hidden)
