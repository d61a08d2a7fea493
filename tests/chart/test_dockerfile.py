"""Runs the build stage's own commands in an empty folder, since no container engine is at hand."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nrt_operator import __version__
from sandbox.chart import CHART

ROOT = CHART.parents[1]
PREFIX = "/opt/nrt-operator"


def build_steps():
    stage = (ROOT / "Dockerfile").read_text().replace("\\\n", "").split("\nFROM ")[1]
    return [line.split(" ", 1) for line in stage.splitlines() if line.startswith(("COPY ", "RUN "))]


@pytest.mark.timeout(600)
def test_the_build_stage_installs_a_pinned_and_compiled_program(tmp_path):
    (source := tmp_path / "src").mkdir()
    prefix = tmp_path / "installed"
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for instruction, words in build_steps():
        if instruction == "RUN":
            subprocess.run(words.replace(PREFIX, str(prefix)), shell=True, cwd=source, env=env, check=True)
            continue
        *names, target = words.split()
        for name in names:
            assert f"!{name}" in (ROOT / ".dockerignore").read_text().splitlines()
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / target)
    shutil.rmtree(source)

    def output(*command):
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout

    assert __version__ in output(prefix / "bin/nrt-operator", "--version")
    output(prefix / "bin/python", "-B", "-c", "import nrt_operator.agent.main, nrt_operator.controller.main")
    installed = output(
        sys.executable, "-m", "pip", "--python", prefix / "bin/python", "freeze", "--exclude=nrt-operator"
    )
    assert set(installed.split()) - set((ROOT / "constraints.txt").read_text().split()) == set()
    modules = list((prefix / "lib").rglob("*.py"))
    assert len(modules) == len(list((prefix / "lib").rglob("*.pyc"))) > 0
