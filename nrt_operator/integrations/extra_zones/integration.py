"""`--socket-zones` and `--cache-zones` in the agent."""

from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.ledger import Ledger
from nrt_operator.errors import NrtError
from nrt_operator.integrations.base import Host, Integration
from nrt_operator.integrations.extra_zones.layout import layout, with_layout
from nrt_operator.model.machine import Machine
from nrt_operator.model.schema import Json
from nrt_operator.nrt.topology import Topology, Zone


class ExtraZones(Integration):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        if host.settings.koordinator:
            raise NrtError("Koordinator divides by the number of zones; drop --socket-zones and --cache-zones")
        self._machine: Machine | None = None
        self._zones: dict[str, Zone] = {}

    def extend(self, inputs: Inputs, ledger: Ledger, live: Json | None, draft: Topology) -> Topology:
        if inputs.machine != self._machine:
            settings = self.host.settings
            self._zones = layout(inputs.machine, sockets=settings.socket_zones, caches=settings.cache_zones)
            self._machine = inputs.machine
        return with_layout(draft, self._zones)
