"""The answers of `fit`, as tables or as data."""

from collections.abc import Iterable, Iterator, Sequence

from nrt_operator.admission.reasons import listed
from nrt_operator.admission.verdict import zones_in
from nrt_operator.cli.fit.steps import commands, explanation, preemption_sentence
from nrt_operator.cli.output import Colour, note, painter, print_data, screen_width, table_lines, wrapped
from nrt_operator.model.routing import DEFAULT_SCHEDULER
from nrt_operator.model.schema import Json
from nrt_operator.scheduling.fit import Answer, RoleAnswer, Row, history
from nrt_operator.scheduling.scale_up import ScaleUp
from nrt_operator.scheduling.workloads import KINDS, Role
from nrt_operator.text.printable import counted, quoted, some

_DRY_RUN = "`kubectl create --dry-run=server -o json -f POD.yaml | kubectl nrt fit -f -`"
_USUAL_SCHEDULERS = ("", DEFAULT_SCHEDULER, "numa-scheduler")
_DRA = (
    "The kubelet does not align DRA devices with CPUs or memory: the scheduler picks them, from any zone. "
    "The verdicts and counts leave the pod's claims out."
)


def print_answers(answers: Sequence[Answer], notes: Sequence[str], style: str) -> None:
    """With JSON or YAML on stdout, the sentences go to stderr."""
    footer = [*notes, *_limits(answers)]
    if style in ("json", "yaml"):
        print_data([entry for answer in answers for entry in _entries(answer, len(answers) > 1)], style)
        for sentence in (*(each for answer in answers for each in _sentences(answer)), *footer):
            note(sentence)
        return
    blocks = ["\n".join(lines) for answer in answers for lines in _blocks(answer, style == "wide")]
    print("\n\n".join(blocks), *_prose(*footer), sep="\n")


def _limits(answers: Sequence[Answer]) -> Iterator[str]:
    roles = [each.role for answer in answers for each in answer.roles]
    if any(role.pod.details.pod.claims for role in roles):
        yield _DRA
    if len(answers) > 1:
        yield "Each workload is judged alone, as if the others were not added."
    missing = (
        each.role.replicas - answer.running
        for answer in answers
        for each in answer.roles
        if each.wanted is None and not (answer.together or each.room)
    )
    if counts := {each for each in missing if each > 1}:
        count = counts.pop() if len(counts) == 1 else "N"
        yield f"The verdicts are for one pod. Add --replicas {count} to see whether {count} of them fit."
    uncounted = [role.name for role in roles if not (role.has_count or role.doubt)]
    if uncounted and any(each.wanted is None for answer in answers for each in answer.roles):
        yield f"No count was found for these roles, so each is taken to be one pod: {some(uncounted, 20)}."
    if unjudged := dict.fromkeys(name for role in roles for name in (*role.unjudged, *_other_scheduler(role))):
        yield f"Not judged: {listed(unjudged)}."
        if any("injected" in name for name in unjudged):
            yield f"To include what is injected into a pod, run {_DRY_RUN}."


def _other_scheduler(role: Role) -> Iterator[str]:
    pod = role.pod.details.pod
    if pod.scheduler_name not in _USUAL_SCHEDULERS and not pod.node_name:
        yield f"whether the scheduler {quoted(pod.scheduler_name)} runs"


def _sentences(answer: Answer) -> Iterator[str]:
    if answer.workload.live:
        yield history(answer.workload.live)
    yield from (sentence for each in answer.roles for sentence in _preemption(each))
    for room in (each.room for each in answer.roles if each.room):
        yield from (*explanation(room), *commands(room))
    yield from _conclusions(answer)


def _preemption(answer: RoleAnswer) -> Iterator[str]:
    if answer.preemption:
        yield preemption_sentence(answer.preemption, has_other_rules=bool(answer.role.unjudged))


def _entries(answer: Answer, named: bool) -> Iterator[Json]:
    for index, of_role in enumerate(answer.roles):
        head: Json = {"workload": str(answer.workload)} if named or of_role.role.name else {}
        if of_role.role.name:
            head |= {"role": of_role.role.name, "roleReplicas": of_role.role.replicas}
        for row in of_role.rows:
            entry = head | _entry(row, of_role)
            if answer.together:
                here = answer.together.by_role[index][row.node.name].count
                entry |= {"fitsTogether": answer.together.fits, "replicasTogether": here}
            if (room := of_role.room) and room.node == row.node.name:
                entry["move"] = [{"namespace": pod.namespace, "pod": pod.name, "to": to} for pod, to, _ in room.moves]
            if (preemption := of_role.preemption) and preemption.node == row.node.name:
                entry["preempt"] = [{"namespace": pod.namespace, "pod": pod.name} for pod in preemption.victims]
            yield entry
        for plan, row in of_role.scale_ups or ():
            yield head | _entry(row, of_role) | {"like": plan.kind.example.name, "newNodes": plan.new_nodes}


def _entry(row: Row, answer: RoleAnswer) -> Json:
    entry = {"node": row.node.name, "admitted": row.replicas.first.admitted, "zones": row.zones, "reason": row.reason}
    if answer.wanted is not None:
        entry["replicas"] = row.replicas.count
        entry["placements"] = [{"zones": list(zones), "replicas": n} for zones, n in row.replicas.by_zones.items()]
    return entry


def _prose(*paragraphs: str) -> list[str]:
    return [line for text in paragraphs for line in wrapped("", text, screen_width())]


def _blocks(answer: Answer, wide: bool) -> Iterator[Iterable[str]]:
    workload = answer.workload
    if workload.live:
        yield _prose(f"{workload}: {history(workload.live)}")
    for each in (each for each in answer.roles if each.role.has_template):
        yield _lines(f"{workload}{f', role {each.role.name}' if each.role.name else ''}", each, wide)
        if each.room:
            yield [*_prose(*explanation(each.room)), *(f"  {line}" for line in commands(each.room))]
    if conclusions := list(_conclusions(answer)):
        yield _prose(*conclusions)


def _conclusions(answer: Answer) -> Iterator[str]:
    workload = answer.workload
    for role in (role for role in workload.roles if role.doubt):
        yield f"{workload}{f', role {role.name}' if role.name else ''}: cannot tell: {role.doubt}."
    if any(role.doubt for role in workload.roles):
        dry_run = f"run {_DRY_RUN}, or " if workload.kind in KINDS else ""
        yield f"To judge {workload.real_pod}, {dry_run}create the object and run `kubectl nrt fit pod/NAME`."
    if nodes := answer.uncovered_nodes:
        yield f"{workload} needs a pod on each node that it selects, and is not admitted on {some(nodes, 20)}."
    if answer.running:
        yield f"{workload} already runs {counted(answer.running, 'pod')}. The answer is for more pods beside those."
        if workload.rollout and not workload.rollout.needs_spare_room(answer.running):
            yield "An update may end an old pod first. Whether a new pod then fits in its room is not judged."
    if answer.would_stall:
        yield (
            f"A rolling update of {workload} would stall, since its maxSurge needs room for one more pod. "
            "Set maxSurge: 0 and maxUnavailable: 1, or keep a zone free."
        )
    if together := answer.together:
        counts = zip(answer.workload.roles, together.placed, strict=True)
        parts = listed(f"{placed:,} of {role.replicas:,} {role.name}" for role, placed in counts)
        verdict = "its pods do not fit together" if together.certain else "no way was found to fit its pods together"
        yield f"{answer.workload}: {'all its pods fit together' if together.fits else verdict}, with room for {parts}."


def _lines(subject: str, answer: RoleAnswer, wide: bool) -> Iterator[str]:
    if answer.rows:
        by_replicas = answer.wanted is not None
        header = ["NODE", "REPLICAS" if by_replicas else "ADMITTED", "ZONES", *(_WIDE_HEADER if wide else ()), "REASON"]
        cells = [
            [row.node.name, *_outcome(row, by_replicas), *(_details(row, answer) if wide else ()), row.reason]
            for row in answer.rows
        ]
        first, *lines = table_lines(header, cells)
        paint = painter()
        yield from (first, *(paint(line, _colour(row)) for line, row in zip(lines, answer.rows, strict=True)), "")
    yield from _prose(_summary(subject, answer))
    yield from _prose(*_preemption(answer))
    if answer.scale_ups:
        header = ["LIKE", "NODES NOW", "REPLICAS EACH", "NEW NODES", "REASON"]
        yield from ("", *table_lines(header, [_plan_cells(plan, row) for plan, row in answer.scale_ups]), "")
        yield from _prose(_advice(answer.scale_ups[0][0], answer.scale_ups))
    elif answer.scale_ups is not None and answer.fits:
        yield "No new node is needed."


_WIDE_HEADER = ("POLICY", "SCOPE", "KUBELET", "CONTAINERS")


def _colour(row: Row) -> Colour:
    return "green" if row.replicas.first.admitted else "red" if row.replicas.first.certain else "yellow"


def _outcome(row: Row, by_replicas: bool) -> tuple[str, str]:
    replicas, verdict = row.replicas, row.replicas.first
    if by_replicas:
        places = (f"{'+'.join(zones) or 'any'}={count}" for zones, count in sorted(replicas.by_zones.items()))
        return str(replicas.count), ",".join(places) or "-"
    if verdict.admitted:
        return "yes", ",".join(verdict.zones) or ("any" if verdict.outcome else "-")
    return "no" if verdict.certain else "unknown", "-"


def _details(row: Row, answer: RoleAnswer) -> tuple[str, ...]:
    topology, outcome = row.node.topology, row.replicas.first.outcome
    pod = answer.role.pod.details.pod
    placed = zip((*pod.init_containers, *pod.containers), outcome.placed, strict=True) if outcome else ()
    containers = [f"{each.name}={'+'.join(zones_in(mask, outcome.node)) or 'any'}" for each, mask in placed if outcome]
    code = (row.replicas.stop or row.replicas.first).code
    return topology.policy or "?", topology.scope or "?", code or "-", ",".join(containers) or "-"


def _summary(subject: str, answer: RoleAnswer) -> str:
    subject = f"{subject} ({answer.role.pod.details.pod.qos_class})"
    unknown = sum(not (row.replicas.stop or row.replicas.first).certain for row in answer.rows)
    tail = f"; {counted(unknown, 'node')} cannot be judged." if unknown else "."
    if answer.wanted is None:
        admitting = sum(row.replicas.first.admitted for row in answer.rows)
        return f"{subject}: admitted on {admitting:,} of {counted(len(answer.rows), 'node')}{tail}"
    used = sum(row.replicas.count > 0 for row in answer.rows)
    room = f"room for {answer.placed:,} of {counted(answer.wanted, 'replica')}"
    return f"{subject}: {room}, on {counted(used, 'node')}{tail}"


def _plan_cells(plan: ScaleUp, row: Row) -> list[str]:
    # A node that takes all the rest was not tried with more.
    each = f"{plan.per_node.count}{'' if plan.per_node.stop else ' or more'}"
    verdict = plan.per_node.first
    needed = plan.new_nodes or ("none would help" if verdict.certain else "unknown")
    return [plan.kind.example.name, str(plan.kind.nodes), each, str(needed), row.reason]


def _advice(best: ScaleUp, plans: Sequence[tuple[ScaleUp, Row]]) -> str:
    if best.new_nodes:
        return f"Add {counted(best.new_nodes, 'node')} like {best.kind.example.name}."
    if all(plan.per_node.first.certain for plan, _ in plans):
        return "No number of such nodes would help: a fresh one refuses the pod too."
    return "No kind of node is known to admit the pod, even when fresh."
