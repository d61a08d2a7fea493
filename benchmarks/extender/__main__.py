"""Measures our scheduler beside the stock one and the upstream plugin, and prints a table."""

import argparse
import sys
from functools import partial
from pathlib import Path

from benchmarks.compare.field import Figures
from benchmarks.compare.report import table
from benchmarks.extender import measures
from benchmarks.extender.fleet import running_fleet
from benchmarks.extender.schedulers import Scheduler, ours, plugin, stock

_OURS = "ours"
_STRATEGIES = ("LeastAllocated", "MostAllocated", "BalancedAllocation", "LeastNUMANodes")


def _add(figures: Figures, measure: str, name: str, value: float) -> None:
    figures.setdefault(measure, {})[name] = value
    print(f"{measure}; {name}: {value:.1f}", file=sys.stderr)


def _on_many_nodes(figures: Figures, size: int, options: argparse.Namespace) -> None:
    schedulers: dict[str, Scheduler] = {
        _OURS: ours,
        "stock": stock,
        "stock, default limits": partial(stock, is_throttled=True),
    }
    if options.plugin:
        schedulers["plugin, LeastAllocated"] = partial(plugin, program=options.plugin.resolve())
    with running_fleet(size) as fleet:
        for measure, value in measures.verbs_and_memory(fleet).items():
            _add(figures, f"{size:,} nodes: {measure}", _OURS, value)
        for name, scheduler in schedulers.items():
            for measure, value in measures.pods_a_second(fleet, scheduler, options.pods, 20).items():
                _add(figures, f"{size:,} nodes: {measure}", name, value)
        for measure, value in measures.on_a_full_fleet(fleet).items():
            _add(figures, f"{size:,} nodes: {measure}", _OURS, value)


def _on_few_nodes(figures: Figures, options: argparse.Namespace) -> None:
    schedulers: dict[str, Scheduler] = {_OURS: ours, "ours, spread": partial(ours, scoring="spread")}
    for strategy in _STRATEGIES if options.plugin else ():
        schedulers[f"plugin, {strategy}"] = partial(plugin, program=options.plugin.resolve(), strategy=strategy)
    with running_fleet(12) as fleet:
        for name in filter(schedulers.get, (_OURS, "plugin, LeastAllocated")):
            _add(figures, "room appears to binding, median, ms", name, measures.requeue_delay(fleet, schedulers[name]))
        for name, scheduler in schedulers.items():
            share = measures.share_in_use(fleet, scheduler, options.seeds)
            _add(figures, "CPUs in use when a pod first finds no zone, %", name, share)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.extender", description=__doc__)
    parser.add_argument("--plugin", type=Path, help="a kube-scheduler with the NodeResourceTopologyMatch plugin")
    parser.add_argument("--nodes", type=int, nargs="*", default=[1000, 5000])
    parser.add_argument("--pods", type=int, default=500, help="pods for each scheduler to bind")
    parser.add_argument("--seeds", type=int, default=5, help="streams for the packing; 0 leaves the small fleet out")
    options = parser.parse_args()
    figures: Figures = {}
    for size in options.nodes:
        _on_many_nodes(figures, size, options)
    if options.seeds:
        _on_few_nodes(figures, options)
    print(table(figures, {}))


if __name__ == "__main__":
    main()
