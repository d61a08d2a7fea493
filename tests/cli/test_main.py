import asyncio
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from nrt_operator.cli import completion, progress
from nrt_operator.cli.main import COMMANDS
from sandbox import NRT_OPERATOR
from tests.support.commands import HOSTILE, cpu_zones, is_inert, kubeconfig, run_command, saved, topology

OBJECTS = [topology("top", cpu_zones(1, 2)), topology("n2", cpu_zones(3, 4))]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(capsys, command):
    result = run_command(capsys, "help", command)
    assert (result.status, result.out.split()[:3]) == (0, ["usage:", "nrt-operator", command])


@pytest.mark.parametrize("words", [["--help"], ["top", "--help"]])
def test_help_loads_no_heavy_library(words):
    command = [sys.executable, "-X", "importtime", "-m", "nrt_operator", *words]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not [name for name in ("pydantic", "asyncio", "yaml", "kopf", "kubernetes", "grpc") if name in imports]


def test_flags_may_come_before_the_command(capsys, tmp_path):
    result = run_command(
        capsys, "-n", "pods", "-o=json", "--context", "fit", "top", "top", "-f", saved(tmp_path, *OBJECTS)
    )
    assert [each["node"] for each in result.json] == ["top"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["tpo"], "did you mean top?"),
        (["top", "--wach"], "did you mean --watch?"),
        (["snapshot", "--dra"], "snapshot does not take --dra, which is a flag of the agent; see"),
        (["snapshot", "--configz=false"], "snapshot does not take --configz, which is a flag of the agent; see"),
        (["snapshot", "--sysfs=/a/long/path/to/somewhere"], "did you mean --sysfs-root?"),
        (["snapshot", "--verbose"], "unknown argument --verbose; see `nrt-operator snapshot --help`"),
        (["install"], "unknown command 'install'; see `nrt-operator --help`"),
        (["top", "-o", "name"], "invalid choice"),
        (["top", "--request-timeout", "soon"], "is not a duration"),
        ([HOSTILE], "unknown command"),
        (["top", "-f", HOSTILE], "cannot read"),
    ],
)
def test_a_mistake_is_one_line(capsys, words, said):
    result = run_command(capsys, *words)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert said in result.err
    assert is_inert(result.err)


def as_api_list(objects):
    items = [{key: value for key, value in each.items() if key not in ("kind", "apiVersion")} for each in objects]
    return json.dumps({"apiVersion": objects[0]["apiVersion"], "kind": "NodeResourceTopologyList", "items": items})


@pytest.mark.parametrize(
    "write",
    [json.dumps, yaml.safe_dump_all, as_api_list, lambda items: yaml.safe_dump({"kind": "List", "items": items})],
)
def test_objects_come_from_stdin_in_any_form(capsys, monkeypatch, write):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(write(OBJECTS).encode())))
    assert [each["node"] for each in run_command(capsys, "top", "-f", "-", "-o", "json").json] == ["n2", "top"]


def test_a_file_without_objects_says_how_to_save_them(capsys, tmp_path):
    crane = topology("n1", []) | {"apiVersion": "topology.crane.io/v1alpha1"}
    assert "no NodeResourceTopology object found" in run_command(capsys, "top", "-f", saved(tmp_path, crane)).err


@pytest.mark.parametrize(("terminal", "seconds", "shown"), [(True, 1, True), (True, 0.1, False), (False, 9, False)])
def test_progress_is_for_long_work_on_a_terminal(capsys, monkeypatch, terminal, seconds, shown):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    with monkeypatch.context() as patch:
        patch.setattr(progress.time, "monotonic", lambda: 0)
        with progress.Progress("reading") as line:
            patch.setattr(progress.time, "monotonic", lambda: seconds)
            line.count(1500, 5000)
    assert capsys.readouterr().err == ("\rreading: 1,500 of 5,000\r\r" + " " * 23 + "\r" if shown else "")


def test_progress_goes_on_while_the_server_is_awaited(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    with progress.Progress("reading") as line:
        assert asyncio.run(line.until(asyncio.sleep(0, "answer"))) == "answer"
    assert capsys.readouterr().err.startswith("\rreading: ")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("p", ["pods", ":4"]),
        ("-n kube-system t", ["top", "template", ":4"]),
        ("top --wa", ["--watch", ":4"]),
        ("top -o ", ["table", "wide", "json", "yaml", ":4"]),
        ("top --output=j", ["json", ":4"]),
        ("top --sort-by s", ["stranded", ":4"]),
        ("top -f ", [":0"]),
        ("validate ", [":0"]),
        ("--context ", ["prod", ":4"]),
        ("pods --context p", ["prod", ":4"]),
        ("top --context absent ", [":4"]),
        ("nonsense ", [":4"]),
    ],
)
def test_completion(capsys, monkeypatch, tmp_path, line, expected):
    files = kubeconfig(tmp_path / "a", "prod"), kubeconfig(tmp_path / "b", "p$(reboot)")
    monkeypatch.setenv("KUBECONFIG", ":".join(files))
    monkeypatch.setattr(sys, "argv", ["kubectl_complete-nrt", *line.split(" ")])
    completion.main()
    out, err = capsys.readouterr()
    assert ([answer.split("\t")[0] for answer in out.splitlines()], err) == (expected, "")


@pytest.mark.parametrize(
    ("line", "expected"), [("doc", "doctor"), ("top --output=w", "wide"), ("--context arn:e", "eks")]
)
def test_the_bash_script(tmp_path, line, expected):
    script = 'source <(nrt-operator completion bash); COMP_POINT=${#COMP_LINE}; _nrt_operator; echo "${COMPREPLY[*]}"'
    env = {
        "PATH": f"{NRT_OPERATOR.parent}:/usr/bin:/bin",
        "COMP_LINE": f"nrt-operator {line}",
        "KUBECONFIG": kubeconfig(tmp_path / "config", "arn:eks"),
    }
    assert (
        subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True, check=True).stdout
        == f"{expected}\n"
    )


def test_a_crash_does_not_look_like_a_pod_that_does_not_fit(capsys, monkeypatch):
    monkeypatch.setattr("nrt_operator.cli.fit._check", lambda _: 1 / 0)
    result = run_command(capsys, "fit", "a.yaml")
    assert (result.status, result.err.count("\n"), "ZeroDivisionError" in result.err) == (2, 1, True)


def test_a_full_disk_gets_one_line():
    with Path("/dev/full").open("w") as full:
        result = subprocess.run([NRT_OPERATOR, "completion", "bash"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr) == (2, "error: cannot write the output: No space left on device\n")


def test_the_cluster_commands_import_nothing_that_only_linux_has():
    modules = (
        "cli.top.watch",
        "cli.top.view",
        "cli.fit.output",
        "inventory.fit",
        "inventory.templates",
        "inventory.facts.cluster",
        "inventory.containers.sources",
        "controller.cleanup",
        "cli.doctor",
        "cli.pods.output",
    )
    blocked = "import sys; sys.modules.update(inotify_simple=None)"
    imports = "; ".join(f"import nrt_operator.{name}" for name in modules)
    result = subprocess.run([sys.executable, "-c", f"{blocked}; {imports}"], capture_output=True, text=True)
    assert result.stderr == ""
