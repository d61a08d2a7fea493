"""etcd and an API server in namespaces of their own."""

import base64
import itertools
import json
import os
import secrets
import shutil
import socket
import sysconfig
import tempfile
from collections.abc import Sequence
from ipaddress import IPv4Address
from pathlib import Path
from typing import Self, Unpack

import yaml

from sandbox import cache, control_plane
from sandbox.api import AWAY, Api, Json
from sandbox.errors import ApiError, SandboxError
from sandbox.hardware import Devices, Hardware
from sandbox.kubelet_config import KubeletSettings
from sandbox.namespace import PACKAGE, Namespace, Word
from sandbox.node import Node
from sandbox.pki import Authority
from sandbox.place import Place
from sandbox.process import Process
from sandbox.waiting import wait_until

CRDS = PACKAGE.parent / "crds"
NODE_NETWORK = IPv4Address("198.18.0.1")  # set aside for tests by RFC 2544; a kubelet refuses a loopback address
TOKEN_SECONDS = 30 * 24 * 3600  # nothing renews them, and a demo may be left running


class Cluster(Place):
    """Runs for the length of a `with` block.

    The API server has one port number inside the cluster's network and, through a relay, on the caller's loopback,
    so every kubeconfig works in both.
    """

    etcd: Process
    api_server: Process

    def __init__(self, kubernetes: str | None = None, api_server_flags: Sequence[str] = ()) -> None:
        """`kubernetes` is a minor version; the default is $SANDBOX_KUBERNETES, else 1.34."""
        self.nodes: dict[str, Node] = {}
        self._kubernetes = kubernetes
        self._api_server_flags = api_server_flags
        self._authority = Authority()
        self._serial = itertools.count(1)
        self._ports = itertools.count(20000)
        self._clients: list[Api] = []

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix="sandbox-")).resolve()
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for client in self._clients:
            client.close()
        for node in self.nodes.values():
            node.power_off()
        if hasattr(self, "_namespace"):
            self._namespace.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def env(self) -> dict[str, str]:
        """PATH (this Python's scripts, kubectl, helm), HOME and KUBECONFIG; good for a subprocess outside too."""
        return dict(self._namespace.env)

    def add_node(
        self,
        name: str,
        hardware: Hardware | None = None,
        *,
        devices: Devices | None = None,
        static_pods: Sequence[Json] = (),
        **settings: Unpack[KubeletSettings],
    ) -> Node:
        """Returns once the Node is Ready and shows its devices."""
        if name in self.nodes:
            raise SandboxError(f"There is a node {name} already: remove it first")
        serial, hardware = next(self._serial), hardware or Hardware()
        node = self.nodes[name] = Node(self, name, str(NODE_NETWORK + serial), self.folder / f"node{serial}", hardware)
        try:
            node.boot(
                self._namespace, hardware.default_devices() if devices is None else devices, static_pods, settings
            )
        except Exception:
            node.remove()
            raise
        return node

    def kubectl(self, *arguments: Word, stdin: str = "") -> str:
        """Returns the output, or raises SandboxError. For the exit status use `run("kubectl", ...)`."""
        return self._output("kubectl", *arguments, stdin=stdin)

    def helm(self, *arguments: Word) -> str:
        return self._output("helm", *arguments)

    def apply(self, *sources: Path | Json) -> None:
        """Applies files and objects."""
        documents = [source.read_text() if isinstance(source, Path) else json.dumps(source) for source in sources]
        self.kubectl("apply", "-f", "-", stdin="".join(f"---\n{document}\n" for document in documents))

    def install_crds(self, *sources: Path | Json) -> None:
        """Applies CRDs, by default the project's, and waits until discovery lists each served version."""
        sources = sources or tuple(sorted(CRDS.glob("*.yaml")))
        self.apply(*sources)
        for source in sources:
            for crd in filter(None, yaml.safe_load_all(source.read_text()) if isinstance(source, Path) else [source]):
                self._wait_until_served(crd["spec"])

    def kubeconfig_for_user(self, user: str, groups: Sequence[str] = ()) -> Path:
        """The user may do nothing until a role is bound to them."""
        certificate, key = (base64.b64encode(pem).decode() for pem in self._authority.issue(user, groups))
        return self._write_kubeconfig({"client-certificate-data": certificate, "client-key-data": key})

    def kubeconfig_for_token(self, token: str, namespace: str = "default") -> Path:
        return self._write_kubeconfig({"token": token}, namespace)

    def token(self, service_account: str, namespace: str = "default", *, pod: str = "", node: str = "") -> str:
        """A ServiceAccount's token, bound to a Node or to a pod (and so to its node) if one is named."""
        kind, name = ("Pod", pod) if pod else ("Node", node)
        spec = {"boundObjectRef": {"apiVersion": "v1", "kind": kind, "name": name}} if name else {}
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{service_account}/token"
        return str(self.api.create(path, {"spec": spec | {"expirationSeconds": TOKEN_SECONDS}})["status"]["token"])

    def api_as(self, token: str) -> Api:
        client = Api(lambda: self._namespace.connect(self.port, timeout=60), self._authority.certificate, token)
        self._clients.append(client)
        return client

    def free_port(self) -> int:
        """A port that nothing else in the cluster's network was given. All nodes share that network."""
        return next(self._ports)

    def open_socket(self) -> socket.socket:
        """A TCP socket in the cluster's network, with which the caller can connect or listen there."""
        return self._namespace.open_socket()

    def start_api_server(self) -> None:
        self.api_server = self.spawn(*control_plane.api_server_command(self.folder, self.port), *self._api_server_flags)
        self.api_server.wait_until(self._api_ready, "be ready")

    def stop_api_server(self) -> None:
        """Kills it, since on SIGTERM it waits a minute for open watches."""
        self.api_server.kill()

    def limit_inotify(self, watches: int) -> None:
        """Binds new watches in this cluster alone."""
        if (process := self._namespace.spawn_inside("limit_inotify", watches)).wait():
            raise SandboxError(f"Cannot limit inotify:\n{process.tail()}")

    def etcdctl(self, *arguments: Word) -> str:
        return self._output("etcdctl", f"--endpoints={control_plane.ETCD_URL}", *arguments)

    def start_scheduler(self, config: Json | None = None, *flags: str, program: Word = "kube-scheduler") -> Process:
        """`config` holds KubeSchedulerConfiguration fields, such as `profiles`."""
        path = self.folder / f"scheduler-{next(self._serial)}.json"
        base = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": False},
            "clientConnection": {"kubeconfig": str(self.kubeconfig)},
        }
        path.write_text(json.dumps(base | (config or {})))
        return self.spawn(program, f"--config={path}", "--secure-port=0", *flags)

    def start_controller_manager(self, *flags: str) -> Process:
        """Without it nothing collects garbage, ends a namespace or makes the pods of a workload."""
        return self.spawn(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            "--leader-elect=false",
            "--secure-port=0",
            "--flex-volume-plugin-dir=/run/volume-plugins",
            *flags,
        )

    def _start(self) -> None:
        with socket.create_server(("127.0.0.1", 0), backlog=128) as listener:
            self.port: int = listener.getsockname()[1]
            self.url = f"https://127.0.0.1:{self.port}"
            self._namespace = Namespace.for_cluster(self.folder, self.port)
            self._namespace.spawn_inside("relay", stdin=listener.fileno())
        self.programs = cache.programs(self._kubernetes)
        token = secrets.token_hex(16)
        control_plane.write_credentials(self.folder, self._authority, token)
        self.ca_file = self.folder / "ca.crt"
        self.kubeconfig = self.kubeconfig_for_token(token)
        self.api = self.api_as(token)
        path = os.pathsep.join([sysconfig.get_path("scripts"), str(self.programs), os.environ.get("PATH", os.defpath)])
        self._namespace.env.update(PATH=path, HOME=str(self.folder), KUBECONFIG=str(self.kubeconfig))
        self.etcd = self.spawn(*control_plane.ETCD_COMMAND)
        self.etcd.wait_until(self._etcd_ready, "be healthy")
        self.start_api_server()

    def _etcd_ready(self) -> bool:
        return self.http_get(control_plane.ETCD_PORT, "/health").status == 200

    def _api_ready(self) -> bool:
        try:
            self.api.request("GET", "/readyz")
            return self.api.find("/api/v1/namespaces/default") is not None
        except (ApiError, *AWAY):
            return False

    def _wait_until_served(self, crd: Json) -> None:
        plural = crd["names"]["plural"]
        groups = [f"/apis/{crd['group']}/{version['name']}" for version in crd["versions"] if version["served"]]

        def served(group: str) -> bool:
            listed = any(resource["name"] == plural for resource in (self.api.find(group) or {}).get("resources", ()))
            return listed and self.api.find(f"{group}/{plural}?limit=1") is not None

        wait_until(lambda: all(map(served, groups)), f"{plural} to be served")

    def _output(self, *command: Word, stdin: str = "") -> str:
        result = self.run(*command, stdin=stdin, timeout=180)
        if result.returncode:
            raise SandboxError(f"{' '.join(result.args)} ended with status {result.returncode}:\n{result.stderr}")
        return result.stdout

    def _write_kubeconfig(self, credentials: Json, namespace: str = "default") -> Path:
        path = self.folder / f"kubeconfig-{next(self._serial)}"
        server = {"server": self.url, "certificate-authority": str(self.ca_file)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "contexts": [
                {"name": "sandbox", "context": {"cluster": "sandbox", "user": "user", "namespace": namespace}}
            ],
            "clusters": [{"name": "sandbox", "cluster": server}],
            "users": [{"name": "user", "user": credentials}],
        }
        path.touch(mode=0o600)
        path.write_text(json.dumps(config))
        return path
