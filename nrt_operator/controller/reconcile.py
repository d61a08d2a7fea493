"""What is to be done about one name, from the present state of its object, its Node and its agent's Lease."""

import time
from collections import Counter

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.kinds import LEASES, NODES
from nrt_operator.controller.actions import Actions
from nrt_operator.controller.informers import ClusterInformers
from nrt_operator.controller.lease_tracker import LeaseTracker
from nrt_operator.controller.records import Flag, ObjectRecord
from nrt_operator.model.schema import Json
from nrt_operator.nrt import names
from nrt_operator.settings.controller import ControllerSettings
from nrt_operator.validation.faults import Fault, Rule, format_reasons
from nrt_operator.validation.writer_conflict import Turns, after_turn, writer_conflict_fault


def _renewal(lease: Json | None) -> str | None:
    return lease.get("spec", {}).get("renewTime") if lease else None


class Reconciler:
    """Applies the controller's rules to one name at a time."""

    def __init__(
        self,
        settings: ControllerSettings,
        namespace: str,
        cluster: Cluster,
        informers: ClusterInformers,
        actions: Actions,
    ) -> None:
        self._settings, self._namespace = settings, namespace
        self._cluster, self._actions = cluster, actions
        self._objects, self._nodes = informers.objects, informers.nodes
        self.leases = LeaseTracker(settings.stale_after, settings.delete_after)
        self.leases_elsewhere: list[str] = []
        """The nodes whose agents keep their Lease in another namespace, as of the last sweep."""
        self._orphaned_at: dict[str, float] = {}
        self._turns: dict[str, Turns] = {}
        self._silent = Fault(
            Rule.AGENT_SILENT, f"no renewal of its agent's Lease for {settings.stale_after:g}s or more"
        )

    def object_changed(self, name: str, old: ObjectRecord | None, new: ObjectRecord | None) -> None:
        if old is None or new is None or old.uid != new.uid:
            self._orphaned_at.pop(name, None)
            self._turns.pop(name, None)
            self._actions.forget(name)
        elif turns := after_turn(
            self._turns.get(name), old.writer, new.writer, time.monotonic(), self._settings.stale_after
        ):
            self._turns[name] = turns

    def node_changed(self, name: str) -> None:
        self._orphaned_at.pop(name, None)

    async def sweep(self) -> None:
        """Reads the agents' Leases. A list that fails part-way changes nothing."""
        started = time.monotonic()
        pages = self._cluster.pages(LEASES.path(namespace=self._namespace), labels=f"{names.LEASE_LABEL}=agent")
        renewals = {lease["metadata"]["name"]: _renewal(lease) async for page in pages for lease in page["items"]}
        ours = {name: each for name, each in self._objects.items.items() if each.ours and name in self._nodes.items}
        self.leases_elsewhere = [name for name, record in ours.items() if not self._has_lease_here(record)]
        self.leases.sweep({name: each for name, each in ours.items() if self._has_lease_here(each)}, renewals, started)

    def _has_lease_here(self, record: ObjectRecord) -> bool:
        """Whether the object's agent keeps its Lease in our namespace. It does unless the object names another."""
        return record.lease_namespace in (None, self._namespace)

    def states(self) -> Counter[str]:
        return Counter(self._flag(record).problem or "sound" for record in self._objects.items.values())

    async def reconcile(self, name: str) -> float | None:
        """Returns when to come back, if time alone will change the answer before the next sweep."""
        record = self._objects.items.get(name)
        if record is None or record.terminating:
            return None
        node, again = self._nodes.items.get(name), None
        if node is None:
            again = self._orphaned_at.setdefault(name, time.monotonic()) + self._settings.orphan_after
            if time.monotonic() >= again:
                await self._collect_orphan(record)
                return None
        elif record.ours and record.flag.problem == "stale" and not self._has_lease_here(record):
            return None  # the flag is that of a controller which sees the Lease
        elif self._has_lease_here(record) and self.leases.has_expired(record):
            await self._collect_stale(record)
            return None
        flag = self._flag(record)
        await self._actions.set_flag(record, flag)
        # An agent publishes only figures that are up to date, and its owner reference shows that they are this Node's.
        if node and node.tainted and record.ours and record.owner_uid == node.uid and not flag.problem:
            await self._actions.lift_taint(record, str(self._settings.startup_taint))
        return again

    def _flag(self, record: ObjectRecord) -> Flag:
        stale = self.leases.is_stale(record)
        fight = writer_conflict_fault(self._turns.get(record.name), time.monotonic())
        faults = [*filter(None, (self._silent if stale else None, fight)), *record.faults]
        return Flag("stale" if stale else "invalid", format_reasons(faults)) if faults else Flag()

    async def _collect_orphan(self, record: ObjectRecord) -> None:
        if node := await self._cluster.get(NODES.path(record.name)):
            self._nodes.apply(node)
        else:
            await self._actions.delete(record, "orphan", "its Node is gone")

    async def _collect_stale(self, record: ObjectRecord) -> None:
        lease = await self._cluster.get(LEASES.path(record.name, self._namespace))
        if not self.leases.is_news(record.name, _renewal(lease)):
            await self._actions.delete(record, "stale", f"its agent was silent for {self._settings.delete_after:g}s")
