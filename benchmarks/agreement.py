"""`fit` against real kubelets: seeded random pods on part-filled nodes, prediction beside outcome.

python -m benchmarks.agreement [--pods 1000] [--seed 1] [--keep FOLDER]
"""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from sandbox import (
    Cluster,
)
from sandbox.agreement import Trial, run_all
from sandbox.random_pods import random_setups


def _report(trials: Sequence[Trial]) -> bool:
    agreed = sum(trial.agrees for trial in trials)
    false_admissions = sum(trial.verdict.admitted and not trial.agrees for trial in trials)
    print(f"{'pods':<44}{len(trials)}")
    for outcome, count in Counter(trial.outcome for trial in trials).most_common():
        print(f"  {outcome:<42}{count}")
    print(f"{'verdict agrees (goal: 99.5%)':<44}{agreed} ({agreed / len(trials):.1%})")
    print(f"{'admitted by fit, then refused (goal: 0)':<44}{false_admissions}")
    print(f"{'fit could not tell (counted as refused)':<44}{sum(not trial.verdict.certain for trial in trials)}")
    print(f"{'agrees, with another reason, zone or CPU':<44}{sum(bool(trial.slips) for trial in trials)}")
    return agreed >= 0.995 * len(trials) and not false_admissions


def main() -> int:
    parser = argparse.ArgumentParser(description="Compares fit's predictions with real kubelets.")
    parser.add_argument("--pods", type=int, default=1000)
    parser.add_argument("--pods-per-node", type=int, default=25)
    parser.add_argument("--nodes-at-once", type=int, default=5)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="save each disagreement, for a test")
    arguments = parser.parse_args()
    setups = random_setups(arguments.seed, -(-arguments.pods // arguments.pods_per_node))
    trials = []
    with Cluster() as cluster:
        cluster.install_crds()
        for trial in run_all(cluster, setups, arguments.pods_per_node, arguments.nodes_at_once):
            trials.append(trial)
            if trial.slips or not trial.agrees:
                print(trial.describe(), file=sys.stderr)
                if arguments.keep:
                    arguments.keep.mkdir(parents=True, exist_ok=True)
                    case = {"object": trial.topology, "pod": trial.manifest, "outcome": trial.outcome}
                    (arguments.keep / f"{trial.manifest['metadata']['name']}.json").write_text(json.dumps(case))
            if len(trials) % 100 == 0:
                print(f"{len(trials)} pods", file=sys.stderr)
    return 0 if _report(trials) else 1


if __name__ == "__main__":
    sys.exit(main())
