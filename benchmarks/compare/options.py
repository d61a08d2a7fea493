"""The arguments of `make bench`, checked before a cluster starts."""

import argparse
from pathlib import Path

from benchmarks.compare.publishers import EVERYTHING_ON, OURS, located, nfd, peer, rte
from benchmarks.compare.turnover import FEWEST_SECONDS

MEASURES = ("latency", "idle", "turnover", "burst", "scheduling")
_LEAST = {"rounds": 2, "seconds": 2 * FEWEST_SECONDS, "pods": 1}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="make bench", description="Our agent beside other publishers, in one run.")
    parser.add_argument("--rte", help="RTE's program, run with a 1 s poll and with its notify file")
    parser.add_argument("--nfd", help="NFD's topology updater, run with a 1 s poll and its watch on the state files")
    parser.add_argument(
        "--peer",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "COMMAND"),
        help="any publisher; {node}, {kubeconfig} and {notify} are filled in",
    )
    parser.add_argument("--scheduler", help="a scheduler with the topology plugin, for `scheduling`")
    parser.add_argument("--only", nargs="+", choices=MEASURES, help="(default: all; `scheduling` given --scheduler)")
    parser.add_argument("--rounds", type=int, default=50, help="pods for `latency`")
    parser.add_argument("--seconds", type=int, default=120, help="length of `idle`; `turnover` takes half each")
    parser.add_argument("--pods", type=int, default=200, help="pods for `scheduling`")
    parser.add_argument("--output", type=Path, default=Path("build/bench"), help="(default: build/bench)")
    return parser


def parse(words: list[str] | None = None) -> argparse.Namespace:
    """`peers` are the publishers of --rte, --nfd and --peer."""
    parser = _parser()
    options = parser.parse_args(words)
    for name, least in _LEAST.items():
        if getattr(options, name) < least:
            parser.error(f"--{name} must be at least {least}")
    options.only = options.only or [each for each in MEASURES if options.scheduler or each != "scheduling"]
    if "scheduling" in options.only and not options.scheduler:
        parser.error("`scheduling` needs --scheduler PATH")
    try:
        options.scheduler = options.scheduler and located(options.scheduler)
        options.peers = [
            *(rte(located(options.rte)) if options.rte else ()),
            *(nfd(located(options.nfd)) if options.nfd else ()),
            *(peer(*each) for each in options.peer),
        ]
        options.output.mkdir(parents=True, exist_ok=True)
    except (ValueError, OSError) as error:
        parser.error(str(error))
    names = [each.name for each in (OURS, EVERYTHING_ON, *options.peers)]
    if twice := [name for name in names if names.count(name) > 1]:
        parser.error(f"two publishers are called {twice[0]!r}; give each --peer a name of its own")
    return options
