"""The one place where an integration plugs into the agent."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from prometheus_client import CollectorRegistry

from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.ledger import Ledger
from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.events import Event
from nrt_operator.cluster.informer import Informer
from nrt_operator.model.schema import Json
from nrt_operator.nrt.topology import Topology
from nrt_operator.settings.agent import AgentSettings


@dataclass(frozen=True)
class Host:
    """What the agent lends to an integration."""

    settings: AgentSettings
    cluster: Cluster
    registry: CollectorRegistry
    wake: Callable[[str], None]
    """Asks for a new draft, giving the cause."""
    post: Callable[[Event], None]
    report: Callable[[Collection[str]], None]
    """All that the integration has to skip at present. Each message is logged once, when it first appears."""


class NotReadyError(Exception):
    """From `extend`, while `run` is fetching something that it needs. `hold` then stands in for it."""


class Integration:
    """Whatever one of these methods raises is logged once, and the object is published without the integration."""

    def __init__(self, host: Host) -> None:
        self.host = host

    async def watches(self) -> Sequence[Informer[Any]]:
        """Asked again whenever they die. They run apart from the agent's own, and `extend` waits for their lists."""
        return ()

    async def run(self) -> None:
        """Other I/O, beside the agent's loop so that it delays no write."""

    def extend(self, inputs: Inputs, ledger: Ledger, live: Json | None, draft: Topology) -> Topology:
        """Called for every reading. It does no I/O."""
        return draft

    def hold(self, live: Json, draft: Topology) -> Topology:
        """Carries its part of the live object over, for a bounded time, while `extend` waits for what it needs."""
        return draft
