"""The marks by which we steer the Cluster Autoscaler and Karpenter, and the patches that set and remove them."""

from collections.abc import Mapping

from nrt_operator.model.schema import Json

PLACEHOLDER_LABEL = "nrt-operator.io/placeholder"
"""On a placeholder pod. Its value stands for the kind of node that the pod asks for."""
PLACEHOLDER_SCHEDULER = "nrt-operator-placeholder"
"""No such scheduler runs."""
PRESENT_LABEL = "nrt-operator.io/present"
"""On a Node that no placeholder may count as the new one."""
GUARD_ANNOTATION = "nrt-operator.io/guard"
"""On a guarded Node. It lists those of the `SCALE_DOWN_ANNOTATIONS` that are ours."""
SCALE_DOWN_ANNOTATIONS = ("cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt")


def guard_patch(annotations: Mapping[str, str]) -> Json:
    """The annotations that guard a Node. One that someone else has set is left as it is."""
    added = [key for key in SCALE_DOWN_ANNOTATIONS if key not in annotations]
    if not added and GUARD_ANNOTATION in annotations:
        return {}
    ours = [key for key in SCALE_DOWN_ANNOTATIONS if key in added or key in _ours(annotations)]
    return dict.fromkeys(added, "true") | {GUARD_ANNOTATION: ",".join(ours)}


def can_be_guarded(annotations: Mapping[str, str]) -> bool:
    """Not if someone else has set one of the annotations to another value than true."""
    return all(annotations.get(key, "true") == "true" for key in SCALE_DOWN_ANNOTATIONS)


def lift_patch(annotations: Mapping[str, str]) -> Json:
    """The annotations that end our guard."""
    ours = [key for key in _ours(annotations) if annotations.get(key) == "true"]
    return dict.fromkeys([*ours, GUARD_ANNOTATION]) if GUARD_ANNOTATION in annotations else {}


def unmarking_patch(labels: Mapping[str, str], annotations: Mapping[str, str]) -> Json:
    """The parts of a Node's metadata that remove all of our marks."""
    return {"labels": {PRESENT_LABEL: None} if PRESENT_LABEL in labels else {}, "annotations": lift_patch(annotations)}


def _ours(annotations: Mapping[str, str]) -> list[str]:
    return [key for key in annotations.get(GUARD_ANNOTATION, "").split(",") if key in SCALE_DOWN_ANNOTATIONS]
