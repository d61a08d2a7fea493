"""A template is what a fresh node then publishes, and the predicted number of nodes is the least that will do."""

import json

from nrt_operator.nrt import names
from sandbox import NIC, NRT_OPERATOR, WIDE, amounts, container, pod, run_pod, start_agent, wait_for_phase
from sandbox.agreement import current_object

REPLICAS = 8
STATIC = pod("etcd", container(1, "2Gi"), hostNetwork=True)
OF_THE_MOMENT = (
    names.FINGERPRINT,
    names.FINGERPRINT_METHOD,
    names.PLACEMENT_METADATA,
    names.PLACEMENT_VECTOR,
    names.COUNTED_PODS,
)


def replica(name):
    return pod(name, container(7, "4Gi"))


def comparable(topology):
    def lasting(part):
        return [each for each in part.get("attributes", ()) if each["name"] not in OF_THE_MOMENT]

    zones = [zone | {"attributes": lasting(zone)} for zone in topology["zones"]]
    return topology["topologyPolicies"], lasting(topology), zones


def test_the_template_and_the_number_of_new_nodes(cluster, add_node, recorder):
    def start(*first):
        node = add_node(static_pods=[STATIC])
        start_agent(node)
        mirror = f"etcd-{node.name}"
        recorder.wait_for(node, "cpu", [13, 16], timeout=120)
        daemon = pod(f"daemon-{node.name}", container(2, "1Gi", {NIC: 1, WIDE: 1}), init=[container(4, "8Gi")])
        daemon["metadata"]["ownerReferences"] = [
            {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "1"}
        ]
        for manifest in (*first, daemon):
            run_pod(node, manifest)
        wait_for_phase(node, mirror, "Running")
        return node, current_object(node, recorder, [mirror, *(each["metadata"]["name"] for each in (*first, daemon))])

    def command(*words, stdin=""):
        result = cluster.run(NRT_OPERATOR, *words, "-o", "json", stdin=stdin)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def admit(node, waiting):
        while waiting and run_pod(node, replica(f"{waiting[-1]}-{node.name}"), None)["status"]["phase"] == "Running":
            waiting.pop()

    # The daemon comes late here, and lands in the other zone than on a fresh node.
    busy, published = start(pod("big", container(12, "9Gi")))
    assert amounts(published, "cpu") == [1, 12]
    template = command("template", busy.name)
    assert template["metadata"].keys() == {"name"}
    assert not {each["name"] for each in template["attributes"]} & set(OF_THE_MOMENT)
    flags = "--replicas", str(REPLICAS), "--scale-up", "-l", f"kubernetes.io/hostname={busy.name}"
    now, plan = command("fit", "-", *flags, stdin=json.dumps(replica("r")))
    assert (now["replicas"], plan["like"], plan["replicas"], plan["newNodes"]) == (1, busy.name, 3, 3)

    waiting = [f"r{index}" for index in range(REPLICAS)]
    admit(busy, waiting)
    for _ in range(plan["newNodes"]):
        assert waiting, "one node fewer was enough"
        fresh, published = start()
        assert comparable(published) == comparable(template)
        admit(fresh, waiting)
        fresh.power_off()
    assert not waiting
