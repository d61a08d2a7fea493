"""A kubeconfig means to the commands what it means to kubectl, which is the judge."""

import json
import os
import subprocess
import sys

import psutil
import pytest

from sandbox import NRT_OPERATOR, TOPOLOGIES, wait_until

PLUGIN = """#!/bin/sh
echo "Open the login page" >&2
case $KUBERNETES_EXEC_INFO in *https://127.0.0.1*) ;; *) exit 3;; esac
echo '{{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {{"token": "{token}"}}}}'
exit {status}
"""


@pytest.fixture
def variant(cluster, tmp_path):
    """Writes the admin's kubeconfig with one change, and returns the environment that uses it."""
    config = json.loads(cluster.kubeconfig.read_text())
    user, path = config["users"][0]["user"], tmp_path / "config"

    def make(kind):
        env, encoding = cluster.env | {"KUBECONFIG": str(path), "HOME": str(tmp_path), "TMPDIR": "/tmp"}, "utf-8"
        if kind == "as":
            user["as"] = "nobody"
        elif kind.endswith("plugin"):
            (tmp_path / "login").write_text(PLUGIN.format(token=user.pop("token"), status=int(kind != "plugin")))
            (tmp_path / "login").chmod(0o700)
            user["exec"] = {
                "apiVersion": "client.authentication.k8s.io/v1",
                "command": "./login",
                "provideClusterInfo": True,
                "interactiveMode": "Never",
            }
        elif kind == "netrc":
            (tmp_path / ".netrc").write_text("default login me password secret\n")
        elif kind == "empty file":
            (tmp_path / "empty").touch()
            env["KUBECONFIG"] = f"{tmp_path / 'empty'}{os.pathsep}{path}"
        elif kind == "UTF-16":
            encoding = "utf-16"
        elif kind == "dead socks proxy":
            config["clusters"][0]["cluster"]["proxy-url"] = "socks5://127.0.0.1:1"
        path.write_text(json.dumps(config), encoding)
        return env

    return make


def run(env, *command):
    return subprocess.run(command, env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL)


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("as", 'User "nobody" cannot list'),
        ("plugin", "Open the login page"),
        ("failing plugin", "kubectl cannot log in"),
        ("netrc", ""),
        ("empty file", ""),
        ("UTF-16", ""),
        ("dead socks proxy", "127.0.0.1:1"),
    ],
)
def test_the_outcome_is_kubectls(variant, kind, words):
    env = variant(kind)
    theirs, ours = run(env, "kubectl", "get", "--raw", TOPOLOGIES), run(env, NRT_OPERATOR, "top")
    assert (ours.returncode, words in ours.stderr) == (2 * bool(theirs.returncode), True), ours.stderr
    assert "anonymous" not in ours.stderr


@pytest.mark.parametrize(
    ("kind", "status", "words"),
    [
        ("as", 2, 'User "nobody"'),
        ("plugin", 2, "provideClusterInfo, which the built-in client does not support"),
        ("netrc", 0, ""),
        ("empty file", 0, ""),
        ("UTF-16", 0, ""),
        ("dead socks proxy", 2, "cannot use a socks5:// proxy"),
    ],
)
def test_without_kubectl_a_setting_works_or_is_refused_by_name(variant, kind, status, words):
    ours = run(variant(kind) | {"PATH": os.path.dirname(sys.executable)}, NRT_OPERATOR, "top")  # noqa: PTH120
    assert (ours.returncode, words in ours.stderr) == (status, True), ours.stderr


def test_cleanup_deletes_nothing_that_the_impersonated_user_may_not(scene, variant):
    scene.publish("left-over")
    assert run(variant("plain"), NRT_OPERATOR, "--as", "nobody", "cleanup").returncode == 2
    assert scene.find("left-over")


def test_kubectl_ends_with_a_command_that_is_killed(variant):
    with subprocess.Popen([NRT_OPERATOR, "top", "--watch"], env=variant("plain"), stdout=subprocess.DEVNULL) as top:
        children = psutil.Process(top.pid).children
        wait_until(lambda: any(child.name() == "sh" for child in children()), "kubectl and its watchdog")
        started = children()
        top.kill()
    wait_until(lambda: all(not each.is_running() or each.status() == "zombie" for each in started), "kubectl to end")
