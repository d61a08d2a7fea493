"""`top`, `pods` and `doctor`, through kubectl and on the node, against real kubelets."""

import json
import time

import pytest
import yaml

from nrt_operator.model.cpuset import parse_cpu_list
from sandbox import (
    NIC,
    NRT_OPERATOR,
    TOPOLOGIES,
    Device,
    container,
    create_pod,
    delete_pods,
    pod,
    run_pod,
    sidecar,
    start_agent,
    wait_until,
)
from tests.support.dra import DRIVER, RESOURCE, device, resource_slice

DRA = "/apis/resource.k8s.io/v1"
SECRET = "hunter2-never-in-a-bundle"


def plugin(place, *words, status=0, stdin=""):
    result = place.run("kubectl", "nrt", *words, stdin=stdin, timeout=120)
    assert (result.returncode, "Traceback" in result.stderr) == (status, False), result.stdout + result.stderr
    return result


def data(place, *words, **options):
    return json.loads(plugin(place, *words, "-o", "json", **options).stdout)


def problems(findings):
    return {each["check"]: each for each in findings if each["level"] in ("warning", "error")}


def run_all(node, *manifests):
    """In order, since the order decides the zones."""
    return [run_pod(node, manifest) for manifest in manifests]


def wait_for_placement(agent, recorder, node, containers):
    agent.wait_until(lambda: f"cc={containers}::" in str(recorder.latest(node)), f"place {containers} containers")


def test_a_busy_node_from_inside_and_outside(add_node, recorder, cluster):
    node = add_node()
    agent = start_agent(node)
    elsewhere = pod("dns", container(1))
    elsewhere["metadata"]["namespace"] = "kube-public"
    database = pod(
        "db", container(4, "8Gi", {NIC: 1}, env=[{"name": "KEY", "value": SECRET}], args=[SECRET]), init=[container(6)]
    )
    database["metadata"] |= {"labels": {"app": "db", "key": SECRET}, "annotations": {"key": SECRET}}
    run_all(
        node,
        database,
        pod("cache", container(10, "4Gi"), init=[sidecar("500m")]),
        elsewhere,
        pod("web", container(guaranteed=False)),
    )
    run_pod(node, pod("job", container(1, exits=0), restartPolicy="Never"), "Succeeded")
    wait_for_placement(agent, recorder, node, 4)
    recorder.wait_for(node, "cpu", [7, 6])

    # Who holds which CPUs is what the CPU manager has recorded.
    inside = data(node, "pods", "--node-name", node.name)
    uids = {each["metadata"]["name"]: each["metadata"]["uid"] for each in cluster.api.items("/api/v1/pods")}
    recorded = node.state("cpu_manager_state")["entries"]
    pinned = {(each["pod"], each["container"]): each["cpus"]["ids"] for each in inside if each["cpus"]}
    assert pinned.keys() == {("db", "init0"), ("db", "app0"), ("cache", "app0"), ("dns", "app0")}
    assert all(recorded[uids[name]][held_by] == ids for (name, held_by), ids in pinned.items())
    wanted = min(parse_cpu_list(pinned["cache", "app0"]))
    result = plugin(node, "pods", "--node-name", node.name, "--cpus", f"0,{wanted}")
    (row,) = result.stdout.splitlines()[1:]
    assert row.split()[:6] == ["default", "cache", "app0", "10:", pinned["cache", "app0"], "(node-1)"]
    assert "holds CPUs 0." in result.stderr

    # From outside the placement gives the same zones, even when asked of one namespace or of a saved file.
    def zones(containers):
        return {
            (each["pod"], each["container"]): [(share["amount"], share["zones"]) for share in shares if share]
            for each in containers
            for shares in [(each["cpus"], *each["memory"], *each["devices"])]
            if each["namespace"] == "default" and not each["init"]
        }

    assert zones(data(cluster, "pods", "--node", node.name)) == zones(inside)
    saved = cluster.kubectl("get", "nrt,nodes,pods", "-A", "-o", "yaml")
    assert zones(data(cluster, "pods", "-f", "-", "--node", node.name, stdin=saved)) == zones(inside)
    assert [each["container"] for each in data(cluster, "-l", "app=db", "pods", "-A")] == ["init0", "app0"]

    # The kubelet admits the largest pod, and refuses one more CPU.
    (usage,) = data(cluster, "top", "-l", f"kubernetes.io/hostname={node.name}")
    assert data(cluster, "top", node.name, "-f", "-", stdin=saved) == [usage]
    assert (usage["largestPod"]["zones"], usage["stranded"]["cpu"]) == (["node-0"], "4"), "11.5 CPUs are unrequested"
    largest = dict(usage["largestPod"]["resources"])
    cpus, memory = int(largest.pop("cpu")), largest.pop("memory")
    watch = cluster.spawn(NRT_OPERATOR, "top", node.name, "--watch")
    watch.wait_for_log("7/14")
    assert not problems(data(node, "doctor", "--node-name", node.name))
    assert run_pod(node, pod("too-large", container(cpus + 1)), None)["status"]["reason"] == "TopologyAffinityError"
    run_pod(node, pod("largest", container(cpus, memory, largest)))
    watch.wait_for_log("████████ 0/14")
    watch.stop()
    wait_for_placement(agent, recorder, node, 5)

    # A bundle has no secret, and replays to the object that the agent published.
    config = node.kubelet_dir / "config.yaml"
    config.write_text(f"{config.read_text()}staticPodURLHeader: {{Authorization: [{SECRET}]}}\n")
    result = plugin(node, "doctor", "--node-name", node.name, "--bundle", "-", "-o", "json", status=1)
    # The largest pod has taken the memory that the init container of db would need again after a restart.
    assert problems(json.loads(result.stderr)).keys() == {"rejections", "restart"}
    assert "AllocResp" in str(node.state("device-plugins/kubelet_internal_checkpoint"))
    assert not [word for word in (SECRET, "AllocResp") if word in result.stdout]
    replayed = data(cluster, "snapshot", "--bundle", "-", "--api-version", "v1alpha2", stdin=result.stdout)
    published = recorder.latest(node)
    assert (replayed["zones"], replayed["attributes"]) == (published["zones"], published["attributes"])

    completed = cluster.kubectl("__complete", "nrt", "top", node.name)
    assert completed.splitlines()[0] == node.name
    assert cluster.kubectl("__complete", "nrt", "fit", "pod/d").splitlines()[:-1] == ["pod/db"]


def test_devices_and_tiers_on_a_node_that_aligns_nothing(add_node, recorder, cluster):
    if not cluster.api.find(DRA):
        pytest.skip("resource.k8s.io/v1 came with Kubernetes 1.34")
    node = add_node(topology_policy="none", devices={NIC: [Device("far", [1])]})
    node.start_dra_driver(DRIVER)
    cluster.api.create(
        f"{DRA}/resourceslices", resource_slice(device("gpu0", 1), device("gpu1", 0), name=node.name, node=node.name)
    )
    start_agent(node, "--dra")
    request = {"name": "gpu", "exactly": {"deviceClassName": "gpu"}}
    claim = {"metadata": {"name": node.name}, "spec": {"devices": {"requests": [request]}}}
    claim_path = f"{DRA}/namespaces/default/resourceclaims/{node.name}"
    cluster.api.create(claim_path.rpartition("/")[0], claim)
    try:
        run_pod(node, pod("nic", container(2, extra={NIC: 1})))
        trainer = container(2)
        trainer["resources"]["claims"] = [{"name": "gpu"}]
        created = create_pod(
            node, pod("gpu", trainer, resourceClaims=[{"name": "gpu", "resourceClaimName": node.name}])
        )
        result = {
            "request": "gpu",
            "driver": DRIVER,
            "pool": resource_slice()["spec"]["pool"]["name"],
            "device": "gpu0",
        }
        user = {"resource": "pods", "name": "gpu", "uid": created["metadata"]["uid"]}
        cluster.api.patch(
            f"{claim_path}/status",
            {"status": {"allocation": {"devices": {"results": [result]}}, "reservedFor": [user]}},
        )
        batch = pod(
            "batch", container(None, None, {"kubernetes.io/batch-cpu": 1500, "kubernetes.io/batch-memory": "1Gi"})
        )
        batch["metadata"]["labels"] = {"koordinator.sh/qosClass": "BE"}
        tiers = {"kubernetes.io/batch-cpu": "8000", "kubernetes.io/batch-memory": "8Gi"}
        cluster.api.patch(f"/api/v1/nodes/{node.name}/status", {"status": {"capacity": tiers, "allocatable": tiers}})
        recorder.wait_for(node, RESOURCE, [1, 0])
        recorder.wait_for(node, "cpu", [10, 16])
        run_pod(node, batch)

        rows = {row.split()[1]: row for row in plugin(node, "pods", "--node-name", node.name).stdout.splitlines()}
        assert f"{NIC}=1 (node-1)" in rows["nic"]
        assert f"dra/{DRIVER}=1 (node-1)" in rows["gpu"]
        assert all("no: CPUs and memory away from devices" in rows[name] for name in ("nic", "gpu"))
        assert rows["batch"].split()[-5:] == ["batch", "BE", "1536", "150000us", "1Gi"]

        outside = plugin(cluster, "pods", "--node", node.name, "gpu")
        assert "2: 2,18 (node-0)" in outside.stdout
        assert f"dra/{DRIVER}=1 (node-1)" in outside.stdout
        assert "no: CPUs and memory away from devices" in outside.stdout
        assert f"{DRIVER} (DRA)" in plugin(cluster, "top", node.name).stdout
    finally:
        cluster.api.delete(claim_path)


def test_doctor_finds_what_is_broken(add_node, recorder, cluster):
    node = add_node(memory_policy="None")
    arguments = {"cacheResyncPeriodSeconds": 5, "cache": {"informerMode": "Shared"}}
    profile = {"pluginConfig": [{"name": "NodeResourceTopologyMatch", "args": arguments}]}
    settings = yaml.safe_dump({"kind": "KubeSchedulerConfiguration", "profiles": [profile]})
    cluster.apply(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "numa"}, "data": {"config.yaml": settings}}
    )
    mounts = [{"name": "settings", "mountPath": "/etc/numa"}]
    program = container(args=["kube-scheduler", "--config=/etc/numa/config.yaml"], volumeMounts=mounts)
    run_pod(node, pod("scheduler", program, volumes=[{"name": "settings", "configMap": {"name": "numa"}}]))
    run_pod(node, pod("job", container(exits=0), restartPolicy="Never"), "Succeeded")
    run_pod(node, pod("rejected", container(20)), "Failed")
    delete_pods(node, "rejected")
    assert problems(data(cluster, "doctor", node.name, status=1))["coverage"]["subjects"][0]["name"] == node.name

    time.sleep(1)  # times in the API have whole seconds
    agent = start_agent(node)
    recorder.wait_for_object(node)
    wait_until(
        lambda: cluster.api.find(f"/apis/coordination.k8s.io/v1/namespaces/default/leases/{node.name}"), "a Lease"
    )
    findings = data(cluster, "doctor", node.name, status=1)
    assert "ignoreList" in next(each["mend"] for each in findings if each["check"] == "kai")
    agent.stop()
    too_many = {"name": "cpu", "capacity": "64", "allocatable": "64", "available": "65"}
    cluster.api.patch(
        f"{TOPOLOGIES}/{node.name}",
        [{"op": "replace", "path": "/zones/0/resources/0", "value": too_many}],
    )
    findings = data(cluster, "doctor", node.name, status=1)
    details = {check: each["subjects"][0]["detail"] for check, each in problems(findings).items()}
    assert details.keys() == {"invalid", "capacity", "scheduler", "fingerprints", "rejections"}
    assert details["capacity"] == "cpu 80 in zones, 32 on the Node"
    assert "informerMode Shared" in details["fingerprints"]
    assert details["rejections"].startswith(f"TopologyAffinityError on {node.name}")
    cluster.api.delete("/api/v1/namespaces/default/configmaps/numa")

    # The real kubelet agrees that it cannot start like this.
    short = {"reservedMemory": [{"numaNode": 0, "limits": {"memory": "512Mi"}}]}
    node.restart_kubelet(wait=False, memory_policy="Static", config=short)
    assert node.kubelet.wait(90) != 0
    nobody = cluster.kubeconfig_for_user("nobody")
    found = problems(data(node, "doctor", "--node-name", node.name, "--kubeconfig", nobody, status=1))
    assert found.keys() == {"socket", "reservations", "rbac"}
    assert found["reservations"]["mend"] == "make the memory in reservedMemory add up to 1Gi"
    assert {"name": "leases in default", "detail": "get, create, update"} in found["rbac"]["subjects"]
