"""However its owner ends, a sandbox leaves no process, mount or file behind."""

import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from sandbox import wait_until

REPOSITORY = Path(__file__).parents[2]
OWNER = """
import signal, sys
from sandbox import Cluster

signal.signal(signal.SIGINT, signal.default_int_handler)
with Cluster() as cluster:
    node = cluster.add_node("n1")
    node.spawn("sleep", 600).signal(signal.SIGSTOP)
    print(cluster.folder, flush=True)
    sys.stdin.readline()
"""
# The limit is that of the user namespace made here, not the machine's.
WITHOUT_USER_NAMESPACES = """
import os, sys
from pathlib import Path
from inside.linux import Clone, unshare

user, group = os.geteuid(), os.getegid()
unshare(Clone.USER)
Path("/proc/self/setgroups").write_text("deny")
Path("/proc/self/uid_map").write_text(f"0 {user} 1")
Path("/proc/self/gid_map").write_text(f"0 {group} 1")
Path("/proc/sys/user/max_user_namespaces").write_text("0")
os.chdir("..")
os.execv(sys.executable, [sys.executable, "-m", "sandbox.demo"])
"""

pytestmark = pytest.mark.usefixtures("own_cluster")


def lives(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_nothing_is_left(ending):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", OWNER], cwd=REPOSITORY, **pipes) as owner:
        folder = Path(owner.stdout.readline().strip())
        started = psutil.Process(owner.pid).children(recursive=True)
        assert {"etcd", "kube-apiserver", "kubelet", "sleep"} <= {process.name() for process in started}
        assert folder.name not in Path("/proc/self/mountinfo").read_text()
        owner.send_signal(ending)
        owner.wait(60)

    if ending == signal.SIGKILL:
        wait_until(lambda: not any(map(lives, started)), "the sandbox to end by itself")
    assert not list(filter(lives, started))
    assert not folder.exists()


def test_without_user_namespaces_the_demo_names_the_mend_and_shows_this_machine():
    result = subprocess.run(
        [sys.executable, "-c", WITHOUT_USER_NAMESPACES], cwd=REPOSITORY / "sandbox", capture_output=True, text=True
    )
    assert "kernel.apparmor_restrict_unprivileged_userns=0" in result.stderr
    assert "Traceback" not in result.stderr
    assert "node-0" in result.stdout
    assert result.returncode == 0
