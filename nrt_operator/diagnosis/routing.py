"""The pinned pods that another scheduler has placed although the chart routes pods, and why."""

from collections.abc import Iterator

from nrt_operator.diagnosis.chart_scheduler import extender_settings
from nrt_operator.diagnosis.cluster_facts import ClusterFacts
from nrt_operator.diagnosis.findings import Finding
from nrt_operator.diagnosis.pods import PinnedPod
from nrt_operator.text.printable import counted

_NO_LEADER = "our scheduler could not place pods when it was made"
_UNEXPLAINED = "it was made with a nodeName, or the API server did not reach the webhook"
_NOT_READ = "the webhook or the namespaces could not be read, so the cause is not known"


def check_routing(facts: ClusterFacts) -> Iterator[Finding]:
    if not ((settings := extender_settings(facts)) and settings.routing_webhook):
        return
    causes = {
        str(key): _cause(pod, key.namespace, facts)
        for key, pod in facts.pods.pinned.items()
        if pod.scheduler != settings.scheduler_name and pod.node in facts.topologies
    }
    missed = {name: cause for name, cause in causes.items() if cause in (_NO_LEADER, _UNEXPLAINED)}
    if missed:
        message = f"{counted(len(missed), 'pinned pod')} should have been routed, and went to the default scheduler"
        fix = (
            f"check that the API server can reach port {settings.routing_port} of the scheduler's pods, and their logs"
        )
        yield Finding("routing", "warning", message, fix, missed)
    if exempt := {name: cause for name, cause in causes.items() if name not in missed}:
        message = f"another scheduler has placed {counted(len(exempt), 'pinned pod')}, and can take the room of ours"
        yield Finding("routing", "note", message, "to route them, remove the cause and make them again", exempt)
    if not causes:
        yield Finding(
            "routing", "ok", f"all pinned pods on nodes with an object have gone to {settings.scheduler_name}"
        )


def _cause(pod: PinnedPod, namespace: str, facts: ClusterFacts) -> str:
    if pod.exemption or pod.found_no_leader:
        return pod.exemption or _NO_LEADER
    if facts.webhook is None:
        return _NOT_READ
    if namespace in facts.webhook.exempt_namespaces:
        return "its namespace is left out"
    is_older = pod.created and facts.webhook.created and pod.created <= facts.webhook.created
    return "it is older than the webhook" if is_older else _UNEXPLAINED
