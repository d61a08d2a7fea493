"""A kubeconfig means to the commands what it means to kubectl, which is the judge."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager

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
        elif kind == "long TMPDIR":
            (folder := tmp_path / ("é" * 60)).mkdir()
            env["TMPDIR"] = str(folder)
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
        ("as", "the chart's reader role"),
        ("long TMPDIR", ""),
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
        ("plugin", 0, "Open the login page"),
        ("failing plugin", 2, "login exited with status 1"),
        ("netrc", 0, ""),
        ("empty file", 0, ""),
        ("UTF-16", 0, ""),
        ("dead socks proxy", 2, "cannot use a socks5:// proxy; install kubectl"),
    ],
)
def test_without_kubectl_a_setting_works_or_is_refused_by_name(variant, kind, status, words):
    ours = run(variant(kind) | {"PATH": os.path.dirname(sys.executable)}, NRT_OPERATOR, "top")  # noqa: PTH120
    assert (ours.returncode, words in ours.stderr) == (status, True), ours.stderr


def test_cleanup_deletes_nothing_that_the_impersonated_user_may_not(scene, variant):
    scene.publish("left-over")
    assert run(variant("plain"), NRT_OPERATOR, "--as", "nobody", "cleanup").returncode == 2
    assert scene.find("left-over")


def test_a_login_plugin_is_told_what_kubectl_tells_it(variant, tmp_path):
    env = variant("plugin")
    config = json.loads((tmp_path / "config").read_text())
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}
    config["clusters"][0]["cluster"] |= {"extensions": [extension], "disable-compression": True}
    (tmp_path / "config").write_text(json.dumps(config))
    login = tmp_path / "login"
    login.write_text(login.read_text().replace("\n", '\nprintf %s "$KUBERNETES_EXEC_INFO" > "$HOME/told"\n', 1))
    run(env, "kubectl", "get", "--raw", TOPOLOGIES)
    theirs = json.loads((tmp_path / "told").read_text())
    (tmp_path / "told").unlink()
    run(env | {"PATH": os.path.dirname(sys.executable)}, NRT_OPERATOR, "top")  # noqa: PTH120
    assert json.loads((tmp_path / "told").read_text()) == theirs


@contextmanager
def watching(env, log):
    """Gives `top --watch` once it shows the object `shown`, and the folder that is its TMPDIR."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, log.open("w") as output:
        options = {"env": env | {"TMPDIR": folder}, "stdout": output, "stderr": output, "start_new_session": True}
        with psutil.Popen([NRT_OPERATOR, "top", "--watch"], **options) as top:
            try:
                wait_until(lambda: "shown" in log.read_text(), "the first figures")
                yield top, folder
            finally:
                if top.poll() is None:
                    top.kill()


def wait_for_cleanup(processes, folder):
    wait_until(lambda: not os.listdir(folder), "the folder to go")  # noqa: PTH208
    wait_until(lambda: all(not each.is_running() or each.status() == "zombie" for each in processes), "kubectl to end")


@pytest.mark.parametrize(
    ("send", "number"),
    [(os.kill, signal.SIGKILL), *((os.killpg, each) for each in (signal.SIGHUP, signal.SIGTERM, signal.SIGKILL))],
)
def test_kubectl_and_its_folder_go_with_the_command(scene, variant, tmp_path, send, number):
    scene.publish("shown")
    with watching(variant("plain"), tmp_path / "log") as (top, folder):
        started = top.children()
        assert os.listdir(folder)  # noqa: PTH208
        send(top.pid, number)
        wait_for_cleanup(started, folder)


def test_a_watch_names_its_dead_proxy_and_goes_on_in_the_same_cluster(scene, variant, tmp_path):
    scene.publish("shown")
    log, path = tmp_path / "log", tmp_path / "config"
    with watching(variant("plain"), log) as (top, folder):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"current-context": "another"}))
        next(child for child in top.children() if "proxy" in child.cmdline()).kill()
        wait_until(lambda: "following the cluster again" in log.read_text(), "the watch to recover")
        scene.publish("later")
        wait_until(lambda: "later" in log.read_text(), "the new object")
        assert "kubectl proxy, which carries the requests on this machine, was ended by signal 9" in log.read_text()
        assert "API server" not in log.read_text()
        started = top.children()
        top.kill()
        wait_for_cleanup(started, folder)
