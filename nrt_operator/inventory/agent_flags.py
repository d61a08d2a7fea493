"""Finds the command line of the agent in whose container a command runs."""

import os
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

FIRST_PROCESS = Path("/proc/1/cmdline")


def agents_arguments() -> list[str]:
    """The words after `agent`. There are none outside an agent's container."""
    with suppress(OSError):
        words = os.fsdecode(FIRST_PROCESS.read_bytes()).split("\0")
        for index, (program, command) in enumerate(pairwise(words)):
            if program.endswith(("nrt-operator", "nrt_operator")) and command == "agent":
                return words[index + 2 : -1]
    return []
