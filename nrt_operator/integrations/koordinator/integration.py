"""`--koordinator`."""

import asyncio
from functools import partial

from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.ledger import Ledger
from nrt_operator.integrations.base import Host, Integration
from nrt_operator.integrations.koordinator.basic_info import read_basic_info
from nrt_operator.integrations.koordinator.draft import NodeReport, for_koordinator, report_node
from nrt_operator.integrations.koordinator.tier_accounts import batch_entries
from nrt_operator.machine.reader import proc_beside
from nrt_operator.model.schema import Json
from nrt_operator.nrt.topology import Topology

BETWEEN_CPU_READINGS = 60.0
"""Turbo and SMT can be switched at run time, and sysfs sends no events."""


class Koordinator(Integration):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        sysfs = host.settings.sysfs_root
        self._read_info = partial(read_basic_info, sysfs, host.settings.proc_root or proc_beside(sysfs))
        self._info = self._read_info()
        self._surveyed: tuple[Inputs, NodeReport] | None = None

    async def run(self) -> None:
        while True:
            await asyncio.sleep(BETWEEN_CPU_READINGS)
            if (info := await asyncio.to_thread(self._read_info)) != self._info:
                self._info, self._surveyed = info, None
                self.host.wake("CPU settings")

    def extend(self, inputs: Inputs, ledger: Ledger, live: Json | None, draft: Topology) -> Topology:
        if self._surveyed is None or self._surveyed[0] is not inputs:
            self._surveyed = inputs, report_node(inputs, ledger, self._info, self.host.settings.excluded_resources)
        node_report = self._surveyed[1]
        batch, skipped = batch_entries(inputs, live)
        self.host.report([*node_report.skipped, *skipped])
        return for_koordinator(draft, node_report, batch)
