"""The answers of `fit`, as tables or as data."""

from collections.abc import Iterator, Sequence

from nrt_operator.admission.verdict import zones_in
from nrt_operator.cli.fit.answer import Answer, Row
from nrt_operator.cli.output import Colour, note, painter, print_data, screen_width, table_lines, wrapped
from nrt_operator.diagnosis.findings import counted
from nrt_operator.model.schema import Json
from nrt_operator.simulation.scale_up import ScaleUp

_NOT_JUDGED = (
    "Not judged: nodeName, node selectors, affinity, taints, spread, volumes, ports, preemption and LimitRanges."
)
_DRA = (
    "The kubelet does not align DRA devices with CPUs or memory: the scheduler picks them, from any zone. "
    "The verdicts and counts leave the pod's claims out."
)


def print_answers(answers: Sequence[Answer], style: str) -> None:
    limits = dict.fromkeys(limit for answer in answers for limit in _limits(answer))
    if style in ("json", "yaml"):
        print_data([entry for answer in answers for entry in _entries(answer, len(answers) > 1)], style)
        for limit in (*filter(None, (answer.history for answer in answers)), *limits, _NOT_JUDGED):
            note(limit)
        return
    blocks = ["\n".join(_lines(answer, style == "wide")) for answer in answers]
    print("\n\n".join(blocks), *_prose(*limits, _NOT_JUDGED), sep="\n")


def _limits(answer: Answer) -> Iterator[str]:
    info = answer.workload.pod
    if info.pod.claims:
        yield _DRA
    if info.body["spec"].get("runtimeClassName") and not info.pod.overhead:
        yield "Any overhead of its RuntimeClass is not counted."


def _entries(answer: Answer, named: bool) -> Iterator[Json]:
    head = {"workload": str(answer.workload)} if named else {}
    for row in answer.rows:
        yield head | _entry(row, answer)
    for plan, row in answer.plans or ():
        yield head | _entry(row, answer) | {"like": plan.kind.example.name, "newNodes": plan.new_nodes}


def _entry(row: Row, answer: Answer) -> Json:
    entry = {"node": row.node.name, "admitted": row.share.first.admitted, "zones": row.zones, "reason": row.reason}
    if answer.replicas is not None:
        entry["replicas"] = row.share.count
        entry["placements"] = [{"zones": list(zones), "replicas": n} for zones, n in row.share.by_zones.items()]
    return entry


def _prose(*paragraphs: str) -> list[str]:
    return [line for text in paragraphs for line in wrapped("", text, screen_width())]


def _lines(answer: Answer, wide: bool) -> Iterator[str]:
    if answer.history:
        yield from (*_prose(f"{answer.workload}: {answer.history}"), "")
    if answer.rows:
        by_replicas = answer.replicas is not None
        header = ["NODE", "REPLICAS" if by_replicas else "ADMITTED", "ZONES", *(_WIDE_HEADER if wide else ()), "REASON"]
        cells = [
            [row.node.name, *_outcome(row, by_replicas), *(_details(row, answer) if wide else ()), row.reason]
            for row in answer.rows
        ]
        first, *lines = table_lines(header, cells)
        paint = painter()
        yield from (first, *(paint(line, _colour(row)) for line, row in zip(lines, answer.rows, strict=True)), "")
    yield from _prose(_summary(answer))
    if answer.plans:
        header = ["LIKE", "NODES NOW", "REPLICAS EACH", "NEW NODES", "REASON"]
        yield from ("", *table_lines(header, [_plan_cells(plan, row) for plan, row in answer.plans]), "")
        yield from _prose(_advice(answer.plans[0][0], answer.plans))
    elif answer.plans is not None and answer.fits:
        yield "No new node is needed."


_WIDE_HEADER = ("POLICY", "SCOPE", "KUBELET", "CONTAINERS")


def _colour(row: Row) -> Colour:
    return "green" if row.share.first.admitted else "red" if row.share.first.certain else "yellow"


def _outcome(row: Row, by_replicas: bool) -> tuple[str, str]:
    share, verdict = row.share, row.share.first
    if by_replicas:
        places = (f"{'+'.join(zones) or 'any'}={count}" for zones, count in sorted(share.by_zones.items()))
        return str(share.count), ",".join(places) or "-"
    if verdict.admitted:
        return "yes", ",".join(verdict.zones) or ("any" if verdict.outcome else "-")
    return "no" if verdict.certain else "unknown", "-"


def _details(row: Row, answer: Answer) -> tuple[str, ...]:
    topology, outcome = row.node.topology, row.share.first.outcome
    placed = zip(answer.workload.pod.demand.containers, outcome.placed, strict=True) if outcome else ()
    containers = [f"{each.name}={'+'.join(zones_in(mask, outcome.node)) or 'any'}" for each, mask in placed if outcome]
    code = (row.share.stop or row.share.first).code
    return topology.policy or "?", topology.scope or "?", code or "-", ",".join(containers) or "-"


def _summary(answer: Answer) -> str:
    subject = f"{answer.workload} ({answer.workload.pod.pod.qos_class})"
    unknown = sum(not (row.share.stop or row.share.first).certain for row in answer.rows)
    tail = f"; {counted(unknown, 'node')} cannot be judged." if unknown else "."
    if answer.replicas is None:
        admitting = sum(row.share.first.admitted for row in answer.rows)
        return f"{subject}: admitted on {admitting:,} of {counted(len(answer.rows), 'node')}{tail}"
    used = sum(row.share.count > 0 for row in answer.rows)
    room = f"room for {answer.placed:,} of {counted(answer.replicas, 'replica')}"
    return f"{subject}: {room}, on {counted(used, 'node')}{tail}"


def _plan_cells(plan: ScaleUp, row: Row) -> list[str]:
    # A node that takes all the rest was not tried with more.
    each = f"{plan.share.count}{'' if plan.share.stop else ' or more'}"
    verdict = plan.share.first
    needed = plan.new_nodes or ("none would help" if verdict.certain else "unknown")
    return [plan.kind.example.name, str(plan.kind.nodes), each, str(needed), row.reason]


def _advice(best: ScaleUp, plans: Sequence[tuple[ScaleUp, Row]]) -> str:
    if best.new_nodes:
        return f"Add {counted(best.new_nodes, 'node')} like {best.kind.example.name}."
    if all(plan.share.first.certain for plan, _ in plans):
        return "No number of such nodes would help: a fresh one refuses the pod too."
    return "No kind of node is known to admit the pod, even when fresh."
