"""What other projects' real programs wrote beside real kubelets, from `captures/peers/`.

docs/reference/compatibility.md has their versions. The nodes of NFD and RTE each ran one pod of 6 CPUs.
"""

import json
from pathlib import Path

import pytest

from nrt_operator.accounting.koordinator.tiers import tier_figures
from nrt_operator.model.pod import Pod
from nrt_operator.nrt.topology import Topology
from nrt_operator.scheduling.node_report import read_report
from sandbox import amounts, attributes, container, pod
from tests.support.commands import fit_on, run_command
from tests.support.koordinator_nodes import node_with, publish
from tests.support.koordinator_peers import BATCH_CPU, with_batch

PEERS = Path(__file__).with_name("captures") / "peers"


def written_by(program):
    return json.loads((PEERS / f"{program}.json").read_text())


@pytest.mark.parametrize("publisher", ["nfd", "rte"])
@pytest.mark.parametrize(("cpus", "zones"), [(8, ["node-0"]), (9, ["node-1"]), (17, [])])
def test_fit_judges_another_publishers_object(capsys, tmp_path, publisher, cpus, zones):
    (row,) = fit_on(capsys, tmp_path, pod("p", container(cpus)), [written_by(publisher)], "-o", "json").json
    assert (row["admitted"], row["zones"]) == (bool(zones), zones)


@pytest.mark.parametrize("publisher", ["nfd", "rte"])
def test_the_extender_can_use_that_object_without_counted_pods(publisher):
    record = read_report(written_by(publisher))
    assert (record.state is not None, record.counted_pods) == (True, None)


@pytest.mark.parametrize("program", ["nfd", "rte", "koord-manager"])
def test_their_objects_are_valid(capsys, program):
    result = run_command(capsys, "validate", PEERS / f"{program}.json")
    assert result.status == 0, result.out + result.err


def test_the_agent_counts_koord_schedulers_grants_and_restores_what_koord_manager_erased():
    live = written_by("koord-manager")
    pods = [Pod.parse(body, "") for body in written_by("koord-scheduler")]
    body = publish(node_with(*pods), live)
    assert ("attributes" in live, "topologyManagerPolicy" in attributes(body)) == (False, True)
    assert amounts(body, BATCH_CPU) == amounts(live, BATCH_CPU) == [8600, 8600]
    assert [tier_figures(zone)[BATCH_CPU].available for zone in Topology.parse(body, "").zones] == [8600, 5600]
    assert amounts(body, "cpu") == [12, 16]  # the grant of 4 includes the two CPUs that this kubelet reserves


def test_the_stand_in_for_koord_manager_writes_what_the_real_one_did():
    real, ours = written_by("koord-manager"), written_by("koord-manager")
    for zone in ours["zones"]:
        zone["resources"] = [entry for entry in zone["resources"] if "batch" not in entry["name"]][::-1]
    written = with_batch(ours, ["8600", "8600"])
    for zones in zip(real["zones"], written["zones"], strict=True):
        real_entries, entries = (
            [entry for entry in zone["resources"] if "batch-memory" not in entry["name"]] for zone in zones
        )
        assert entries == real_entries
