"""The two Debian systems that are slow to build, and so are cached: the image's base and the node's root."""

import hashlib
from pathlib import Path

from sandbox.cache import _cached
from sandbox.vm.host import run, step

_COMMON = (
    "--variant=apt",
    "--keyring=/usr/share/keyrings/debian-archive-keyring.gpg",
    # The host's mirror may be a snapshot.
    '--aptopt=Acquire::Check-Valid-Until "false"',
    '--aptopt=Acquire::Check-Date "false"',
    "--dpkgopt=force-unsafe-io",
    *(f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in ("doc", "man", "locale")),
)


def python_base() -> Path:
    """A folder with root.tar, which stands in for python:3.11-slim, and a static busybox."""
    return _bootstrap(
        "python",
        "bookworm",
        "--include=python3,python3-venv,python3-pip,python-is-python3,ca-certificates,busybox-static",
        # python:3.11-slim has no bytecode either.
        '--customize-hook=find "$1/usr" -name __pycache__ -prune -exec rm -r {} +',
        '--customize-hook=mv "$1/bin/busybox" busybox',
    )


def node_root() -> Path:
    """A folder with root.tar, which holds systemd, containerd, runc and Debian's kernel."""
    return _bootstrap(
        "node",
        "trixie",
        "--include=systemd-sysv,udev,dbus,kmod,procps,iproute2,iptables,openssh-server,linux-image-cloud-amd64",
        "--include=containerd,runc,containernetworking-plugins,apparmor",
        # Debian's initrd is never booted, and this makes it quick to build.
        '--essential-hook=mkdir -p "$1/etc/initramfs-tools/conf.d"',
        '--essential-hook=echo MODULES=list >"$1/etc/initramfs-tools/conf.d/small"',
    )


def _bootstrap(name: str, suite: str, *options: str) -> Path:
    arguments = [*_COMMON, *options, suite, "root.tar"]

    def build(folder: Path) -> None:
        with step(f"Building Debian {suite} into {folder}"):
            run("mmdebstrap", "--mode=root", *arguments, *_host_mirror(), cwd=folder)

    return _cached(f"vm-{name}-{hashlib.sha256(repr(arguments).encode()).hexdigest()[:12]}", build)


def _host_mirror() -> list[str]:
    """The Debian mirror that the host's apt uses, if any. Without one mmdebstrap uses Debian's own."""
    return run("apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian", "Created-By: Packages").split()[:1]
