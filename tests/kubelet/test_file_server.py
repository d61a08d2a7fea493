"""The real `nrt-operator kubelet-files`, asked through the agent's client."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from nrt_operator.errors import InputError, NrtError
from nrt_operator.kubelet.files import ServedFiles
from sandbox import NRT_OPERATOR

SECRETS = ("pki/kubelet.key", "config.json", "kubeconfig", "pods-api/token", "config.yaml.d/notes.txt")


@pytest.fixture
def root():
    """Short, since a socket's path may have 107 bytes."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.fixture
def server(root):
    paths = "--kubelet-dir", root / "kubelet", "--device-plugins-dir", root / "kubelet/device-plugins"
    command = NRT_OPERATOR, "kubelet-files", "--kubelet-files", root / "files.sock", *paths
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert "serving" in process.stderr.readline()
        yield process
        process.terminate()


@pytest.fixture
def files(root, server):
    return ServedFiles(root / "files.sock")


def write(root, name, text):
    """By rename, as the kubelet does."""
    path = root / "kubelet" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    (root / "new").write_text(text)
    return (root / "new").replace(path)


def read(files, path):
    with open(path, opener=files.open) as file:
        return file.read()


@pytest.mark.parametrize(
    "name",
    [
        "cpu_manager_state",
        "memory_manager_state",
        "device-plugins/kubelet_internal_checkpoint",
        "config.yaml",
        "config.yaml.d/10-numa.conf",
    ],
)
def test_each_reading_is_as_new_as_its_request(root, files, name):
    assert read(files, write(root, name, "first")) == "first"
    shutil.rmtree(root / "kubelet")
    assert read(files, write(root, name, "second")) == "second"


@pytest.mark.parametrize("name", SECRETS)
def test_no_other_file_is_served(root, files, name):
    with pytest.raises(InputError, match="none of the files"):
        read(files, write(root, name, "secret"))


def test_a_directory_under_a_served_name_is_not_handed_over(root, files):
    path = write(root, "cpu_manager_state/file", "").parent
    with pytest.raises(InputError, match="not a regular file"):
        files.open(path, os.O_RDONLY)


def test_a_missing_file_is_reported_as_missing(root, files):
    with pytest.raises(FileNotFoundError):
        read(files, root / "kubelet/cpu_manager_state")


def test_files_that_are_asked_for_together_succeed_or_fail_each_alone(root, files):
    secret, missing = write(root, SECRETS[0], "secret"), root / "kubelet/cpu_manager_state"
    state = write(root, "memory_manager_state", "state")
    with files.opener([secret, missing, state]) as opener:
        with pytest.raises(InputError, match="none of the files"):
            opener(str(secret), os.O_RDONLY)
        with pytest.raises(FileNotFoundError):
            opener(str(missing), os.O_RDONLY)
        with open(state, opener=opener) as file:
            assert file.read() == "state"
    with files.opener([state]):
        held = len(list(Path("/proc/self/fd").iterdir()))
    assert len(list(Path("/proc/self/fd").iterdir())) == held - 1, "a file that is not read is closed"


@pytest.mark.parametrize(
    "message",
    [
        b"",
        b"\xff",
        b"[]",
        b'{"open": 1}',
        b'{"open": [1]}',
        b'{"open": ["a", "b", "c", "d"]}',
        b'{"open": "a\\u0000"}',
        b"[" * 100_000,
    ],
    ids=len,
)
def test_a_malformed_request_leaves_the_server_running(root, files, message):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
        client.connect(str(root / "files.sock"))
        client.send(message)
        assert client.recv(1000).startswith(b'{"err')
    assert read(files, write(root, "cpu_manager_state", "state")) == "state"


def test_the_error_names_the_container_when_it_is_gone(root, server, files):
    server.terminate()
    assert server.wait() == 0
    with pytest.raises(NrtError, match="does not answer"):
        read(files, write(root, "cpu_manager_state", "state"))
