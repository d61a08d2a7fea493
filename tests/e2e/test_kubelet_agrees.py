"""Random pods come and go. Then the kubelet must admit exactly what the best zone shows, and refuse one unit more."""

import itertools
import random

import pytest

from sandbox import (
    MIB,
    NIC,
    WIDE,
    Hardware,
    container,
    delete_pods,
    pod,
    run_pod,
    sidecar,
    start_agent,
    wait_for_phase,
)
from tests.support.agents import probe, wait_until_quiet, zones_admit

ROUNDS = 2
UNITS = {"cpu": 1, "memory": MIB, "hugepages-2Mi": 2 * MIB, NIC: 1}


def random_container(rng, make=container, **options):
    extra = rng.choice([{}, {}, {NIC: rng.randint(1, 2)}, {WIDE: 1}, {"hugepages-2Mi": f"{rng.randint(1, 100) * 2}Mi"}])
    return make(rng.choice([1, 1, 2, 3, 5, "500m"]), f"{rng.randint(200, 6000)}Mi", extra, **options)


def random_pod(rng, name):
    options = {"guaranteed": rng.random() < 0.85}
    init = [random_container(rng, rng.choice([container, sidecar]), **options) for _ in range(rng.choice([0, 1, 1, 2]))]
    is_job = rng.random() < 0.2
    apps = [random_container(rng, exits=0 if is_job else None, **options) for _ in range(rng.randint(1, 2))]
    return pod(name, *apps, init=init, restartPolicy="Never" if is_job else "Always")


@pytest.mark.parametrize(
    ("seed", "scope", "hardware"),
    [(1, "container", Hardware()), (2, "pod", Hardware(zones_per_socket=2, cores_per_zone=4))],
)
def test_the_kubelet_admits_what_the_best_zone_shows_and_no_more(add_node, recorder, seed, scope, hardware):
    rng, names = random.Random(seed), (f"p{number}" for number in itertools.count())
    node = add_node(hardware, scope=scope)
    start_agent(node)
    recorder.wait_for_object(node)
    present = []
    for _ in range(ROUNDS):
        for manifest in [random_pod(rng, next(names)) for _ in range(5)]:
            phase = run_pod(node, manifest, None)["status"]["phase"]
            if phase == "Running" and manifest["spec"]["restartPolicy"] == "Never":
                wait_for_phase(node, manifest, "Succeeded")
            present.append(manifest)
        rng.shuffle(present)
        delete_pods(node, present.pop(), present.pop())
        wait_until_quiet(recorder, node)
        for resource, best in {resource: max(recorder.amounts(node, resource)) for resource in UNITS}.items():
            if best:
                assert zones_admit(node, probe(next(names), resource, best)), f"{best} {resource}"
            assert not zones_admit(node, probe(next(names), resource, best + UNITS[resource])), f"{best} {resource}"
