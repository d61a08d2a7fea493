"""A plan of `fit --make-room`, in words and as commands."""

import shlex
from collections.abc import Iterator

from nrt_operator.admission.reasons import listed
from nrt_operator.scheduling.make_room import MAX_MOVES, RoomPlan
from nrt_operator.scheduling.node_selection import unjudged_fields
from nrt_operator.text.printable import counted, printable


def explanation(plan: RoomPlan) -> Iterator[str]:
    """Sentences on what the search has found."""
    if plan.node:
        where = f" in {listed(plan.zones)}" if plan.zones else ""
        yield f"Moving {counted(len(plan.moves), 'pod')} off {plan.node} makes room for it{where}."
    elif plan.cut_short:
        yield "The search for pods to move stopped at its limit. Narrow it to fewer nodes with -l."
    else:
        yield (
            f"No way was found to make room by moving up to {MAX_MOVES} pods among the nodes above. "
            "Moves help only on a node that is short of resources, not on one that the pod may not use. "
            "Static, DaemonSet, Job and unowned pods stay. So do pods that have a higher priority or DRA claims, "
            "that tolerate a cordon, or whose PodDisruptionBudget allows no disruption."
        )
    for move in plan.moves:
        unjudged = unjudged_fields(move.pod.details.body["spec"])
        yield f"{move.pod.key} then fits on {move.to}." + (
            f" Not judged for it: {listed(unjudged)}." if unjudged else ""
        )
    if plan.unsearched:
        yield f"Left out: {counted(plan.unsearched, 'node')} whose object does not say what each pod holds."


def commands(plan: RoomPlan) -> Iterator[str]:
    """The steps in their order. The cordon keeps the new pods from returning to the node."""
    if not plan.node:
        return
    yield _kubectl("cordon", plan.node)
    for move in plan.moves:
        yield _kubectl("delete", "pod", f"--namespace={move.pod.key.namespace}", move.pod.key.name)
        yield printable(f"# Wait until the pod that replaces it runs. It fits on {move.to}.")
    yield _kubectl("uncordon", plan.node)
    yield "# Create the new pod now, unless it is Pending already."


def _kubectl(*words: str) -> str:
    """The last word is a name, which must not be taken for a flag."""
    *before, name = words
    return printable(shlex.join(["kubectl", *before, *(["--"] if name.startswith("-") else []), name]))
