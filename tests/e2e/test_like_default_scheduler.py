"""A pod gets from our scheduler what the default one would give it, except that the kubelet admits it."""

from collections import Counter
from signal import SIGCONT, SIGSTOP

import pytest

from sandbox import NODES, PODS, Recorder, container, create_pod, delete_pods, pod, run_pod, start_agent, wait_until
from sandbox.extender import SCHEDULER, NumaScheduler
from sandbox.workloads import create_workload, pods_of, refusal, rejections, start_workload_controllers

pytestmark = pytest.mark.timeout(600)

HOST, PREFERRED = "kubernetes.io/hostname", "preferredDuringSchedulingIgnoredDuringExecution"
CLAIMS = "/api/v1/namespaces/default/persistentvolumeclaims"


def with_agents(cluster, *names):
    cluster.install_crds()
    nodes = [cluster.add_node(name) for name in names]
    with Recorder(cluster) as recorder:
        for node in nodes:
            start_agent(node)
        for node in nodes:
            recorder.wait_for_object(node)
    return nodes


def on_hosts(*names):
    return {"matchExpressions": [{"key": HOST, "operator": "In", "values": names}]}


def near(app, kind):
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": HOST}
    return {"affinity": {kind: {PREFERRED: [{"weight": 1, "podAffinityTerm": term}]}}}


def rules(app):
    """Each rule as a pod's spec, with what it achieves for two replicas: the nodes, or how many different ones."""
    spread = {"maxSkew": 1, "topologyKey": HOST, "labelSelector": {"matchLabels": {"app": app}}}
    return {
        "none": ({}, 2),
        "anti-affinity": (near(app, "podAntiAffinity"), 2),
        "spread": ({"topologySpreadConstraints": [spread | {"whenUnsatisfiable": "ScheduleAnyway"}]}, 2),
        "affinity": (near(app, "podAffinity"), 1),
        "node-affinity": (
            {"affinity": {"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": on_hosts("n2")}]}}},
            {"n2"},
        ),
    }


def test_the_same_workloads_achieve_the_same_under_both_schedulers(fresh_cluster):
    cluster = fresh_cluster
    nodes = with_agents(cluster, "n1", "n2", "shunned")
    run_pod(nodes[0], pod("small", container(2)))  # packing alone would put all others beside it
    run_pod(nodes[2], pod("large", container(8)))
    cluster.api.patch(f"{NODES}/shunned", {"spec": {"taints": [{"key": "spare", "effect": "PreferNoSchedule"}]}})
    start_workload_controllers(cluster)
    cluster.start_scheduler()
    NumaScheduler(cluster)

    def achieved(scheduler, rule):
        spec, wanted = rules(app := f"{rule}-{scheduler}")[rule]
        path = create_workload(cluster, "Deployment", pod(app, container(2), schedulerName=scheduler, **spec), 2)
        wait_until(
            lambda: [each["status"]["phase"] for each in pods_of(cluster, app)] == ["Running"] * 2, app, 120, 0.1
        )
        used = {each["spec"]["nodeName"] for each in pods_of(cluster, app)}
        cluster.api.delete(f"{path}?propagationPolicy=Background")
        wait_until(lambda: not pods_of(cluster, app), f"the end of {app}", 120, 0.1)
        return len(used) if isinstance(wanted, int) and "shunned" not in used else used

    ours, default = ({rule: achieved(name, rule) for rule in rules("")} for name in (SCHEDULER, "default-scheduler"))
    assert ours == default == {rule: wanted for rule, (_, wanted) in rules("").items()}


@pytest.mark.parametrize("provisioning", ["static", "slow"])
def test_no_pod_is_stranded_by_its_volume_in_a_burst(fresh_cluster, provisioning):
    """The two nodes have room for four of these pods. Packing prefers the first."""
    cluster, api, is_static = fresh_cluster, fresh_cluster.api, provisioning == "static"
    nodes = with_agents(cluster, "n1", "n2")
    run_pod(nodes[0], pod("small", container(2)))
    cluster.start_controller_manager("--controllers=persistentvolume-binder-controller")
    provisioner = "kubernetes.io/no-provisioner" if is_static else "example.com/slow"
    local = {"metadata": {"name": "local"}, "provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}
    api.create("/apis/storage.k8s.io/v1/storageclasses", local)
    common = {"storageClassName": "local", "accessModes": ["ReadWriteOnce"]}

    def make_volume(name, node, **more):
        place = {"local": {"path": "/tmp"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [on_hosts(node)]}}}
        spec = common | place | {"capacity": {"storage": "1Gi"}} | more
        api.create("/api/v1/persistentvolumes", {"metadata": {"name": name}, "spec": spec})

    for index in range(3):
        spec = common | {"resources": {"requests": {"storage": "1Gi"}}}
        api.create(CLAIMS, {"metadata": {"name": f"db{index}"}, "spec": spec})
        for node in nodes if is_static else ():
            make_volume(f"{node.name}-{index}", node.name)
    wait_until(lambda: all(each["status"]["phase"] == "Available" for each in api.items("/api/v1/persistentvolumes")))
    scheduler = NumaScheduler(cluster)
    run_pod(cluster, pod("canary", container(None, None), schedulerName=SCHEDULER))
    for index in range(3):
        volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": f"db{index}"}}]
        create_pod(cluster, pod(f"db{index}", container(9), schedulerName=SCHEDULER, volumes=volumes))
    for index in range(3):
        create_pod(cluster, pod(f"plain{index}", container(9), schedulerName=SCHEDULER))

    def states(prefix):
        pods = [each for each in api.items(PODS) if each["metadata"]["name"].startswith(prefix)]
        return Counter("bound" if each["spec"].get("nodeName") else "refused" if refusal(each) else "" for each in pods)

    wait_until(lambda: states("plain") == {"bound": 1, "refused": 2}, lambda: str(states("plain")), 120, 0.2)
    if not is_static:
        scheduler.extender.kill()
        scheduler.start_extender()
        create_pod(cluster, pod("late", container(9), schedulerName=SCHEDULER))
        wait_until(lambda: states("late") == {"refused": 1}, "the restarted extender to keep the room", 120, 0.2)
        for claim in (each["metadata"] for each in api.items(CLAIMS)):
            reference = {key: claim[key] for key in ("namespace", "name", "uid")}
            make_volume(claim["name"], claim["annotations"]["volume.kubernetes.io/selected-node"], claimRef=reference)
    wait_until(lambda: states("db") == {"bound": 3}, lambda: str(states("db")), 120, 0.2)
    # A try that met the dead extender leaves an error as the pod's reason, until its back-off ends.
    wait_until(lambda: "" not in states("plain"), lambda: str(states("plain")), 120, 0.2)
    assert (states("plain"), rejections(cluster)) == ({"bound": 1, "refused": 2}, {})


def test_only_the_leaders_extender_writes_also_after_a_hang(fresh_cluster):
    cluster = fresh_cluster
    (node,) = with_agents(cluster, "n1")
    for name, cpus in (("a", 9), ("b", 9)):
        run_pod(node, pod(name, container(cpus)))
    first = NumaScheduler(cluster, host="first")
    create_pod(cluster, pod("waits", container(9), schedulerName=SCHEDULER))
    wait_until(lambda: first.metric("nrt_extender_waiting_pods") == 1, "the first refusal", 60, 0.1)
    second = NumaScheduler(cluster, host="second")
    assert [each.metric("nrt_extender_leader") for each in (first, second)] == [1, 0]

    first.extender.signal(SIGSTOP)
    create_pod(cluster, pod("during", container(None, None), schedulerName=SCHEDULER))
    first.scheduler.stop()  # as the kubelet does when the chart's probe fails
    wait_until(lambda: second.metric("nrt_extender_waiting_pods") == 1, "the standby to take over", 60, 0.1)
    delete_pods(cluster, "a")
    wait_until(lambda: all(each["spec"].get("nodeName") for each in cluster.api.items(PODS)), "both bindings", 60, 0.1)
    first.extender.signal(SIGCONT)
    first.extender.wait_for_log("no longer leads")
    writes = 'nrt_extender_bindings_total{result="bound"}', "nrt_extender_requeues_total", "nrt_extender_leader"
    assert [first.metric(name) for name in writes] == [0, 0, 0]
