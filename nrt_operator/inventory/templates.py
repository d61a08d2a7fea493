"""All that a template needs of a live node, from the cluster or from saved objects."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from pydantic import AliasPath, Field, StrictStr

from nrt_operator.accounting.dra.counting import published_figures
from nrt_operator.accounting.dra.objects import Claim, ClaimName, Slice
from nrt_operator.accounting.dra.pods import claims_of
from nrt_operator.cluster.kinds import NODES, PODS, field_equals
from nrt_operator.errors import InputError
from nrt_operator.inventory.reporter import SILENT, Reporter
from nrt_operator.model.node import Node
from nrt_operator.model.pod import Owner, Pod
from nrt_operator.model.schema import Json, Value
from nrt_operator.nrt.topology import Topology
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.pod_info import detailed_pod_info, pod_info
from nrt_operator.scheduling.templates.sanitise import comes_with_every_node
from nrt_operator.text.documents import without_nulls

if TYPE_CHECKING:
    from nrt_operator.cluster.client import Cluster


class _Taint(Value):
    key: StrictStr


class _Saved(Value):
    """What is read, here and in renaming, of any object from a file."""

    name: str = Field(validation_alias=AliasPath("metadata", "name"))
    namespace: str = Field("default", validation_alias=AliasPath("metadata", "namespace"))
    owners: tuple[Owner, ...] = Field((), validation_alias=AliasPath("metadata", "ownerReferences"))
    spec: Json = {}
    status: Json = {}
    taints: tuple[_Taint, ...] = Field((), validation_alias=AliasPath("spec", "taints"))
    allocation: Json = Field({}, validation_alias=AliasPath("status", "allocation"))
    allocated: Json = Field({}, validation_alias=AliasPath("status", "allocation", "devices"))


class SavedCluster:
    """The objects of other kinds that a file holds beside the NodeResourceTopologies."""

    def __init__(self, by_kind: Mapping[str, Sequence[Json]]) -> None:
        self._on_node: dict[tuple[str, str], list[Json]] = {}
        self._claims: dict[ClaimName, Json] = {}
        for kind in ("Node", "Pod", "ResourceSlice", "ResourceClaim"):
            for body in by_kind.get(kind, ()):
                saved = _Saved.parse(body, f"a saved {kind}")
                if kind == "ResourceClaim":
                    self._claims[ClaimName(saved.namespace, saved.name)] = body
                else:
                    node = saved.name if kind == "Node" else str(saved.spec.get("nodeName"))
                    self._on_node.setdefault((kind, node), []).append(body)

    def node_info(self, topology: Topology, reporter: Reporter = SILENT) -> NodeInfo:
        nodes, pods, slices = (
            without_nulls(self._on_node.get((kind, topology.name), [])) for kind in ("Node", "Pod", "ResourceSlice")
        )
        return _node_info(topology, next(iter(nodes), None), _parsed(pods, reporter), slices, self._claims)


async def fetch_node_info(cluster: "Cluster", topology: Topology, reporter: Reporter = SILENT) -> NodeInfo:
    """Reads the claims of only those pods that a template keeps, since each takes a call."""
    from nrt_operator.integrations.dra.reader import CLAIMS, SLICES

    on_node = field_equals("spec.nodeName", topology.name)
    node = await cluster.get(NODES.path(topology.name))
    pods = _parsed(await cluster.items(PODS.path(), fields=on_node), reporter)
    wanted = {name for pod, _ in pods if comes_with_every_node(pod) for name in claims_of(pod)}
    claims = {name: body for name in wanted if (body := await cluster.get(CLAIMS.path(name.name, name.namespace)))}
    slices = await cluster.items(SLICES.path(), fields=on_node) if claims or published_figures(topology) else []
    typed = [{"apiVersion": SLICES.api_version, "kind": "ResourceSlice"} | body for body in slices]
    return _node_info(topology, node, pods, typed, claims)


def _parsed(bodies: Sequence[Json], reporter: Reporter) -> list[tuple[Pod, Json]]:
    pods = []
    for body in bodies:
        try:
            pod_info(body)
            pods.append((Pod.parse(body, f"Pod {body['metadata']['name']}"), body))
        except InputError as error:
            reporter.note(f"warning: the template leaves out {error}")
    return pods


def _node_info(
    topology: Topology,
    node: Json | None,
    pods: Sequence[tuple[Pod, Json]],
    slices: Sequence[Json],
    claims: Mapping[ClaimName, Json],
) -> NodeInfo:
    """Parses each body, so that a malformed one is named here and the renaming can trust them."""
    if node:
        Node.parse(node, f"Node {topology.name}")
    for body in slices:
        Slice.parse(body, f"ResourceSlice {body['metadata']['name']}")
    infos = []
    for pod, body in pods:
        named = sorted(claims_of(pod) & claims.keys())
        for name in named:
            Claim.parse(claims[name], f"ResourceClaim {name}")
        infos.append(detailed_pod_info(body, tuple(without_nulls(claims[name]) for name in named)))
    return replace(NodeInfo.of(topology, node, slices), pods=tuple(infos))
