"""`--dra` in the agent."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from nrt_operator.accounting.dra.counting import Figures, count_devices, published_figures, skipped, with_devices
from nrt_operator.accounting.dra.locations import locate_slice
from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.ledger import Ledger
from nrt_operator.cluster.informer import Informer
from nrt_operator.cluster.kinds import field_equals
from nrt_operator.integrations.base import Host, Integration, NotReadyError
from nrt_operator.integrations.dra.claims import Claims
from nrt_operator.integrations.dra.pci import pci_zone
from nrt_operator.integrations.dra.reader import SLICES, require_dra
from nrt_operator.model.schema import Json
from nrt_operator.nrt.topology import Topology


class Dra(Integration):
    """Adds the node's DRA devices to the zones of its object."""

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        settings = host.settings
        self._slices = Informer(
            SLICES,
            lambda body: locate_slice(body, settings.dra_numa_attribute, partial(pci_zone, settings.sysfs_root)),
            lambda name, *_: host.wake(f"ResourceSlice {name}"),
            fields=field_equals("spec.nodeName", settings.node_name),
        )
        self._claims = Claims(host.cluster, lambda: host.wake("ResourceClaims"))
        self._counted: object = None
        self._figures: Figures = {}

    async def watches(self) -> Sequence[Informer[Any]]:
        await require_dra(self.host.cluster)
        return [self._slices]

    async def run(self) -> None:
        await self._claims.run()

    def extend(self, inputs: Inputs, ledger: Ledger, live: Json | None, draft: Topology) -> Topology:
        slices, numa_ids = list(self._slices.items.values()), {node.id for node in inputs.machine.nodes}
        claims = self._claims.of(inputs.pods if slices else ())
        if claims is None:
            raise NotReadyError
        if self._counted != (slices, claims, numa_ids):
            self._figures = count_devices(slices, claims, numa_ids)
            self._counted = slices, claims, numa_ids
            self.host.report([*skipped(slices, numa_ids), *self._claims.skipped])
        return with_devices(draft, self._figures, self.host.settings.excluded_resources)

    def hold(self, live: Json, draft: Topology) -> Topology:
        figures = published_figures(Topology.parse(live, "the live object"))
        return with_devices(draft, figures, self.host.settings.excluded_resources)
