"""The entry point of `nrt-operator` and `kubectl-nrt`. It imports only the command that was asked for."""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Sequence

from nrt_operator import __version__
from nrt_operator.model.errors import NrtError
from nrt_operator.model.text import nearest, printable

COMMANDS = {
    "top": "show what is used and available in each node's zones",
    "fit": "predict on which nodes the kubelet would admit a pod",
    "pods": "show the zones of each container's CPUs, memory and devices",
    "doctor": "check a node or a cluster, and name the mend for each finding",
    "validate": "check objects against the controller's rules",
    "template": "print the object that a fresh node of the same kind would publish",
    "hints": "show each container's topology hints, from its devices",
    "snapshot": "print this node's object, without a cluster",
    "agent": "publish this node's NodeResourceTopology object and keep it true",
    "controller": "flag invalid and stale objects, collect orphans and wake the scheduler",
    "cleanup": "remove the objects and Leases that our agents left behind",
}
EXIT_ERROR = 2


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    program = "kubectl nrt" if sys.argv[0].endswith("kubectl-nrt") else "nrt-operator"
    try:
        arguments = _parse(program, words)
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except NrtError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        return EXIT_ERROR
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # else Python complains as it exits
        return 128 + signal.SIGPIPE
    return status


def _parse(program: str, words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog=program, description="NUMA zones as the kubelet will admit pods to them.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"nrt-operator {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    flags = ["--help"]
    for name, summary in COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(name, help=summary, description=description, allow_abbrev=False)
        if words[:1] == [name]:
            module = importlib.import_module(f"nrt_operator.cli.{name}")
            module.configure(command)
            command.set_defaults(run=module.run)
            flags = [word for word in command.format_usage().replace("[", " ").split() if word.startswith("--")]
    arguments, unknown = parser.parse_known_args(words)
    if unknown:
        hint = f"did you mean {nearest(unknown[0], flags).strip(']')}?" if unknown[0].startswith("--") else "see --help"
        raise NrtError(f"unknown argument {unknown[0]}; {hint}")
    return arguments
