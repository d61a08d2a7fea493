"""`make bench`: our agent beside other publishers, in one run."""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.compare import burst, idle, latency, report, scheduling, turnover
from benchmarks.compare.field import Figures, lined_up
from benchmarks.compare.publishers import EVERYTHING_ON, OURS, Publisher, rte

MEASURES = ("latency", "idle", "turnover", "burst", "scheduling")


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rte", type=Path, help="RTE's program, run with a 1 s poll and with its notify file")
    parser.add_argument(
        "--peer",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "COMMAND"),
        help="any publisher; {node}, {kubeconfig} and {notify} are filled in",
    )
    parser.add_argument("--scheduler", type=Path, help="a scheduler with the topology plugin, for `scheduling`")
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=MEASURES)
    parser.add_argument("--rounds", type=int, default=50, help="pods for `latency`")
    parser.add_argument("--seconds", type=int, default=120, help="length of `idle`; `turnover` takes half each")
    parser.add_argument("--pods", type=int, default=200, help="pods for `scheduling`")
    parser.add_argument("--output", type=Path, default=Path("build/bench"))
    return parser.parse_args()


def _on_nodes(publishers: list[Publisher], options: argparse.Namespace) -> tuple[Figures, latency.Samples]:
    with lined_up(publishers) as contenders:
        samples = latency.sample(contenders, options.rounds) if "latency" in options.only else {}
        figures = latency.summarise(samples)
        if "idle" in options.only:
            figures |= idle.measure(contenders, options.seconds)
        if "turnover" in options.only:
            figures |= turnover.measure(contenders, options.seconds // 2)
        if "burst" in options.only:
            figures |= burst.measure(contenders)
    return figures, samples


def _scheduled(publishers: list[Publisher], options: argparse.Namespace) -> Figures:
    figures: Figures = {}
    with ThreadPoolExecutor(len(scheduling.MODES)) as pool:  # each run mostly waits, and none is timed
        runs = {
            (mode, publisher.name): pool.submit(
                scheduling.outcomes, publisher, options.scheduler.absolute(), options.pods, mode
            )
            for publisher in publishers
            for mode in scheduling.MODES
        }
    for (mode, name), run in runs.items():
        for phase, words in (("Running", "ran"), ("Failed", "rejected"), ("Pending", "left Pending")):
            figures.setdefault(f"scheduler, {mode}: pods {words}", {})[name] = run.result()[phase]
    return figures


def main() -> None:
    options = _options()
    peers = [*(rte(options.rte) if options.rte else ()), *(Publisher(*peer) for peer in options.peer)]
    figures, samples = (
        _on_nodes([OURS, EVERYTHING_ON, *peers], options) if {*options.only} - {"scheduling"} else ({}, {})
    )
    if "scheduling" in options.only and options.scheduler:
        figures |= _scheduled([OURS, *peers], options)
    elif "scheduling" in options.only:
        print("Scheduling is left out: it needs --scheduler.", file=sys.stderr)
    if figures:
        options.output.mkdir(parents=True, exist_ok=True)
        (options.output / "table.md").write_text(report.table(figures))
        print(report.table(figures))
        report.plot(figures, samples, options.output)
        print(f"The table and the plots are in {options.output}.", file=sys.stderr)


if __name__ == "__main__":
    main()
