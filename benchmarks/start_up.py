"""`python -m benchmarks.start_up`: exits 1 unless doctor and a real kubelet refuse the same settings."""

import argparse
import sys

from sandbox import Cluster
from sandbox.start_up import CASES, trials


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kubernetes", metavar="MINOR", help="such as 1.30")
    parser.add_argument("--only", default="", metavar="TEXT", help="only the cases with this in their names")
    options = parser.parse_args()
    cases = {name: case for name, case in CASES.items() if options.only in name}
    agreed = 0
    with Cluster(options.kubernetes) as cluster:
        cluster.install_crds()
        node = cluster.add_node("n1")
        for name, errors, starts in trials(node, cases):
            print(f"{name}: the kubelet {'starts' if starts else 'exits'}", flush=True)
            if starts != bool(errors):
                agreed += 1
            else:
                print(f"  DISAGREES: {errors or node.kubelet.log[-600:]}", flush=True)
    print(f"doctor agrees with the kubelet on {agreed} of {len(cases)} cases")
    return int(agreed < len(cases))


if __name__ == "__main__":
    sys.exit(main())
