"""Each trouble gives one message and a true readiness, keeps the last object, and ends by itself with its cause."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc

from sandbox import NRT_OPERATOR, Recorder, amounts, attributes, container, pod, run_pod, wait_until
from tests.support.agents import RunningAgent, wait_until_quiet

WARMED = pod("warmed", container(2), init=[container(10)])
SERVICE = "v1.PodResourcesLister"


@contextmanager
def serving(node, calls):
    """A kubelet directory whose socket answers these calls alone."""
    folder = node.folder / "other"
    (folder / "pod-resources").mkdir(parents=True)
    handlers = {name: grpc.unary_unary_rpc_method_handler(answer) for name, answer in calls.items()}
    server = grpc.server(ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler(SERVICE, handlers)])
    server.add_insecure_port(f"unix:{folder}/pod-resources/kubelet.sock")
    server.start()
    try:
        yield folder
    finally:
        server.stop(0).wait()


def test_a_missing_socket_and_a_damaged_state_file(add_node, recorder):
    node = add_node()
    agent = RunningAgent(node).wait_ready()
    run_pod(node, WARMED)
    recorder.wait_for(node, "cpu", [4, 16])
    since = wait_until_quiet(recorder, node)

    directory = node.kubelet_dir / "pod-resources"
    away = directory.rename(directory.with_name("away"))
    agent.wait_not_ready("there is no kubelet socket at /var/lib/kubelet/pod-resources/kubelet.sock")
    wait_until(lambda: agent.metric("nrt_agent_kubelet_errors_total") > 2, "retries")
    wait_until(lambda: "kubeletDown" in attributes(recorder.latest(node)), "the kubelet to count as down")
    away.rename(directory)
    agent.wait_ready()
    # A kubelet that is starting has no socket either.
    wait_until(lambda: "kubeletDown" not in attributes(recorder.latest(node)), "the kubelet to count as back")
    said = [attributes(version.topology).get("kubeletDown") for version in recorder.versions(node, since)]
    assert said == ["true", None]

    state = node.kubelet_dir / "cpu_manager_state"
    state.write_bytes(state.read_bytes()[:40])
    agent.wait_not_ready("cpu_manager_state is damaged: it is cut short")
    wait_until(lambda: attributes(recorder.latest(node)).get("unreadStateFiles"), "the attribute")
    assert recorder.amounts(node, "cpu") == [4, 16]
    agent.process.stop()
    successor = RunningAgent(node)
    successor.wait_not_ready("keeping the last object until cpu_manager_state can be read")
    run_pod(node, pod("next", container(2)))
    successor.wait_ready()
    recorder.wait_for(node, "cpu", [2, 16])
    assert max(amounts(version.topology, "cpu")[0] for version in recorder.versions(node, since)) == 4
    assert [len(agent.lines(words)) for words in ("no kubelet socket", "is damaged")] == [1, 1]


def test_a_socket_that_may_not_be_opened(cluster, add_node, recorder):
    """As in the chart, the agent is uid 0 with no capabilities, so file modes bind it."""
    node = add_node()
    socket = node.kubelet_dir / "pod-resources/kubelet.sock"
    socket.chmod(0)
    agent = RunningAgent(node, only="/var/lib/kubelet")
    agent.wait_not_ready("permission denied on /var/lib/kubelet/pod-resources/kubelet.sock; run as uid 0")
    assert agent.lines("SELinux")
    assert recorder.latest(node) is None
    socket.chmod(0o700)
    agent.wait_ready()

    (node.kubelet_dir / "memory_manager_state").chmod(0)
    agent.wait_not_ready("memory_manager_state: Permission denied")
    (node.kubelet_dir / "memory_manager_state").chmod(0o600)
    agent.wait_ready()


def test_a_server_without_the_allocatable_call(add_node, recorder):
    node = add_node()
    with serving(node, {"List": lambda request, context: b""}) as folder:
        agent = RunningAgent(node, "--kubelet-dir", folder)
        agent.wait_not_ready("does not implement the pod-resources call GetAllocatableResources")
        wait_until(lambda: agent.metric("nrt_agent_kubelet_errors_total", code="UNIMPLEMENTED") > 2, "retries")
    assert len(agent.lines("does not implement")) == 1
    assert recorder.latest(node) is None


def test_a_kubelet_that_is_always_slow_is_still_believed(add_node, recorder):
    node = add_node()
    with grpc.insecure_channel(f"unix:{node.kubelet_dir}/pod-resources/kubelet.sock") as kubelet:

        def late(call):
            def answer(request, context):
                time.sleep(1)
                return kubelet.unary_unary(f"/{SERVICE}/{call}")(request)

            return answer

        with serving(node, {call: late(call) for call in ("List", "GetAllocatableResources")}) as folder:
            RunningAgent(node, "--kubelet-dir", folder)
            run_pod(node, pod("db", container(4)))
            recorder.wait_for(node, "cpu", [10, 16], timeout=90)


def test_without_configz_the_file_decides_and_a_broken_one_is_waited_out(add_node, recorder):
    node = add_node(topology_policy="restricted")
    config = node.kubelet_dir / "config.yaml"
    whole = config.read_text()
    config.write_text("kind: KubeletConfiguration\n\ttopologyManagerPolicy: none\n")
    agent = RunningAgent(node, "--configz=false")
    agent.wait_not_ready("config.yaml: line 2")
    assert recorder.latest(node) is None
    config.write_text(whole)
    assert attributes(recorder.wait_for_object(node))["topologyManagerPolicy"] == "restricted"


def test_a_403_and_an_api_server_that_is_away(fresh_cluster):
    cluster = fresh_cluster
    cluster.install_crds()
    node = cluster.add_node("n1", topology_policy="restricted")
    agent = RunningAgent(node, "--kubeconfig", cluster.kubeconfig_for_user("agent"))
    agent.wait_not_ready("grant that permission")

    resources = "pods,nodes,leases.coordination.k8s.io,noderesourcetopologies.topology.node.k8s.io"
    cluster.kubectl("create", "clusterrole", "agent", "--verb=*", f"--resource={resources}")
    cluster.kubectl("create", "clusterrolebinding", "agent", "--clusterrole=agent", "--user=agent")
    with Recorder(cluster) as recorder:
        agent.wait_ready()
        assert agent.lines("answers 403; grant `get` on nodes/configz")
        assert attributes(recorder.wait_for_object(node))["topologyManagerPolicy"] == "restricted"

        since = time.monotonic()
        cluster.stop_api_server()
        agent.wait_not_ready("cannot reach the API server")
        cluster.start_api_server()
        agent.wait_ready()
        assert recorder.versions(node, since) == []
        run_pod(node, WARMED, timeout=120)
        recorder.wait_for(node, "cpu", [4, 16])
    assert len(agent.lines("cannot reach the API server")) == 1


def test_a_wrong_start_ends_with_one_line(add_node):
    node = add_node()
    (node.folder / "agent.yaml").write_text("hartbeat: 5s\n")
    for flag, words in [
        (f"--config={node.folder}/agent.yaml", "did you mean 'heartbeat'?"),
        (f"--kubeconfig={node.folder}/agent.yaml", "agent.yaml"),
        ("--kubeconfig=/no/such/file", "/no/such/file"),
    ]:
        result = node.run(NRT_OPERATOR, "agent", flag)
        assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (2, "", 1), result.stderr
        assert words in result.stderr
    RunningAgent(node, "--node-name=elsewhere").wait_not_ready("the cluster has no Node elsewhere")
