"""The built-in client with a kubeconfig as GKE writes it."""

import asyncio
import json
import random
import sys
from pathlib import Path

import pytest

from nrt_operator.cluster.login_plugin import parse_answer
from nrt_operator.errors import NrtError
from nrt_operator.inventory import connection
from nrt_operator.inventory.connection import Connection

VERSION = "client.authentication.k8s.io/v1beta1"
SERVER = "https://127.0.0.1:1"
PLUGIN = f"""#!{sys.executable}
import json, os, pathlib
told = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
with pathlib.Path(__file__).with_name("runs").open("a") as runs:
    runs.write("x")
    status = {{"token": f"{{told['spec']['cluster']['server']}}#{{runs.tell()}}"}}
print(json.dumps(told | {{"status": status | {{"expirationTimestamp": os.environ.get("EXPIRY")}}}}))
"""


@pytest.fixture
def gke(tmp_path, monkeypatch):
    """Writes the kubeconfig with changes, for a machine that has no Unix sockets."""
    monkeypatch.setattr(connection, "_HAS_UNIX_SOCKETS", False)
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "gke-gcloud-auth-plugin").write_text(PLUGIN)
    (tmp_path / "gke-gcloud-auth-plugin").chmod(0o700)

    def write(cluster=None, user=None, **changes):
        plugin = {"apiVersion": VERSION, "command": "gke-gcloud-auth-plugin", "args": None, "env": None}
        plugin |= {"provideClusterInfo": True, "installHint": "Install it\nwith gcloud"}
        config = {
            "current-context": "gke",
            "contexts": [{"name": "gke", "context": {"cluster": "gke", "user": "gke"}}],
            "clusters": [{"name": "gke", "cluster": {"server": SERVER} | (cluster or {})}],
            "users": [{"name": "gke", "user": {"exec": plugin | changes} | (user or {})}],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        return tmp_path / "config"

    return write


def token(path, **options):
    """The token of a first request, after the user has switched to another context."""

    async def read():
        async with Connection(path).open(**options) as cluster:
            path.write_text(json.dumps(json.loads(path.read_text()) | {"current-context": "another"}))
            return (await cluster.headers())["Authorization"].removeprefix("Bearer ")

    return asyncio.run(read())


@pytest.mark.parametrize(("expiry", "runs"), [("", 1), ("2999-01-01T00:00:00Z", 1), ("2001-01-01T00:00:00Z", 2)])
def test_the_plugin_learns_the_cluster_and_runs_again_when_its_token_expires(gke, expiry, runs):
    assert token(gke(env=[{"name": "EXPIRY", "value": expiry}])) == f"{SERVER}#{runs}"


def test_a_token_in_the_file_goes_before_the_plugin(gke):
    assert token(gke(user={"token": "fixed"}, command="absent")) == "fixed"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"command": "absent"}, "absent cannot be run: .*; Install it with gcloud"),
        ({"command": None}, "cannot use the kubeconfig"),
        ({"apiVersion": None}, "its login plugin has no apiVersion"),
        ({"interactiveMode": "Always"}, "needs a terminal"),
        ({"provideClusterInfo": False}, "exited with status 1"),
        ({"user": {"auth-provider": {"name": "gcp"}}}, "auth-provider 'gcp'.*login plugin"),
        ({"cluster": {"proxy-url": "socks5://127.0.0.1:1"}}, "socks5:// proxy; use an http"),
    ],
)
def test_a_failure_is_named_without_advice_to_install_kubectl(gke, changes, words):
    with pytest.raises(NrtError, match=words) as caught:
        token(gke(**changes))
    assert "kubectl" not in str(caught.value)


def test_kubectl_is_not_advised_to_a_command_that_calls_a_kubelet(gke, monkeypatch):
    monkeypatch.setattr(connection, "_HAS_UNIX_SOCKETS", True)
    with pytest.raises(NrtError, match="proxy; use an http"):
        token(gke({"proxy-url": "socks5://127.0.0.1:1"}), for_kubelet=True)


def test_a_plugin_in_the_current_folder_is_not_run(gke, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", ".")
    with pytest.raises(NrtError, match="current folder"):
        token(gke())
    assert not Path("runs").exists()


def test_any_answer_gives_whole_credentials_or_an_error_without_the_secret():
    chance, outcomes = random.Random(1), set()
    values = [None, "", "secret", "secret", 1, [], {"a": 1}, "2030-01-01T00:00:00Z"]
    keys = ["token", "clientCertificateData", "clientKeyData", "expirationTimestamp"]
    for _ in range(2000):
        status = {key: chance.choice(values) for key in chance.sample(keys, chance.randint(0, 3))}
        answer = {"apiVersion": chance.choice([VERSION, VERSION, "v1"]), "status": chance.choice([status, *values[:3]])}
        output = json.dumps(answer).encode()[: chance.choice([None, None, 70])]
        try:
            outcomes.add(frozenset(parse_answer({"command": "login", "apiVersion": VERSION}, output).user))
        except NrtError as error:
            assert "secret" not in str(error)
    pair = frozenset({"client-certificate-data", "client-key-data"})
    assert {frozenset({"token"}), pair} <= outcomes <= {frozenset({"token"}), pair, pair | {"token"}}
