"""What the tests do on the virtual machine. The timeouts are long because its CPU is emulated."""

import contextlib
import json
from pathlib import Path

from sandbox import PODS, TOPOLOGIES, SandboxError, container, delete_pods, pod, run_pod, wait_until
from sandbox.vm import BUSYBOX, NODE_NAME, REPOSITORY
from sandbox.vm.host import step
from sandbox.vm.kernel import Kernel, published_figures

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts/nrt-operator"
NAME = NAMESPACE = "nrt-operator"
TOPOLOGY = f"{TOPOLOGIES}/{NODE_NAME}"
PATIENCE = 300
ROLLOUT_PATIENCE = 900


class Installation:
    """The Helm release."""

    def __init__(self, vm):
        self.vm = vm
        self._failed = False
        vm.kubectl("create", "namespace", NAMESPACE)
        vm.kubectl("label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce=privileged")

    def exists(self):
        return self.vm.run("helm", "status", NAME, "--namespace", NAMESPACE).returncode == 0

    def ensure(self):
        assert not self._failed, "the chart did not install: see the first failure"
        if not self.exists():
            self._failed = True
            self.install(CHART)
            self._failed = False

    def install(self, chart, *settings):
        self._helm("install", chart, f"--set=image.repository={REPOSITORY}", *settings)

    def upgrade(self, *settings):
        self._helm("upgrade", CHART, "--reset-then-reuse-values", *settings)

    def remove(self):
        """Leaves neither pods nor the object."""
        self.vm.helm("uninstall", NAME, "--namespace", NAMESPACE, "--ignore-not-found")
        wait_until(lambda: not self.pods(), "the chart's pods to end", PATIENCE, 1)
        self.vm.run("nrt-operator", "cleanup", "--force")

    def pods(self, component=None):
        selector = f"?labelSelector=app.kubernetes.io/component={component}" if component else ""
        return self.vm.api.items(f"/api/v1/namespaces/{NAMESPACE}/pods{selector}")

    def agent(self):
        """Waits until the agent has one pod, and that is Ready."""

        def ready():
            pods = self.pods("agent")
            return pods[0] if len(pods) == 1 and is_ready(pods[0]) else None

        return wait_until(ready, "the agent to be Ready", PATIENCE, 1)

    def in_agent(self, *command):
        """Names no container, as in the docs. Returns the output."""
        name = self.agent()["metadata"]["name"]
        result = self.vm.run("kubectl", "exec", "--namespace", NAMESPACE, name, "--", *command, timeout=PATIENCE)
        assert result.returncode == 0, f"{command} in the agent:\n{result.stdout}{result.stderr}"
        return result.stdout

    def wait_for_kubelet(self):
        """Waits until `kubectl exec` works again after a restart of the kubelet or containerd."""
        command = "kubectl", "exec", "--namespace", NAMESPACE, self.agent()["metadata"]["name"], "--", "true"
        wait_until(lambda: self.vm.run(*command, timeout=PATIENCE).returncode == 0, "kubectl exec", PATIENCE, 1)

    def _helm(self, verb, *arguments):
        command = "helm", verb, NAME, *arguments, "--namespace", NAMESPACE, "--wait", f"--timeout={ROLLOUT_PATIENCE}s"
        with step(f"helm {verb}"):
            helm = self.vm.spawn(*command)
            wait_until(lambda: self._check_pods() or helm.returncode is not None, "Helm", ROLLOUT_PATIENCE + 60, 1)
        assert helm.returncode == 0, helm.log

    def _check_pods(self):
        """Fails early on a container that Helm would wait for in vain."""
        for each in self.pods():
            for status in container_statuses(each):
                waiting = status["state"].get("waiting", {})
                # kube-scheduler is restarted until its extender answers, which takes long under emulation.
                crashes = status["restartCount"] > 2 and status["name"] != "kube-scheduler"
                hopeless = waiting.get("reason") in ("ErrImagePull", "ImagePullBackOff") or crashes
                assert not hopeless, f"{each['metadata']['name']} cannot start:\n{json.dumps(status, indent=2)}"


def container_statuses(found):
    return [*found["status"].get("initContainerStatuses", ()), *found["status"].get("containerStatuses", ())]


def restarts(found):
    return {status["name"]: status["restartCount"] for status in container_statuses(found)}


def signal_container(vm, found, name, signal):
    (status,) = (each for each in container_statuses(found) if each["name"] == name)
    vm.ssh(f"ctr --namespace k8s.io tasks kill --signal {signal} {status['containerID'].removeprefix('containerd://')}")


def metric_of(vm, found, series):
    """The value of one series of one of the chart's pods."""
    page = vm.kubectl(
        "get", "--raw", f"/api/v1/namespaces/{NAMESPACE}/pods/{found['metadata']['name']}:8080/proxy/metrics"
    )
    return next(float(line.split()[-1]) for line in page.splitlines() if line.startswith(f"{series} "))


def is_ready(found):
    conditions = {each["type"]: each["status"] for each in found["status"].get("conditions", ())}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in found["metadata"]


def guaranteed(name, cpu=1, memory="256Mi", hugepages="16Mi", **spec):
    """A Guaranteed pod with a token, a tmpfs and a subPath of it, which are all mounts in the kubelet's directory."""
    mounts = [{"name": "tmpfs", "mountPath": "/all"}, {"name": "tmpfs", "mountPath": "/part", "subPath": "part"}]
    main = container(cpu, memory, {"hugepages-2Mi": hugepages}, image=BUSYBOX, volumeMounts=mounts)
    return pod(name, main, volumes=[{"name": "tmpfs", "emptyDir": {"medium": "Memory"}}], **spec)


def start(vm, manifest, phase="Running"):
    return run_pod(vm, manifest, phase, PATIENCE)


def delete_workloads(vm):
    if found := vm.api.items(PODS):
        delete_pods(vm, *found, timeout=PATIENCE)


def cgroup_of(vm, running):
    (found,) = (each for each in Kernel.read(vm).containers() if each.pod_uid == running["metadata"]["uid"])
    return found


def agreed_figures(vm):
    """Waits until the object equals what the kernel says, and returns those figures."""
    seen = {}

    def agree():
        seen["kernel"] = Kernel.read(vm).figures()
        seen["object"] = published_figures(vm.api.find(TOPOLOGY) or {"zones": []})
        return seen["kernel"] == seen["object"]

    def differences():
        lines = (
            f"\n  {name}: the object has {seen['object'].get(name)}, the kernel {seen['kernel'].get(name)}"
            for name in sorted(seen["kernel"] | seen["object"])
            if seen["kernel"].get(name) != seen["object"].get(name)
        )
        return f"the object to equal the kernel's capacity, allocatable and available:{''.join(lines)}"

    wait_until(agree, differences, 120, 1)
    return seen["kernel"]


def free_cpus(vm):
    """For each zone, once the object and the kernel agree on all figures."""
    figures = agreed_figures(vm)
    return [figures[f"node-{zone} cpu"][-1] for zone in (0, 1)]


def describe(vm):
    pods = _kubectl(vm, "get", "pods", "--all-namespaces")
    warnings = _kubectl(vm, "events", "--all-namespaces", "--types=Warning").splitlines()
    # Nothing here needs DNS.
    return "\n".join([pods, *[line for line in warnings if "MissingClusterDNS" not in line][-12:]])


def logs(vm):
    """All that helps to explain a failure, by file name."""
    everything = "pods,leases,events,noderesourcetopologies"
    found = {"objects.yaml": _kubectl(vm, "get", everything, "--all-namespaces", "--output=yaml")}
    found |= {process.log_file.name: process.log for process in vm.processes}
    with contextlib.suppress(SandboxError, TimeoutError):  # the guest may be what failed
        found["journal.log"] = vm.ssh("journalctl --no-pager")
        found["containers.log"] = vm.ssh("tail -v -n 300 /var/log/pods/*/*/*.log")
    return found


def _kubectl(vm, *arguments):
    result = vm.run("kubectl", *arguments)
    return result.stdout + result.stderr
