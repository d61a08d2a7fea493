"""The long seeded run under our scheduler. It exits with 1 if a pod was rejected, stranded or evicted in vain."""

import argparse
import itertools
import sys

from sandbox import Cluster
from sandbox.random_pods import random_setups
from sandbox.scheduling_run import SchedulingRun


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scheduling_run", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--pods", type=int, default=2000)
    parser.add_argument("--nodes", type=int, default=8, help="eight have every policy and scope between them")
    arguments = parser.parse_args()
    with Cluster() as cluster:
        cluster.install_crds()
        run = SchedulingRun(cluster, random_setups(arguments.seed, arguments.nodes), arguments.seed)
        tally, disturbances = run.tally, itertools.cycle(run.disturbances)
        shown: set[str] = set()
        while len(tally.pods) < arguments.pods:
            run.round(next(disturbances), arguments.nodes * 3 // 2)
            print(
                f"{len(tally.pods)} pods, {len(tally.bound)} bound, {len(tally.rejected)} rejected; "
                f"{tally.tried} tries of waiting pods, {len(tally.stranded)} stranded; "
                f"{len(tally.evicted)} evicted, {len(tally.evicted_in_vain)} in vain; "
                f"{len(tally.groups)} groups, {len(tally.aligned)} aligned on demand, "
                f"{len(tally.broken_promises)} broken; "
                f"apart: {dict(tally.apart)}",
                flush=True,
            )
            for line in set(tally.faults) - shown:
                print(f"  {line}", file=sys.stderr)
            shown.update(tally.faults)
    print(f"rounds: {dict(tally.disturbances)}", *tally.faults, sep="\n")
    return int(bool(tally.faults))


if __name__ == "__main__":
    sys.exit(main())
