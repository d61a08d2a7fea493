"""`python -m sandbox.kubelet_tables`: writes doctor's tables of feature gates and keys from Kubernetes' source."""

import json
import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

RELEASES = ("30.14", "31.14", "32.10", "33.6", "34.7", "35.3", "36.0", "37.0")
TARGET = Path(__file__).parents[1] / "nrt_operator/diagnosis/start_up/tables.py"
_GATE_FILES = {
    "kubernetes": ["pkg/features/kube_features.go", "pkg/features/versioned_kube_features.go"],
    "apiserver": ["pkg/features/kube_features.go"],
    "apiextensions-apiserver": ["pkg/features/kube_features.go"],
    "client-go": ["features/known_features.go"],
    "component-base": ["logs/api/v1/kube_features.go", "metrics/features/*.go", "zpages/features/*.go"],
    "controller-manager": ["pkg/features/kube_features.go"],
}
_SPEC = r"\{[^{}]*Default:[^{}]*\}"
_TYPES = {
    "string": "text",
    "ResourceChangeDetectionStrategy": "text",
    "ImagePullCredentialsVerificationPolicy": "text",
    "MemoryReservationPolicy": "text",
    "bool": "boolean",
    "int32": "integer",
    "int64": "integer",
    "float64": "number",
    "metav1.Duration": "duration",
    "map[string]string": "texts",
    "map[string]bool": "booleans",
}
_HEADER = '''"""Written by `python -m sandbox.kubelet_tables` from the source of Kubernetes. Do not edit.

A gate has a letter for each of `MINORS`: a is alpha, b beta, s stable or deprecated, l locked, and - absent.
A capital means that it is on by default.
"""
'''


def _source(module: str, release: str, patterns: list[str]) -> str:
    name = f"k8s.io/{module}@v{int(module == 'kubernetes')}.{release}"
    command = ["go", "mod", "download", "-json", name]
    folder = Path(json.loads(subprocess.check_output(command, cwd=tempfile.gettempdir()))["Dir"])
    return re.sub(r"//.*", "", "".join(path.read_text() for each in patterns for path in sorted(folder.glob(each))))


def _letter(spec: str) -> str:
    letter = "l" if "LockToDefault: true" in spec else "a" if "Alpha" in spec else "b" if "Beta" in spec else "s"
    return letter.upper() if re.search(r"\bDefault: true", spec) else letter


def _gates(release: str) -> tuple[dict[str, str], set[tuple[str, str]]]:
    """Each gate's letter, and the pairs of a gate and one that it needs."""
    text = "".join(_source(module, release, files) for module, files in reversed(_GATE_FILES.items()))
    names = dict(re.findall(r'(\w+)\s+(?:(?:featuregate\.)?Feature\s+)?= "(\w+)"', text))
    letters = {}
    for constant, specs in re.findall(rf"(\w+):\s*({_SPEC}|\{{(?:\s*{_SPEC},?)+\s*\}})", text):
        reached = [
            spec
            for spec in re.findall(_SPEC, specs)
            if all(int(minor) <= int(release[:2]) for minor in re.findall(r'\bVersion: [^"]*"1\.(\d+)', spec))
        ]
        if reached:
            letters[names.get(constant, constant)] = _letter(reached[-1])
    table = "".join(re.findall(r"var defaultKubernetesFeatureGateDependencies.*?\n\}", text, re.DOTALL))
    needs = {
        (names[gate], names[needed])
        for gate, listed in re.findall(r"(\w+):\s*\{([^{}]*)\}", table)
        for needed in re.findall(r"(\w+)\s*(?:,|$)", listed)
    }
    return letters, needs


def _keys(release: str) -> dict[str, str]:
    text = _source("kubelet", release, ["config/v1beta1/types.go"])
    fields = text.partition("type KubeletConfiguration struct")[2].partition("\n}")[0]
    return {
        key: _TYPES.get(kind, "list" if kind.startswith("[]") else "mapping")
        for kind, key in re.findall(r'\w+\s+\*?(\S+)\s+`json:"(\w+)', fields)
    }


def main() -> None:
    minors = [int(release[:2]) for release in RELEASES]
    gates: dict[str, list[str]] = defaultdict(lambda: ["-"] * len(minors))
    needs: dict[tuple[str, str], list[int]] = defaultdict(list)
    keys: dict[str, tuple[str, int]] = {}
    for index, release in enumerate(RELEASES):
        letters, pairs = _gates(release)
        for name, letter in letters.items():
            gates[name][index] = letter
        for pair in pairs:
            needs[pair].append(minors[index])
        keys = {key: (kind, minors[index]) for key, kind in _keys(release).items()} | keys
    tables: dict[str, Mapping[Any, object]] = {
        "GATES": {name: "".join(letters) for name, letters in gates.items()},
        "GATE_NEEDS": {pair: (found[0], found[-1]) for pair, found in needs.items()},
        "KEYS": keys,
    }
    notes = {
        "GATE_NEEDS": '"""A gate and one that it needs, with the first and last version that insist on it."""\n',
        "KEYS": '"""The keys of a KubeletConfiguration, each with its type and the first version that has it."""\n',
    }
    text = f"{_HEADER}\nMINORS = range({minors[0]}, {minors[-1] + 1})\n"
    for name, table in tables.items():
        rows = "".join(f"    {key!r}: {value!r},\n" for key, value in sorted(table.items())).replace("'", '"')
        text += f"\n{name} = {{\n{rows}}}\n{notes.get(name, '')}"
    TARGET.write_text(text)


if __name__ == "__main__":
    main()
