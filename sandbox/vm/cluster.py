"""The sandbox's control plane, with the virtual machine as its node."""

import json
from collections.abc import Sequence
from pathlib import Path

from sandbox import control_plane
from sandbox.api import NODES
from sandbox.cluster import Cluster
from sandbox.process import Process
from sandbox.vm import guest
from sandbox.vm.disk import make_disk
from sandbox.vm.guest import API_ADDRESS, NODE_ADDRESS, NODE_NAME, POD_NETWORK, TAP
from sandbox.vm.host import run, step


class VmCluster(Cluster):
    """Entering it returns once the node is Ready. The scheduler and the controller manager run too.

    QEMU and its link to the guest are inside the cluster's namespaces, so the guest can reach nothing else.
    """

    qemu: Process
    """Its log is the guest's console."""

    def __init__(self, images: Sequence[Path]) -> None:
        super().__init__()
        self._images = images

    def ssh(self, script: str) -> str:
        """Runs a shell script on the node as root. Returns the output, or raises SandboxError."""
        options = {
            "IdentityFile": self.folder / "ssh-key",
            "IdentityAgent": "none",
            "StrictHostKeyChecking": "no",
            "UserKnownHostsFile": "/dev/null",
            "LogLevel": "ERROR",
            "ConnectTimeout": 60,
            # A login takes seconds under emulation.
            "ControlMaster": "auto",
            "ControlPath": "/run/ssh-socket",
            "ControlPersist": "yes",
        }
        flags = [f"-o{name}={value}" for name, value in options.items()]
        return self._output("ssh", "-F", "none", *flags, f"root@{NODE_ADDRESS}", f"set -e; {script}")

    def start_api_server(self) -> None:
        """Unlike the sandbox's, it serves the guest too, and gives pods their tokens."""
        usual = control_plane.api_server_command(self.folder, self.port)
        self.api_server = self.spawn(
            *(word for word in usual if not word.startswith("--disable-admission-plugins")),
            "--bind-address=0.0.0.0",
            "--enable-aggregator-routing",  # without a kube-proxy, it must call a Service's endpoints itself
            f"--tls-sni-cert-key={self.folder}/service.crt,{self.folder}/service.key:{API_ADDRESS}",
        )
        self.api_server.wait_until(self._api_ready, "be ready")

    def _start(self) -> None:
        self._make_keys()
        super()._start()
        with step("Making the node's disk"):
            make_disk(self.folder, self.programs / "kubelet", self._images, self._node_files())
        with step("Booting the node"):
            self._make_link()
            self.qemu = self.spawn(*guest.qemu_command(self.folder), name="console")
            self.start_scheduler()
            self.start_controller_manager(
                f"--root-ca-file={self.folder}/service.crt",
                "--use-service-account-credentials",
                "--node-monitor-grace-period=5m",
            )
            self.qemu.wait_until(self._node_ready, "show a Ready node", timeout=600)

    def _make_keys(self) -> None:
        """A key for ssh, and a self-signed certificate for the address at which the guest finds the API server."""
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "ssh-key", cwd=self.folder)
        key = "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "service.key"
        names = "-subj", "/CN=kubernetes", "-addext", f"subjectAltName=IP:{API_ADDRESS}"
        usage = "-addext", "keyUsage=keyCertSign,digitalSignature"
        run("openssl", "req", "-x509", *key, *names, *usage, "-out", "service.crt", cwd=self.folder)

    def _make_link(self) -> None:
        commands = (
            f"tuntap add {TAP} mode tap",
            f"address add {API_ADDRESS}/24 dev {TAP}",
            f"link set {TAP} up",
            f"route add {POD_NETWORK} via {NODE_ADDRESS}",
        )
        self._output("ip", "-batch", "-", stdin="\n".join(commands))

    def _node_files(self) -> dict[str, str]:
        kubeconfig = json.loads(self.kubeconfig_for_user(f"system:node:{NODE_NAME}", ["system:nodes"]).read_text())
        kubeconfig["clusters"][0]["cluster"] = {
            "server": f"https://{API_ADDRESS}:{self.port}",
            "certificate-authority": "/etc/kubernetes/service.crt",
        }
        return guest.config_files(self.port) | {
            "etc/kubernetes/ca.crt": self.ca_file.read_text(),
            "etc/kubernetes/service.crt": (self.folder / "service.crt").read_text(),
            "etc/kubernetes/kubelet.conf": json.dumps(kubeconfig),
            "root/.ssh/authorized_keys": (self.folder / "ssh-key.pub").read_text(),
        }

    def _node_ready(self) -> bool:
        conditions = (self.api.find(f"{NODES}/{NODE_NAME}") or {}).get("status", {}).get("conditions", ())
        return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)
