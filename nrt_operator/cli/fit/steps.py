"""What would make room for a pod, in words and as commands."""

import json
import shlex
from collections.abc import Iterator
from urllib.parse import quote

from nrt_operator.admission.reasons import listed
from nrt_operator.scheduling.make_room import MAX_MOVES, RoomPlan
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.scheduling.victims import Preemption
from nrt_operator.text.printable import counted, printable


def explanation(plan: RoomPlan) -> Iterator[str]:
    """Sentences on what the search has found."""
    if plan.node:
        where = f" in {listed(plan.zones)}" if plan.zones else ""
        yield f"Moving {counted(len(plan.moves), 'pod')} off {plan.node} makes room for it{where}."
    elif plan.cut_short:
        yield "The search for pods to move stopped at its limit. Narrow it to fewer nodes with -l."
    elif blockade := plan.blockade:
        names = listed(str(pod.key) for pod in blockade.pods)
        yield " ".join(
            [f"No safe way was found. Moving {names} off {blockade.node} would make room.", *blockade.obstacles]
        )
    else:
        yield f"No way was found. No node above would admit the pod, even with up to {MAX_MOVES} of its pods gone."
    for move in plan.moves:
        unjudged = f" Not judged for it: {listed(move.unjudged)}." if move.unjudged else ""
        yield f"{move.pod.key} then fits on {move.to}.{unjudged}"
    if plan.unsearched:
        yield f"Left out: {counted(plan.unsearched, 'node')} whose object does not say what each pod holds."


def commands(plan: RoomPlan) -> Iterator[str]:
    """The steps in their order. The cordon keeps the new pods from returning to the node."""
    if not plan.node:
        return
    yield _kubectl("cordon", plan.node)
    for move in plan.moves:
        yield _eviction(move.pod)
        yield printable(f"# Wait until the pod that replaces it runs. It fits on {move.to}.")
    yield _kubectl("uncordon", plan.node)
    yield "# Create the new pod now, unless it is Pending already."


def preemption_sentence(plan: Preemption, *, has_other_rules: bool) -> str:
    if not plan.victims:
        return f"It will fit on {plan.node} once the pods that are terminating there have ended."
    breaks = ", though that breaks a PodDisruptionBudget" if plan.broken_budgets else ""
    sentence = f"Our scheduler would preempt {listed(str(each.key) for each in plan.victims)} on {plan.node}{breaks}."
    return f"{sentence} The rules that are not judged may lead it to other victims." if has_other_rules else sentence


def _eviction(pod: PodInfo) -> str:
    """Unlike `kubectl delete`, the Eviction API refuses if a budget no longer allows it."""
    body = json.dumps(
        {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}}, separators=(",", ":")
    )
    path = f"/api/v1/namespaces/{quote(pod.namespace, safe='')}/pods/{quote(pod.name, safe='')}/eviction"
    return printable(f"printf %s {shlex.quote(body)} | {shlex.join(['kubectl', 'create', '--raw', path, '-f', '-'])}")


def _kubectl(*words: str) -> str:
    """The last word is a name, which must not be taken for a flag."""
    *before, name = words
    return printable(shlex.join(["kubectl", *before, *(["--"] if name.startswith("-") else []), name]))
