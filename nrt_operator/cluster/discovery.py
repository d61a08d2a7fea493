"""Which version of the CRD a cluster serves."""

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.kinds import Kind, topologies
from nrt_operator.errors import NrtError
from nrt_operator.nrt import names


class MissingCrdError(NrtError):
    """The cluster does not serve NodeResourceTopology objects, or not in the wanted version."""


async def is_served(cluster: Cluster, kind: Kind) -> bool:
    """Whether the API server's discovery lists the kind."""
    served = await cluster.get(kind.root) or {}
    return any(resource["name"] == kind.plural for resource in served.get("resources") or ())


async def served_topologies(cluster: Cluster, wanted: str = "auto") -> Kind:
    """The wanted version of NodeResourceTopology, or for `auto` the newest that is served."""
    for version in names.VERSIONS if wanted == "auto" else (wanted,):
        if await is_served(cluster, topologies(version)):
            return topologies(version)
    state = "is not installed" if wanted == "auto" else f"is not installed or does not serve {wanted}"
    raise MissingCrdError(
        f"the CRD {names.PLURAL}.{names.GROUP} {state}", "install it with the chart or `kubectl apply -f crds/`"
    )
