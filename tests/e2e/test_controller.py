"""The controller against a real API server."""

import signal
import time
from datetime import timedelta

from sandbox import NODES, NRT_OPERATOR, TOPOLOGIES, start_agent, wait_until
from tests.support.controllers import Scene, zones

QUICK = "--stale-after", "2s", "--delete-after", "5s"
TAINT = "example.com/no-topology"


def version(found):
    return found["metadata"]["resourceVersion"]


def test_invalid_objects_are_flagged_once_and_cleared_and_sound_ones_never_written(scene):
    sound = [scene.agent("ours"), scene.publish("theirs", "nfd-topology-updater", scene.node("theirs"))]
    scene.publish("garbled", "someone", scene.node("garbled"), zones=zones("1e999"))
    bad = scene.publish("bad", "someone", scene.node("bad"), zones=zones(9))
    scene.node("bare")
    controller = scene.controller("--stale-after", "5s").wait_acting()

    scene.wait_problem("garbled", "invalid")
    scene.wait_problem("bad", "invalid")
    assert scene.reasons("garbled").startswith("unreadable-quantity: zone 'node-0', resource 'cpu': available '1e999'")
    assert "available-above-allocatable: zone 'node-1', resource 'cpu': available 9 is above" in scene.reasons("bad")
    assert [controller.metric("objects", state=state) for state in ("sound", "invalid", "stale")] == [2, 2, 0]
    assert controller.metric("nodes_without_object") == 1
    assert controller.get("/readyz").status == 200

    checked = scene.cluster.run(NRT_OPERATOR, "validate")
    assert (checked.returncode, checked.stderr) == (1, "4 checked: 2 valid, 2 invalid\n")
    assert "bad: available-above-allocatable: zone 'node-0'" in checked.stdout

    scene.api.patch(f"{TOPOLOGIES}/bad?fieldManager=someone", {"metadata": {"labels": None}, "zones": zones(10)})
    wait_until(lambda: "available 10" in scene.reasons("bad") and scene.problem("bad"), "the label to be put back")
    scene.rewrite("bad", "someone", 8)
    scene.wait_problem("bad", None)
    assert scene.reasons("bad") is None
    assert scene.events(bad) == ["Invalid"]

    for turn in range(6):
        scene.rewrite("bad", "someone" if turn % 2 else "another", turn)
    scene.wait_problem("bad", "invalid")
    assert scene.reasons("bad").startswith("rival-publishers: 'another' and 'someone' keep overwriting")
    scene.wait_problem("bad", None)

    assert [version(scene.find(name)) for name in ("ours", "theirs")] == list(map(version, sound))
    assert controller.metric("errors_total") == 0


def test_orphans_go_whether_or_not_the_controller_saw_the_node_go(scene):
    for name in ("early", "late", "kept"):
        scene.publish(name, "resource-topology-exporter")  # with no owner reference
        scene.node(name)
    scene.api.delete(f"{NODES}/early")
    controller = scene.controller("--orphan-after", "2s")
    scene.wait_gone("early")

    deleted_at = time.monotonic()
    scene.api.delete(f"{NODES}/late")
    scene.wait_gone("late")
    assert time.monotonic() - deleted_at >= 2
    assert scene.find("kept")
    wait_until(lambda: controller.metric("collected_objects_total", reason="orphan") == 2, "both to be counted")


def test_silent_agents_go_stale_then_go_whatever_their_clocks_say(scene):
    alive = [scene.agent("behind", timedelta(days=-400)), scene.agent("ahead", timedelta(days=400))]
    alive.append(scene.publish("theirs", "nfd-topology-updater", scene.node("theirs")))
    dead = scene.agent("dead", timedelta(days=400), beating=False)
    controller = scene.controller(*QUICK)

    scene.wait_problem("dead", "stale")
    scene.beating["dead"] = timedelta(0)
    scene.wait_problem("dead", None)
    assert scene.events(dead) == ["Stale"]

    del scene.beating["dead"]
    scene.wait_problem("dead", "stale")
    assert scene.reasons("dead").startswith("agent-silent: ")
    scene.wait_gone("dead")
    assert [version(scene.find(name)) for name in ("behind", "ahead", "theirs")] == list(map(version, alive))
    wait_until(lambda: controller.metric("collected_objects_total", reason="stale") == 1, "it to be counted")
    assert controller.metric("nodes_without_object") == 1


def test_when_most_agents_are_silent_none_loses_its_object(scene):
    for name in ("a", "b", "c"):
        scene.agent(name, beating=name == "a")
    controller = scene.controller("--stale-after", "2s", "--delete-after", "2s").wait_acting()
    controller.wait_sweeps(12)
    assert [scene.problem(name) for name in "bc"] == ["stale", "stale"]
    assert controller.metric("agent_outage") == 1
    assert "most agents are silent" in controller.process.log

    scene.beating["b"] = timedelta(0)
    scene.wait_gone("c")
    assert scene.problem("b") is None
    assert controller.metric("agent_outage") == 0


def test_a_dry_run_says_what_it_would_do_and_writes_nothing(scene):
    before = [scene.agent("dead", beating=False), scene.publish("orphan", zones=zones(9))]
    controller = scene.controller("--dry-run", "--stale-after", "1s", "--delete-after", "2s", "--orphan-after", "1s")
    controller.process.wait_for_log("would delete dead: its agent was silent for 2s")
    controller.wait_sweeps(2)
    for line in ("delete dead", "delete orphan: its Node is gone", "label orphan invalid", "label dead stale"):
        assert controller.process.log.count(f"dry run: would {line}") == 1
    assert [scene.find("dead"), scene.find("orphan")] == before
    assert scene.api.find(f"{scene.leases}/nrt-operator-controller") is None


def test_one_replica_acts_and_the_other_takes_over(scene):
    stale = scene.agent("dead", beating=False)
    flags = "--stale-after", "1s", "--delete-after", "0"
    first = scene.controller(*flags)
    scene.wait_problem("dead", "stale")
    second = scene.controller(*flags)
    second.process.wait_until(lambda: second.get("/readyz").status == 200, "be ready")
    assert (first.metric("leader"), second.metric("leader")) == (1, 0)
    assert "nrt_controller_objects" not in second.get("/metrics").text
    labelled = scene.find("dead")

    first.process.signal(signal.SIGSTOP)
    scene.publish("bad", "someone", scene.node("bad"), zones=zones(9))
    scene.wait_problem("bad", "invalid")
    second.wait_sweeps(7)
    assert scene.find("dead") == labelled
    assert scene.events(stale) == ["Stale"]

    first.process.signal(signal.SIGCONT)
    first.process.wait_for_log("standing by")
    assert (first.metric("leader"), second.metric("leader")) == (0, 1)
    assert "bad is invalid" not in first.process.log

    first.process.signal(signal.SIGSTOP)
    assert second.process.stop() == 0
    assert "holderIdentity" not in scene.api.get(f"{scene.leases}/nrt-operator-controller")["spec"]
    first.process.signal(signal.SIGCONT)
    scene.rewrite("bad", "someone", 8)
    scene.wait_problem("bad", None)


def test_a_real_agent_has_its_taint_lifted_outlives_its_node_and_is_cleaned_up_after(scene, add_node):
    def taints(name):
        return [taint["key"] for taint in scene.api.get(f"{NODES}/{name}")["spec"].get("taints", ())]

    node = add_node(flags=[f"--register-with-taints={TAINT}=:NoSchedule,other=:NoSchedule"])
    tainted = {"taints": [{"key": TAINT, "effect": "NoSchedule"}]}
    scene.publish("theirs", "someone", scene.node("theirs", **tainted), zones=zones(9))
    scene.publish("reborn", owner={"metadata": {"uid": "of-an-earlier-node"}})
    scene.node("reborn", **tainted)
    controller = scene.controller("--startup-taint", TAINT).wait_acting()
    scene.wait_problem("theirs", "invalid")
    assert taints(node.name) == [TAINT, "other"]

    agent = start_agent(node, "--namespace", scene.namespace)
    wait_until(lambda: taints(node.name) == ["other"], "the taint to be lifted", 60)
    assert taints("theirs") == taints("reborn") == [TAINT]
    uid = scene.find(node.name)["metadata"]["uid"]

    scene.api.delete(f"{NODES}/{node.name}")
    node.restart_kubelet()
    wait_until(lambda: controller.metric("taints_lifted_total") == 2, "the new Node's taint to be lifted", 60)
    metadata = scene.find(node.name)["metadata"]
    assert metadata["uid"] == uid
    assert [o["uid"] for o in metadata["ownerReferences"]] == [scene.api.get(f"{NODES}/{node.name}")["metadata"]["uid"]]

    refused = scene.cluster.run(NRT_OPERATOR, "cleanup")
    assert (refused.returncode, refused.stdout) == (1, "noderesourcetopology/reborn deleted\n")
    assert f"still runs: {node.name}, nrt-operator-controller" in refused.stderr

    assert agent.stop() == controller.process.stop() == 0
    planned = scene.cluster.run(NRT_OPERATOR, "cleanup", "--dry-run")
    done = scene.cluster.run(NRT_OPERATOR, "cleanup")
    assert (done.returncode, done.stdout) == (0, planned.stdout.replace(" (dry run)", ""))
    assert f"noderesourcetopology/{node.name} deleted" in done.stdout
    assert [found["metadata"]["name"] for found in scene.api.items(TOPOLOGIES)] == ["theirs"]
    assert (scene.problem("theirs"), scene.reasons("theirs"), scene.api.items(scene.leases)) == (None, None, [])


def test_cleanup_can_be_forced_past_the_lease_of_a_killed_agent(scene):
    scene.agent("killed", beating=False)
    assert scene.cluster.run(NRT_OPERATOR, "cleanup", "--force").returncode == 0
    assert (scene.find("killed"), scene.api.items(scene.leases)) == (None, [])


def test_it_waits_for_the_crd_and_deletes_nothing_over_an_outage(fresh_cluster):
    with Scene(fresh_cluster) as scene:
        controller = scene.controller("--stale-after", "4s", "--delete-after", "4s", "--orphan-after", "0")

        def not_ready(words):
            controller.process.wait_until(lambda: words in controller.get("/readyz").text, f"say {words!r}")
            assert controller.get("/healthz").status == 200

        not_ready("is not installed")
        fresh_cluster.install_crds()
        controller.wait_acting()
        scene.publish("missed", "someone", scene.node("missed"))
        published = scene.agent("only")  # one agent is no outage of agents, so that guard plays no part
        controller.wait_sweeps(2)

        fresh_cluster.stop_api_server()
        not_ready("cannot reach the API server")
        controller.process.wait_for_log("no longer leads")  # by now longer than --delete-after
        fresh_cluster.etcdctl("del", "/registry/minions/missed")
        fresh_cluster.start_api_server()

        scene.wait_gone("missed")
        controller.wait_sweeps(2)
        assert scene.find("only") == published
