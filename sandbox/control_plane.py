"""The command lines of etcd and the API server."""

from pathlib import Path

from sandbox.pki import Authority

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
