"""Checks of the chart's scheduler: its leader, its version, and whether it steers the node autoscaler."""

from collections.abc import Iterator

from nrt_operator.diagnosis.cluster_facts import ClusterFacts
from nrt_operator.diagnosis.findings import Finding
from nrt_operator.diagnosis.objects import lease_silence
from nrt_operator.model.autoscaling import GUARD_ANNOTATION, SCALE_DOWN_ANNOTATIONS, can_be_guarded
from nrt_operator.model.pod import PodName
from nrt_operator.model.schema import Json
from nrt_operator.settings.extender import ExtenderSettings


def check_leader(facts: ClusterFacts) -> Iterator[Finding]:
    replicas, components = facts.pods.replicas, facts.pods.components
    for (namespace, name), lease in sorted(facts.scheduler_leases.items()):
        pods = [key for key, each in replicas.items() if each.lease == (namespace, name)]
        if not any(components[key].is_ready for key in pods):
            continue  # `check_waiting_pods` says that the scheduler is down
        if lease is None or lease_silence(lease, facts.read_at, missed=1):
            message = f"no kube-scheduler renews the Lease {namespace}/{name}, so {name} places no pods"
            fix = "see the log of the container kube-scheduler in these pods"
            yield Finding("leader", "error", message, fix, dict.fromkeys(map(str, pods), ""))
        elif (leader := _holder(namespace, lease)) in pods and not replicas[leader].is_extender_ready:
            message = f"the leader of {name} has an extender that is not ready, so it places no pods"
            fix = "see the log of its container extender; deleting the pod lets a standby take over"
            yield Finding("leader", "error", message, fix, {str(leader): ""})
        elif leader in pods:
            yield Finding("leader", "ok", f"{leader} leads {name}, and its extender is ready")


def check_version(facts: ClusterFacts) -> Iterator[Finding]:
    # Saved files lack the API server's version, but no kubelet may be newer than it.
    cluster = facts.server_minor or max((node.kubelet_minor or 0 for node in facts.nodes.values()), default=0)
    replicas = facts.pods.replicas.items()
    if behind := {str(key): f"1.{each.minor}" for key, each in replicas if each.minor and each.minor < cluster}:
        message = f"the chart's kube-scheduler is behind the cluster's 1.{cluster}, so it ignores newer fields of pods"
        fix = "run `helm upgrade`; if you set scheduler.image.tag or its digest, or pass --kube-version, raise that"
        yield Finding("versions", "warning", message, fix, behind)


def check_autoscaler(facts: ClusterFacts) -> Iterator[Finding]:
    """Karpenter also shows in the labels of its nodes, where a cloud runs it out of sight."""
    found = {str(key): name for key, name in facts.pods.autoscalers.items()}
    found = found or {name: "karpenter" for name, node in facts.nodes.items() if "karpenter.sh/nodepool" in node.labels}
    if found and (settings := extender_settings(facts)) and not settings.autoscaler:
        message = "a node autoscaler runs, which adds no node for alignment and may remove one that pinned pods need"
        yield Finding("autoscaler", "warning", message, "set the chart value scheduler.autoscaler.enabled=true", found)
    marked = {name: node.annotations for name, node in facts.nodes.items() if GUARD_ANNOTATION in node.annotations}
    if exposed := {name: "" for name, annotations in marked.items() if not can_be_guarded(annotations)}:
        message = "someone else's annotation lets the autoscaler remove a node that pinned pods need"
        mend = f"remove {' or '.join(SCALE_DOWN_ANNOTATIONS)} from the Node, where its value is not true"
        yield Finding("autoscaler", "warning", message, mend, exposed)


def extender_settings(facts: ClusterFacts) -> ExtenderSettings | None:
    """Those of the leader, since replicas differ during a rollout. None if the chart's scheduler was not found."""
    replicas = facts.pods.replicas
    leaders = [_holder(namespace, lease) for (namespace, _), lease in facts.scheduler_leases.items() if lease]
    return next((replicas[key].settings for key in (*leaders, *replicas) if key in replicas), None)


def _holder(namespace: str, lease: Json) -> PodName:
    """kube-scheduler's identity is its pod's name and a UUID."""
    spec = lease.get("spec")
    return PodName(namespace, str(spec.get("holderIdentity") if isinstance(spec, dict) else "").partition("_")[0])
