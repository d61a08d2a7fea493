"""How long `--help` takes, and `top` on many nodes.

python -m benchmarks.plugin [--nodes 5000] [--no-cluster]
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml

from benchmarks.fit import many_objects, timed
from nrt_operator.nrt import names
from sandbox import NRT_OPERATOR, TOPOLOGIES, Cluster, Json


def _report(title: str, commands: Mapping[str, list[str | Path]], env: Mapping[str, str] | None = None) -> None:
    """The first command is the baseline."""
    print(title)
    base = 0.0
    for name, command in commands.items():
        wall, cpu = timed(command, env)
        base = base or wall
        print(f"  {name:<40}{wall:7.3f} s wall {cpu:7.3f} s CPU {wall / base:6.2f}x", flush=True)


def help_times() -> None:
    commands: dict[str, list[str | Path]] = {"python -c pass": [sys.executable, "-c", "pass"]}
    for words in ("--help", "top --help", "fit --help", "pods --help", "doctor --help"):
        commands[words] = [NRT_OPERATOR, *words.split()]
    _report("Help (goal: --help within 150 ms)", commands)


def on_files(objects: list[Json], folder: Path) -> None:
    listed = json.dumps({"apiVersion": "v1", "items": objects, "kind": "List"})
    as_json, as_yaml = folder / "objects.json", folder / "objects.yaml"
    as_json.write_text(listed)
    as_yaml.write_text(yaml.dump(json.loads(listed), Dumper=yaml.CSafeDumper))  # read anew, it has no aliases
    commands: dict[str, list[str | Path]] = {
        "python -m json.tool": [sys.executable, "-m", "json.tool", as_json],
        "top -f objects.json": [NRT_OPERATOR, "top", "-f", as_json],
        "top -f objects.yaml": [NRT_OPERATOR, "top", "-f", as_yaml],
        "top -f objects.json -o json": [NRT_OPERATOR, "top", "-f", as_json, "-o", "json"],
        "top -f objects.json -o wide": [NRT_OPERATOR, "top", "-f", as_json, "-o", "wide"],
    }
    _report(f"{len(objects):,} nodes in a saved file (goal: top within 3 s)", commands)


def on_a_cluster(objects: list[Json]) -> None:
    with Cluster() as cluster, ThreadPoolExecutor(8) as pool:
        cluster.install_crds()
        list(pool.map(lambda body: cluster.api.create(TOPOLOGIES, body), objects))
        commands: dict[str, list[str | Path]] = {
            "kubectl get -o json": [cluster.programs / "kubectl", "get", names.PLURAL, "-o", "json"],
            "kubectl get --raw": [cluster.programs / "kubectl", "get", "--raw", TOPOLOGIES],
            "top": [NRT_OPERATOR, "top"],
        }
        _report(f"{len(objects):,} nodes in a real API server (goal: top within 3 s)", commands, cluster.env)


def main() -> None:
    parser = argparse.ArgumentParser(description="Times --help and top.")
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--no-cluster", action="store_true", help="read only saved files")
    arguments = parser.parse_args()
    help_times()
    objects = many_objects(arguments.nodes)
    with tempfile.TemporaryDirectory() as folder:
        on_files(objects, Path(folder))
    if not arguments.no_cluster:
        on_a_cluster(objects)


if __name__ == "__main__":
    main()
