"""Admissions beside pods that are ending, checked against trying every subset of those."""

import random
from dataclasses import replace
from itertools import combinations, permutations

import pytest

from nrt_operator.admission.masks import members
from nrt_operator.admission.reading import read_state
from nrt_operator.nrt.attributes import COUNTED_PODS
from nrt_operator.nrt.counted_pods import CountedPod, CountedPods, Holding
from nrt_operator.scheduling.endings import objection
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.pod_info import pod_info
from nrt_operator.scheduling.usage import Usage, judge_managers
from nrt_operator.scheduling.zone_bounds import ZoneSupply
from nrt_operator.text.documents import without_nulls
from sandbox import NIC, Hardware, container, pod
from sandbox.made_up_nodes import idle_object
from sandbox.random_pods import MACHINES, POLICIES, Setup, random_pod
from sandbox.simulated_node import SimulatedNode

SETTINGS = [(policy, scope) for policy in POLICIES for scope in ("container", "pod")]


def idle(policy, scope, hardware=None, **config):
    return idle_object(hardware, topology_manager_policy=policy, topology_manager_scope=scope, **config)


def node_with(simulated, manifests, is_terminating):
    pods = []
    for index, manifest in enumerate(manifests):
        metadata = {"uid": f"p{index}", "deletionTimestamp": "now" if is_terminating(index) else None}
        if simulated.admit(body := manifest | {"metadata": metadata}):
            pods.append(pod_info(body))
            if index >= 3:
                simulated.end_init_containers(metadata["uid"])
    return NodeInfo.of(simulated.topology).with_bound_pods(pods, 0)


@pytest.mark.parametrize(("policy", "scope"), SETTINGS)
def test_the_verdict_is_that_of_trying_every_subset(policy, scope):
    rng, outcomes = random.Random(f"{policy} {scope}"), set()
    for _ in range(25):
        setup = Setup("", rng.choice(MACHINES[:4]), policy, scope)
        memory = rng.choice(["Static", "Static", "None"])
        simulated = SimulatedNode("n1", idle(policy, scope, setup.hardware, memory_manager_policy=memory))
        manifests = [without_nulls(random_pod(rng, "p", setup)) for _ in range(14)]
        node = node_with(simulated, manifests, lambda index: index % 2)
        ending = [key for key in simulated.taken if int(key[0][1:]) % 2 or not key[1]][:6]
        if any(int(key[0][1:]) % 2 and key not in ending for key in simulated.taken):
            continue
        states = [simulated.state(gone) for count in range(len(ending) + 1) for gone in combinations(ending, count)]
        for newcomer in (pod_info(random_pod(rng, "new", setup)) for _ in range(12)):
            if newcomer.may_pin and judge_managers(states[0], newcomer.demand).admitted:
                always = all(judge_managers(state, newcomer.demand).admitted for state in states)
                verdict = node.judge_managers(newcomer)
                assert verdict.admitted == always or "many pods" in verdict.reason
                outcomes.add(verdict.admitted)
    assert True in outcomes


def test_more_room_can_get_a_pod_rejected():
    """With 4 CPUs free in node-0, the init container goes there, and ties the app container to it."""
    held = [pod("", container(10)), pod("", container(4))]
    newcomer = pod_info(pod("new", container(8), init=[container(2)]))
    verdicts = [
        node_with(SimulatedNode("n1", idle("single-numa-node", "container")), held, ends).judge(newcomer)
        for ends in (lambda _: False, lambda index: index == 1)
    ]
    assert [(each.admitted, each.certain) for each in verdicts] == [(True, True), (False, True)]
    assert "terminating pod" in verdicts[1].reason


@pytest.mark.parametrize(("policy", "scope"), SETTINGS)
@pytest.mark.parametrize("in_init", [False, True], ids=["terminating", "in an init container"])
def test_250_small_pods_that_are_ending_hold_up_no_pod(policy, scope, in_init):
    empty = idle(policy, scope, Hardware(cores_per_zone=16))
    roomy = empty.attributes["nodeFree"].replace("pods=110", "pods=300")
    simulated = SimulatedNode("n1", empty.model_copy(update={"attributes": empty.attributes | {"nodeFree": roomy}}))
    pods = []
    for index in range(250):
        small = container(1 if index % 25 == 0 else "10m", f"{20 + index}Mi")
        body = pod("", small, init=[container("10m", f"{30 + index}Mi")] * in_init)
        body["metadata"] |= {"uid": f"p{index}", "deletionTimestamp": None if in_init else "now"}
        assert simulated.admit(body)
        pods.append(pod_info(body))
    node = NodeInfo.of(simulated.topology).with_bound_pods(pods, 0)
    for manifest in (
        pod("one", container(1, "100Mi")),
        pod("two", container(4, "2Gi", {NIC: 1}), container(2)),
        pod("with-init", container(2), init=[container(1)]),
    ):
        assert node.judge(pod_info(manifest)).reason == ""


@pytest.mark.parametrize(
    "newcomer", [pod("p", container(8), container(8), init=[container(2)]), pod("p", container(18), container(1))]
)
def test_best_effort_takes_a_wide_pod_beside_many_endings(newcomer):
    held = [pod("", container(1, "200Mi"))] * 10
    node = node_with(SimulatedNode("n1", idle("best-effort", "container")), held, lambda _: True)
    assert node.judge(pod_info(newcomer)).reason == ""


def test_whole_cores_can_run_out_when_an_init_containers_cpus_are_not_reused():
    options = {"memory_manager_policy": "None", "cpu_manager_policy_options": {"full-pcpus-only": "true"}}
    made = idle("none", "container", Hardware(cores_per_zone=4), **options)
    state = read_state(made)
    layout, demand = state.cpus.layout, pod_info(pod("p", container(8), container(4), init=[container(4)])).demand
    doubts = 0
    for taken, ending in permutations(layout.cores, 2):
        now = state._replace(cpus=state.cpus._replace(layout=replace(layout, reserved=0, reserved_cores=0)))
        now, later = (now._replace(cpus=now.cpus._replace(free=0xFFFF ^ held)) for held in (taken | ending, taken))
        counted = CountedPods({"0" * 10: CountedPod(True, (Holding("app", cpus=frozenset(members(ending))),))})
        if judge_managers(now, demand).admitted:
            doubt = objection(Usage(now, counted.encode(), ending=frozenset(counted.pods)), demand)
            assert (doubt is None) == judge_managers(later, demand).admitted
            doubts += bool(doubt)
    assert doubts


def test_an_ending_whose_effect_the_object_does_not_give_makes_the_verdict_unknown():
    simulated = SimulatedNode("n1", idle("single-numa-node", "container"))
    pods = node_with(simulated, [pod("", container(10)), pod("", container(4))], lambda index: index == 1).pods
    made = simulated.topology
    brief = COUNTED_PODS.entry(replace(COUNTED_PODS.get(made.attributes), has_holdings=False))
    node = NodeInfo.of(made.model_copy(update={"attributes": made.attributes | brief})).with_bound_pods(pods, 0)
    assert node.judge(pod_info(pod("one-piece", container(8)))).admitted
    assert not node.judge(pod_info(pod("tied", container(8), init=[container(2)]))).certain


@pytest.mark.parametrize(("policy", "scope"), SETTINGS[:4])
def test_the_quick_refusal_never_refuses_a_pod_that_is_admitted(policy, scope):
    rng, refused = random.Random(f"{policy} {scope}"), 0
    for _ in range(30):
        setup, cpus = Setup("", rng.choice(MACHINES), policy, scope), rng.choice(["static", "none"])
        simulated = SimulatedNode("n1", idle(policy, scope, setup.hardware, cpu_manager_policy=cpus))
        state = node_with(simulated, [without_nulls(random_pod(rng, "p", setup)) for _ in range(6)], lambda _: 0).state
        pages = pod("new", *[container(1, "1Gi", {"hugepages-2Mi": "600Mi"})] * 2)
        for demand in (pod_info(each).demand for each in (pages, *(random_pod(rng, "new", setup) for _ in range(15)))):
            if ZoneSupply.of(state).shortages(demand):
                assert not judge_managers(state, demand).admitted
                refused += 1
    assert refused
