"""`python -m benchmarks.soak`: memory, threads and descriptors of the agent and the controller under long pod churn."""

import argparse
import statistics
import time

import psutil

from sandbox import MIB, Cluster
from sandbox.faults.catalogue import LOCAL
from sandbox.faults.stage import staged

_PARTS = 6
_MOST_GROWTH = {"MiB": 2, "threads": 2, "descriptors": 2}
"""From the second part, when the caches are warm, to the last."""


def _reading(process: psutil.Process) -> tuple[float, int, int]:
    return process.memory_info().rss / MIB, process.num_threads(), process.num_fds()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    minutes = parser.parse_args().minutes
    print("| Minute | Pods so far | Agent: RSS MiB, threads, descriptors | Controller |\n|---|---|---|---|")
    with Cluster() as cluster, staged(cluster, seed=1) as stage:
        processes = [psutil.Process(each.pid) for each in (stage.agent, stage.controller)]
        parts = []
        for part in range(1, _PARTS + 1):
            readings = []
            for _ in range(30):
                time.sleep(minutes * 60 / _PARTS / 30)
                readings.append([_reading(process) for process in processes])
            parts.append([[*map(statistics.median, zip(*own, strict=True))] for own in zip(*readings, strict=True)])
            cells = " | ".join("{:.1f}, {:g}, {:g}".format(*own) for own in parts[-1])
            print(f"| {minutes * part / _PARTS:g} | {len(stage.churn.deleted_at)} | {cells} |", flush=True)
        breaches = [*filter(None, [stage.wait_until_true(LOCAL)]), *stage.breaches(0)]
        for program, early, late in zip(("agent", "controller"), parts[1], parts[-1], strict=True):
            for (unit, most), before, after in zip(_MOST_GROWTH.items(), early, late, strict=True):
                if after - before > most:
                    breaches.append(f"the {program} grew by {after - before:.1f} {unit}")
        print(f"\n{len(stage.recorder.versions(stage.node))} versions, {len(breaches)} breaches", *breaches, sep="\n")
    return int(bool(breaches))


if __name__ == "__main__":
    raise SystemExit(main())
