"""What the virtual machine needs of the host, and how commands run there."""

import contextlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from sandbox.errors import SandboxError

PACKAGES = {
    "buildah": "buildah",
    "git": "git",
    "ip": "iproute2",
    "mkfs.ext4": "e2fsprogs",
    "mmdebstrap": "mmdebstrap",
    "openssl": "openssl",
    "qemu-system-x86_64": "qemu-system-x86",
    "ssh": "openssh-client",
}
"""Each program, with the Debian package that holds it."""


def check_host() -> None:
    if platform.machine() != "x86_64":
        raise SandboxError("The virtual machine runs this host's Kubernetes programs, so the host must be amd64")
    if os.geteuid():
        raise SandboxError("Building the images and the node's disk needs root: sudo make test-node")
    if missing := [package for program, package in PACKAGES.items() if not shutil.which(program)]:
        raise SandboxError(f"The virtual machine needs more packages: apt-get install {' '.join(missing)}")


def run(*command: str | Path, cwd: Path | None = None) -> str:
    """Returns the output. The command gets a mount namespace, so that a failure leaves no mounts behind."""
    words = [str(word) for word in command]
    result = subprocess.run(
        ["unshare", "--mount", *words], cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if result.returncode:
        last_lines = "\n".join((result.stdout + result.stderr).splitlines()[-40:])
        raise SandboxError(f"{shlex.join(words)} ended with status {result.returncode}:\n{last_lines}")
    return result.stdout.strip()


@contextlib.contextmanager
def step(what: str) -> Iterator[None]:
    """Reports a slow step as it starts and ends."""
    start = time.monotonic()
    print(f"\n{what} ...", file=sys.stderr, flush=True)
    yield
    print(f"{what}: {time.monotonic() - start:.0f} s", file=sys.stderr, flush=True)
