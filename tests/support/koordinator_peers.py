"""Stand-ins for koord-scheduler's reading and koord-manager's writing. They share no code with the product."""

import copy
import json

from sandbox import quantity

STATUS = "scheduling.koordinator.sh/resource-status"
RESERVATION = "node.koordinator.sh/reservation"
SYSTEM = "node.koordinator.sh/system-qos-resource"
QOS, PRIORITY = "koordinator.sh/qosClass", "koordinator.sh/priority-class"
BATCH_CPU, BATCH_MEMORY = "kubernetes.io/batch-cpu", "kubernetes.io/batch-memory"
MID_CPU, MID_MEMORY = "kubernetes.io/mid-cpu", "kubernetes.io/mid-memory"
MANAGER = "koordinator-manager"
FIGURES = ("capacity", "allocatable", "available")


def ids(text):
    spans = [[int(end) for end in span.split("-")] for span in text.split(",") if span]
    return {cpu for span in spans for cpu in range(span[0], span[-1] + 1)}


def reported(body):
    """Koordinator's annotations, by the last part of their keys."""
    annotations = body["metadata"].get("annotations", {})
    return {key.split("/")[1]: json.loads(text) for key, text in annotations.items() if "koordinator.sh/" in key}


def bound(cpuset="", **zones):
    """A pod's annotations, as from `bound("2-3", node0={"cpu": "2"})`."""
    grants = [{"node": int(zone.removeprefix("node")), "resources": amounts} for zone, amounts in zones.items()]
    return {STATUS: json.dumps({"cpuset": cpuset, "numaNodeResources": grants})}


def schedulable_cpus(body, pods=()):
    """By zone, what the scheduler's NUMA plugin would still hand out, given the annotations of the node's pods."""
    report = reported(body)
    system = report["system-qos-resource"] or {}
    gone = ids(report["cpu-manager-policy"].get("reservedCPUs", ""))
    gone |= ids(report["reservation"].get("reservedCPUs", ""))
    gone |= ids(system.get("cpuset", "")) if system.get("cpusetExclusive", True) else set()
    for entry in report["pod-cpu-allocs"] or ():
        gone |= ids(entry["cpuset"]) if entry["managedByKubelet"] and entry["uid"] else set()
    left = {
        int(zone["name"].removeprefix("node-")): quantity(entry["allocatable"])
        for zone in body["zones"]
        for entry in zone["resources"]
        if entry["name"] == "cpu"
    }
    for cpu in report["cpu-topology"]["detail"]:
        left[cpu["node"]] -= cpu["id"] in gone
    for annotations in pods:
        for grant in json.loads(annotations[STATUS])["numaNodeResources"]:
            left[grant["node"]] -= quantity(grant["resources"].get("cpu", 0))
    return list(left.values())


def with_batch(body, cpus, memory="8Gi"):
    """The object as the manager sends it back through v1alpha1. It corrects a figure that is over a tenth off."""
    body = copy.deepcopy(body)
    body.pop("attributes", None)
    for zone, millicores in zip(body["zones"], cpus, strict=True):
        for name, amount in ((BATCH_CPU, millicores), (BATCH_MEMORY, memory)):
            entry = next((entry for entry in zone["resources"] if entry["name"] == name), None)
            if entry is None:
                zone["resources"].append({"name": name, **dict.fromkeys(FIGURES, str(amount))})
                zone["resources"].sort(key=lambda entry: entry["name"])
            for figure in FIGURES if entry else ():
                if abs(quantity(amount) - quantity(entry[figure])) > quantity(entry[figure]) / 10:
                    entry[figure] = str(amount)
    return body
