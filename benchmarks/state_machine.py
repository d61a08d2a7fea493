"""Runs the extender's state-machine test for long, and prints what it covered."""

import argparse
import sys

import pytest


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.state_machine", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    seed = parser.parse_args().seed
    flags = ["--hypothesis-profile=long", f"--hypothesis-seed={seed}", "--hypothesis-show-statistics", "--timeout=0"]
    sys.exit(pytest.main(["tests/extender/test_state_machine.py", *flags]))


if __name__ == "__main__":
    main()
