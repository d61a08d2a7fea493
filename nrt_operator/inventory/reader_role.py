"""What the chart's reader role grants, so that a refusal can say whether to ask for it."""

from nrt_operator.cluster.kinds import Kind
from nrt_operator.nrt import names

READER_ROLE = {
    (names.GROUP, names.PLURAL): ("get", "list", "watch"),
    ("", "nodes"): ("get", "list", "watch"),
    ("resource.k8s.io", "resourceslices"): ("list",),
    ("resource.k8s.io", "deviceclasses"): ("list",),
}
"""The verbs, by API group and resource."""
GRANT_READER = "ask an admin for the chart's reader role, which the chart value reader.subjects grants"


def right_to_list(kind: Kind) -> str:
    """The fix for a user who may not list this kind."""
    if "list" in READER_ROLE.get((kind.group, kind.plural), ()):
        return GRANT_READER
    return f"ask an admin for `list` on {kind.plural} in all namespaces, which the chart's reader role leaves out"
