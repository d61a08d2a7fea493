"""`python -m benchmarks.faults`: exits 1 on any breach."""

import argparse
import random
import statistics
import sys

from sandbox import Cluster
from sandbox.faults.catalogue import FAULTS
from sandbox.faults.stage import staged
from sandbox.faults.trial import Outcome, inject


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=FAULTS, default=list(FAULTS), metavar="FAULT")
    options = parser.parse_args()
    rng = random.Random(options.seed)
    rounds = (fault for _ in range(options.count) for fault in rng.sample(options.only, len(options.only)))
    outcomes: list[Outcome] = []
    with Cluster() as cluster, staged(cluster, options.seed) as stage:
        for number, fault in zip(range(1, options.count + 1), rounds, strict=False):
            outcomes.append(outcome := inject(stage, fault, rng))
            if outcome.recovery > FAULTS[fault].bound:
                outcome.breaches.append(f"later than {FAULTS[fault].bound:g} s")
            print(
                f"{number} {fault}: true after {outcome.recovery:.1f} s", *outcome.breaches, sep="; ", file=sys.stderr
            )
            if outcome.breaches:
                print(stage.agent.tail(), stage.controller.tail(), sep="\n", file=sys.stderr)
        seen = dict(stage.proxy.seen)
    print("| Fault | Runs | Median s | Slowest s | Bound s | Breaches |\n|---|---|---|---|---|---|")
    for fault in options.only:
        if runs := [outcome for outcome in outcomes if outcome.fault == fault]:
            times, breaches = [run.recovery for run in runs], sum(len(run.breaches) for run in runs)
            figures = f"{statistics.median(times):.1f} | {max(times):.1f} | {FAULTS[fault].bound:g}"
            print(f"| {fault} | {len(runs)} | {figures} | {breaches} |")
    print(f"\nThe proxy saw: {seen}")
    return int(any(outcome.breaches for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
