"""`make bench`: our agent beside other publishers, in one run."""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil

from benchmarks.compare import burst, idle, latency, report, scheduling, turnover
from benchmarks.compare.field import Figures, lined_up
from benchmarks.compare.options import parse
from benchmarks.compare.publishers import EVERYTHING_ON, OURS, Publisher
from sandbox import SandboxError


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
            (mode, publisher.name): pool.submit(scheduling.outcomes, publisher, options.scheduler, options.pods, mode)
            for publisher in publishers
            for mode in scheduling.MODES
        }
    for (mode, name), run in runs.items():
        for phase, words in (("Running", "ran"), ("Failed", "rejected"), ("Pending", "left Pending")):
            figures.setdefault(f"scheduler, {mode}: pods {words}", {})[name] = run.result()[phase]
    return figures


def _measured(options: argparse.Namespace) -> tuple[Figures, latency.Samples]:
    on_nodes = {*options.only} - {"scheduling"}
    figures, samples = _on_nodes([OURS, EVERYTHING_ON, *options.peers], options) if on_nodes else ({}, {})
    if "scheduling" in options.only:
        figures |= _scheduled([OURS, *options.peers], options)
    return figures, samples


def _cpu_seconds() -> tuple[float, float]:
    """Those used, and those that a virtual machine wanted and its host gave to others."""
    times = psutil.cpu_times()
    return times.user + times.nice + times.system + times.irq + times.softirq, times.steal


def main() -> None:
    options, before = parse(), _cpu_seconds()
    try:
        figures, samples = _measured(options)
    except (SandboxError, TimeoutError) as error:
        sys.exit(str(error))
    used, stolen = (now - then for now, then in zip(_cpu_seconds(), before, strict=True))
    table = (
        f"{report.table(figures, samples)}The host withheld {stolen / (used + stolen):.0%} of the CPU time wanted.\n"
    )
    (options.output / "table.md").write_text(table)
    print(table)
    report.plot(figures, samples, options.output)
    print(f"The table and the plots are in {options.output}.", file=sys.stderr)


if __name__ == "__main__":
    main()
