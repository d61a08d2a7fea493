"""What is fetched or compiled once and kept in the user's cache folder."""

import asyncio
import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from sandbox.errors import SandboxError

DEFAULT_KUBERNETES = "1.34"
WIRE = Path(__file__).with_name("wire")


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "nrt-operator-sandbox"


def kubernetes_minor() -> str:
    return os.environ.get("SANDBOX_KUBERNETES") or DEFAULT_KUBERNETES


def programs(kubernetes: str | None = None) -> Path:
    """The folder that holds etcd, helm and the Kubernetes programs of one minor version."""
    minor = kubernetes or kubernetes_minor()
    packages = [*(f"kubernetes-{part} {minor}.*" for part in ("server", "node", "client")), "kubernetes-helm", "etcd"]
    return _from_conda_forge(f"kubernetes-{minor}", f"Kubernetes {minor}, etcd and Helm", packages) / "bin"


def promtool() -> Path:
    """The one on PATH, else Debian's or Ubuntu's, unpacked without root. conda-forge's prometheus lacks it."""
    if installed := shutil.which("promtool"):
        return Path(installed)
    if not shutil.which("apt-get"):
        raise SandboxError("The alert rules are tested with promtool: install Prometheus, and put promtool on PATH")
    return _cached("promtool", _unpack_promtool) / "usr/bin/promtool"


def faketime() -> Path:
    """The library that, preloaded, moves one process's clock."""
    return _from_conda_forge("faketime", "libfaketime", ["libfaketime"]) / "lib/faketime/libfaketimeMT.so.1"


def descriptors() -> Path:
    """The stand-ins' .proto files, compiled."""
    sources = sorted(WIRE.glob("*.proto"))
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()

    def compile_into(folder: Path) -> None:
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{WIRE}", f"--descriptor_set_out={folder}/descriptors"]
        subprocess.run([*protoc, *sources], check=True)

    return _cached(f"wire-{digest[:12]}", compile_into) / "descriptors"


def _cached(name: str, fill: Callable[[Path], object]) -> Path:
    """Of several processes one fills the folder while the others wait. An interrupted fill starts afresh."""
    folder = cache_folder() / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (folder.parent / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            (folder / "complete").touch()
    return folder


def _unpack_promtool(folder: Path) -> None:
    print(f"Fetching promtool with apt-get into {folder}", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "lists/partial").mkdir(parents=True)
        apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={scratch}/lists", "-o", f"Dir::Cache={scratch}"]
        subprocess.run([*apt, "update"], check=False)  # one broken source need not be the one with the package
        for package in ("promtool", "prometheus"):  # it has had a package of its own since Debian 13
            download = subprocess.run([*apt, "download", package], cwd=scratch, capture_output=True, text=True)
            if not download.returncode:
                subprocess.run(["dpkg-deb", "--extract", *Path(scratch).glob("*.deb"), folder], check=True)
                return
    raise SandboxError(f"Cannot fetch promtool; install it and put it on PATH. apt-get said: {download.stderr}")


def _from_conda_forge(name: str, what: str, packages: list[str]) -> Path:
    return _cached(name, lambda prefix: asyncio.run(_install(what, packages, prefix)))


async def _install(what: str, packages: list[str], prefix: Path) -> None:
    import rattler  # slow to load, and needed once

    print(f"Fetching {what} from conda-forge into {prefix}", file=sys.stderr)
    try:
        records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, show_progress=sys.stderr.isatty())
    except Exception as error:  # rattler's errors share no base class
        raise SandboxError(f"Cannot install {what} from conda-forge: {error}") from error
