"""etcd and an API server in namespaces of their own: a cluster without its nodes."""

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
from pathlib import Path
from signal import SIGCONT, SIGSTOP
from typing import Self

import yaml

from sandbox import cache
from sandbox.api import AWAY, Api, Json
from sandbox.errors import ApiError, SandboxError
from sandbox.namespace import PACKAGE, Namespace, Word
from sandbox.pki import Authority
from sandbox.place import Place
from sandbox.process import Process
from sandbox.waiting import wait_until

CRDS = PACKAGE.parent / "crds"
TOKEN_SECONDS = 30 * 24 * 3600  # nothing renews them, and a demo may be left running
ETCD_PORT = 2379
ETCD_URL = f"http://127.0.0.1:{ETCD_PORT}"
ETCD_COMMAND = (
    "etcd",
    "--data-dir=/run/etcd",  # a tmpfs
    "--heartbeat-interval=30",  # a lone member still sits out an election before it serves
    "--election-timeout=300",
    f"--listen-client-urls={ETCD_URL}",
    f"--advertise-client-urls={ETCD_URL}",
    "--listen-peer-urls=http://127.0.0.1:2380",
    "--initial-advertise-peer-urls=http://127.0.0.1:2380",
    "--initial-cluster=default=http://127.0.0.1:2380",
)


def write_credentials(folder: Path, authority: Authority, admin_token: str) -> None:
    """One key serves the API server for TLS, for calling kubelets and for signing tokens."""
    identity = authority.issue("kube-apiserver", ["system:masters"])
    (folder / "ca.crt").write_bytes(authority.certificate)
    (folder / "apiserver.crt").write_bytes(identity.certificate)
    (folder / "apiserver.key").write_bytes(identity.key)
    (folder / "tokens.csv").write_text(f"{admin_token},admin,admin,system:masters\n")


def api_server_command(folder: Path, port: int) -> list[str]:
    certificate, key = folder / "apiserver.crt", folder / "apiserver.key"
    return [
        "kube-apiserver",
        f"--etcd-servers={ETCD_URL}",
        "--bind-address=127.0.0.1",
        f"--secure-port={port}",
        "--advertise-address=198.18.0.1",  # must be given, since there is no default route
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.96.0.0/16",
        f"--tls-cert-file={certificate}",
        f"--tls-private-key-file={key}",
        f"--client-ca-file={folder / 'ca.crt'}",
        f"--token-auth-file={folder / 'tokens.csv'}",
        "--authorization-mode=Node,RBAC",
        "--enable-admission-plugins=NodeRestriction",
        # Both rely on the controller manager, which runs only on request.
        "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
        "--allow-privileged",
        "--service-account-issuer=https://sandbox.invalid",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        f"--kubelet-client-certificate={certificate}",
        f"--kubelet-client-key={key}",
        "--kubelet-preferred-address-types=InternalIP",
    ]


class ControlPlane(Place):
    """Runs for the length of a `with` block.

    The API server has one port number inside the cluster's network and, through a relay, on the caller's loopback,
    so every kubeconfig works in both.
    """

    etcd: Process
    api_server: Process

    def __init__(self, kubernetes: str | None = None, api_server_flags: Sequence[str] = ()) -> None:
        """`kubernetes` is a minor version; the default is $SANDBOX_KUBERNETES, else 1.34."""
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
        if hasattr(self, "_namespace"):
            self._namespace.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def env(self) -> dict[str, str]:
        """PATH (this Python's scripts, kubectl, helm), HOME and KUBECONFIG; good for a subprocess outside too."""
        return dict(self._namespace.env)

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
        self.api_server = self.spawn(*api_server_command(self.folder, self.port), *self._api_server_flags)
        self.api_server.wait_until(self._api_ready, "be ready")

    def stop_api_server(self) -> None:
        """Kills it, since on SIGTERM it waits a minute for open watches."""
        self.api_server.kill()

    def back_up_etcd(self) -> None:
        self.etcd.signal(SIGSTOP)
        self._output("cp", "-a", "/run/etcd", "/run/etcd-copy")
        self.etcd.signal(SIGCONT)

    def restore_etcd(self) -> None:
        """Goes back to the copy that `back_up_etcd` made, with its resource versions."""
        self.stop_api_server()
        self.etcd.kill()
        self._output("sh", "-c", "rm -r /run/etcd && mv /run/etcd-copy /run/etcd")
        self._start_etcd()
        self.start_api_server()

    def limit_inotify(self, watches: int) -> None:
        """Binds new watches in this cluster alone."""
        if (process := self._namespace.spawn_inside("limit_inotify", watches)).wait():
            raise SandboxError(f"Cannot limit inotify:\n{process.tail()}")

    def etcdctl(self, *arguments: Word) -> str:
        return self._output("etcdctl", f"--endpoints={ETCD_URL}", *arguments)

    def start_scheduler(
        self, config: Json | None = None, *flags: str, program: Word = "kube-scheduler", prefix: Sequence[Word] = ()
    ) -> Process:
        """`config` holds KubeSchedulerConfiguration fields, such as `profiles`. `prefix` is a command to run it by."""
        path = self.folder / f"scheduler-{next(self._serial)}.json"
        base = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": False},
            "clientConnection": {"kubeconfig": str(self.kubeconfig)},
        }
        path.write_text(json.dumps(base | (config or {})))
        return self.spawn(*prefix, program, f"--config={path}", "--secure-port=0", *flags, name=Path(str(program)).name)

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
        write_credentials(self.folder, self._authority, token)
        self.ca_file = self.folder / "ca.crt"
        self.kubeconfig = self.kubeconfig_for_token(token)
        self.api = self.api_as(token)
        path = os.pathsep.join([sysconfig.get_path("scripts"), str(self.programs), os.environ.get("PATH", os.defpath)])
        self._namespace.env.update(PATH=path, HOME=str(self.folder), KUBECONFIG=str(self.kubeconfig))
        self._start_etcd()
        self.start_api_server()

    def _start_etcd(self) -> None:
        self.etcd = self.spawn(*ETCD_COMMAND)
        self.etcd.wait_until(self._etcd_ready, "be healthy")

    def _etcd_ready(self) -> bool:
        return self.http_get(ETCD_PORT, "/health").status == 200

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
