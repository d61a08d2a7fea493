import asyncio
from types import SimpleNamespace

import pytest

from nrt_operator.accounting.draft import draft_topology
from nrt_operator.accounting.ledger import build_ledger
from nrt_operator.integrations.koordinator import integration
from nrt_operator.settings.agent import AgentSettings
from tests.support.koordinator_nodes import node_with, publish

KEY = "node.koordinator.sh/cpu-basic-info"
SMT, NO_TURBO = "sys/devices/system/cpu/smt/active", "sys/devices/system/cpu/intel_pstate/no_turbo"
XEON = "processor\t: 0\nvendor_id\t: GenuineIntel\nmodel\t\t: 85\nmodel name\t: Xeon(R) 8269CY @ 2.50GHz\n\n"


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return {"sysfs_root": root / "sys", "proc_root": root / "proc"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {
                "proc/cpuinfo": f"{XEON}model name\t: another\n",
                SMT: "1\n",
                NO_TURBO: "0\n",
                "sys/fs/resctrl/info/L3/cbm_mask": "7ff\n",
            },
            '{"cpuModel":"Xeon(R) 8269CY @ 2.50GHz","hyperThreadEnabled":true,"turboEnabled":true,'
            '"catL3CbmMask":"7ff","vendorID":"GenuineIntel"}',
        ),
        (
            {"proc/cpuinfo": "processor\t: 0\nCPU part\t: 0xd0c\n", SMT: "0\n", NO_TURBO: "1\n"},
            '{"cpuModel":"unknown","vendorID":"unknown"}',
        ),
        ({f"{SMT}/unreadable": ""}, '{"cpuModel":"unknown","hyperThreadEnabled":true,"vendorID":"unknown"}'),
    ],
)
def test_it_is_spelled_as_koordlet_spells_it(tmp_path, files, expected):
    assert publish(node_with(), **write(tmp_path, files))["metadata"]["annotations"][KEY] == expected


def test_turbo_is_followed(tmp_path, monkeypatch):
    monkeypatch.setattr(integration, "BETWEEN_CPU_READINGS", 0.001)
    settings, inputs = AgentSettings(node_name="n1", **write(tmp_path, {NO_TURBO: "0"})), node_with()
    ledger, woken = build_ledger(inputs), asyncio.Event()
    running = integration.Koordinator(SimpleNamespace(settings=settings, report=list, wake=lambda _: woken.set()))

    def turbo():
        return (
            "turbo" in running.extend(inputs, ledger, None, draft_topology(inputs, ledger, settings)).annotations[KEY]
        )

    async def switch_off():
        write(tmp_path, {NO_TURBO: "1"})
        task = asyncio.create_task(running.run())
        await asyncio.wait_for(woken.wait(), 60)
        task.cancel()

    assert turbo()
    asyncio.run(switch_off())
    assert not turbo()
