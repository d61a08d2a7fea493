"""The answer of `drain`, as a table or as data."""

from collections.abc import Iterable, Iterator, Sequence

from nrt_operator.admission.reasons import listed
from nrt_operator.cli.output import note, print_data, print_table, screen_width, wrapped
from nrt_operator.model.schema import Json
from nrt_operator.scheduling.drain import DrainAnswer
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.text.printable import counted, some

_AT_RISK = "cannot tell: it waits if the pods come in another order, or the scheduler picks other nodes"
_MOST_NAMES = 20


def print_answer(answer: DrainAnswer, notes: Sequence[str], style: str) -> None:
    """With JSON or YAML on stdout, the sentences go to stderr."""
    entries, sentences = list(_entries(answer)), [*_sentences(answer), *notes]
    if style in ("json", "yaml"):
        print_data(entries, style)
        for sentence in sentences:
            note(sentence)
        return
    if entries:
        print_table(["POD", "NODE", "FITS", "TO", "ZONES", "REASON"], map(_cells, entries))
        print()
    print("\n".join(line for sentence in sentences for line in wrapped("", sentence, screen_width())))


def _entries(answer: DrainAnswer) -> Iterator[Json]:
    def head(pod: PodInfo) -> Json:
        return {"namespace": pod.namespace, "pod": pod.name, "node": answer.sources[pod.uid]}

    at_risk = {pod.uid for pod in answer.relocation.at_risk}
    for pod, node, verdict in answer.relocation.placements:
        is_certain = verdict.certain and pod.uid not in at_risk
        yield head(pod) | {
            "replaced": True,
            "fits": verdict.admitted if is_certain else None,
            "to": node,
            "zones": list(verdict.zones),
            "reason": _AT_RISK if pod.uid in at_risk else verdict.reason,
            "unjudged": list(answer.unjudged[pod.uid]),
        }
    for pod in answer.unowned:
        rest: Json = {"fits": None, "to": None, "zones": [], "reason": "nothing makes it again", "unjudged": []}
        yield head(pod) | {"replaced": False} | rest


def _cells(entry: Json) -> list[str]:
    fits = {True: "yes", False: "no", None: "unknown"}[entry["fits"]] if entry["replaced"] else "-"
    zones = ",".join(entry["zones"]) or ("any" if entry["to"] else "-")
    reason = "; ".join(
        filter(None, [entry["reason"], entry["unjudged"] and f"not judged: {listed(entry['unjudged'])}"])
    )
    return [f"{entry['namespace']}/{entry['pod']}", entry["node"], fits, entry["to"] or "-", zones, reason]


def _names(pods: Iterable[PodInfo]) -> str:
    return some([str(pod.key) for pod in pods], _MOST_NAMES)


def _sentences(answer: DrainAnswer) -> Iterator[str]:
    relocation = answer.relocation
    pods = [each.pod for each in relocation.placements]
    if waiting := [each.pod for each in relocation.waiting]:
        certain = all(each.verdict.certain for each in relocation.waiting)
        verb = "would" if certain else "might"
        yield f"Of {counted(len(pods), 'pod')}, these {verb} be left waiting: {_names(waiting)}."
    elif relocation.at_risk:
        yield (
            f"The pods fit as shown, but a drain could leave these waiting: {_names(relocation.at_risk)}. "
            "The table has an order of evictions that works, if each replacement goes to the node that is named."
        )
    else:
        yield f"All pods fit on the other nodes: {counted(len(pods), 'pod')} would move."
    if unjudged := [pod for pod in pods if answer.unjudged[pod.uid]]:
        yield f"Rules that are not judged could still keep these from a node: {_names(unjudged)}."
    if unaware := [each.pod for each in relocation.placements if each.verdict.zones and _is_unaware(each.pod)]:
        yield f"Unless they are routed, these go to the default scheduler, which cannot see zones: {_names(unaware)}."
    if answer.unowned:
        yield f"These have no owner, so a drain would end them for good: {_names(answer.unowned)}."
    if answer.held_by_budgets:
        yield f"A PodDisruptionBudget holds up the eviction of these now: {_names(answer.held_by_budgets)}."


def _is_unaware(pod: PodInfo) -> bool:
    return pod.scheduler == "default-scheduler"
