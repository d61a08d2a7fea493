"""Whether the agents, the controller and the schedulers that pods wait for are running."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta

from nrt_operator.diagnosis.findings import Finding
from nrt_operator.diagnosis.objects import lease_silence
from nrt_operator.diagnosis.pods import PodFacts
from nrt_operator.model.schema import Json
from nrt_operator.nrt import names
from nrt_operator.text.printable import counted

_SCHEDULER_PATIENCE = timedelta(seconds=3)
_NO_VICTIMS = "pods of lower priority could be preempted, but their end is not known to free a zone"


def check_agents(
    nodes: Collection[str], behind: Collection[str], leases: Mapping[str, Json], pods: PodFacts, now: datetime
) -> list[Finding]:
    """`nodes` have an object of ours that is not stale yet. The objects in `behind` do not follow their pods."""
    down = dict.fromkeys(behind, "its object does not follow the node's pods")
    down |= {name: why for name in nodes if name in leases and (why := lease_silence(leases[name], now, missed=1.5))}
    for key, (component, node, is_ready) in pods.components.items():
        if component == "agent" and node and not is_ready and node in nodes:
            down[node] = f"its pod {key} is not Ready"
    if not down:
        return []
    message = f"the agent is down or stuck on {counted(len(down), 'node')}, so the figures there are getting old"
    return [Finding("agents", "error", message, "start the agent; if it runs, its log names the cause", down)]


def check_controller(leases: Sequence[Json], now: datetime) -> Finding:
    """`leases` are the controllers' own, of which each release has one."""
    effect = "so stale objects go unflagged and orphans stay"
    if not leases:
        return Finding(
            "controller", "note", f"no controller runs, {effect}", "install the chart with controller.enabled"
        )
    if all(lease_silence(lease, now, missed=1) for lease in leases):
        return Finding(
            "controller", "warning", f"the controller is down, {effect}", "start it; if it runs, see its log"
        )
    return Finding("controller", "ok", "a controller leads")


def check_refused_pods(pods: PodFacts, now: datetime) -> list[Finding]:
    """Pods that our scheduler leaves waiting, though some node's totals suffice or could be freed by preemption."""
    reasons = {
        str(key): message if any(words in message for words in names.EXTENDER_REFUSALS[:-1]) else _NO_VICTIMS
        for key, (message, created) in pods.refused.items()
        if now - created > _SCHEDULER_PATIENCE
    }
    message = f"our scheduler has no zone yet for {counted(len(reasons), 'pod')}"
    return [Finding("pending", "warning", message, "`kubectl nrt fit pod/NAME` says why", reasons)] if reasons else []


def check_nominated_pods(pods: PodFacts, scheduler: str | None) -> list[Finding]:
    """Our scheduler's preemptors that `check_refused_pods` misses, since the node's totals still keep them out."""
    nodes = {
        str(key): node for key, (name, node) in pods.nominated.items() if name == scheduler and key not in pods.refused
    }
    message = f"our scheduler keeps a nominated node for {counted(len(nodes), 'waiting pod')}"
    fix = "if that lasts, look for pods that are slow to terminate there"
    return [Finding("pending", "note", message, fix, nodes)] if nodes else []


def check_waiting_pods(pods: PodFacts, now: datetime) -> list[Finding]:
    """A scheduler that has looked at a later pod is only busy."""
    by_scheduler: dict[str, dict[str, str]] = {}
    for key, (scheduler, created) in pods.waiting.items():
        if now - created > _SCHEDULER_PATIENCE and pods.last_handled.get(scheduler, created) <= created:
            by_scheduler.setdefault(scheduler, {})[str(key)] = ""
    found = [
        Finding(
            "pending",
            "error",
            f"the scheduler {scheduler} does not seem to run: it has not looked at {counted(len(waiting), 'pod')}",
            "correct the pods' schedulerName, or start that scheduler; the chart's needs scheduler.enabled=true",
            waiting,
        )
        for scheduler, waiting in sorted(by_scheduler.items())
    ]
    ours = {str(key): each.is_ready for key, each in pods.components.items() if each.name == "scheduler"}
    if ours and not any(ours.values()):
        fix = "see the logs of its two containers"
        found.append(
            Finding("pending", "error", "the chart's scheduler is down", fix, dict.fromkeys(ours, "not Ready"))
        )
    return found
