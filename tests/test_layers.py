"""The rule of the layers that import-linter cannot see."""

import ast
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CONTRACTS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
(PURE,) = (each["source_modules"] for each in CONTRACTS if each["name"] == "The layers that decide do no I/O")


@pytest.mark.parametrize("package", PURE)
def test_a_layer_that_decides_never_awaits(package):
    """A coroutine needs no import, and could await I/O that its caller passes in."""
    files = list(ROOT.joinpath(*package.split(".")).rglob("*.py"))
    assert files
    coroutines = [
        f"{file.relative_to(ROOT)}: {node.name}"
        for file in files
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.AsyncFunctionDef)
    ]
    assert coroutines == []
