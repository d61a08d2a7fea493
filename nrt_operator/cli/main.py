"""The entry point of `nrt-operator` and `kubectl-nrt`. It imports only the command that was asked for."""

import argparse
import importlib
import io
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from nrt_operator import __version__
from nrt_operator.errors import NrtError
from nrt_operator.text.printable import printable, quoted, suggestion

COMMANDS = {
    "top": "show what is used and available in each node's zones",
    "fit": "predict on which nodes the kubelet would admit a pod",
    "drain": "predict whether the pods of some nodes fit on the others, without changing anything",
    "pods": "show the zones of each container's CPUs, memory and devices",
    "doctor": "check a node or a cluster, and name the fix for each finding",
    "validate": "check objects against the controller's rules",
    "template": "print the object that a fresh node of the same kind would publish",
    "hints": "show each container's topology hints, from its devices",
    "snapshot": "print this node's object, without a cluster",
    "agent": "publish this node's NodeResourceTopology object and keep it up to date",
    "kubelet-files": "serve the kubelet's state files to the agent, which then needs no mount of its own",
    "controller": "flag invalid and stale objects, collect orphans and wake the scheduler",
    "extender": "keep kube-scheduler from binding a pod that the kubelet would reject",
    "cleanup": "remove the objects and Leases that our agents left behind",
    "completion": "print the completion script for bash, zsh or fish",
}
EXAMPLES = {
    "top": "--sort-by stranded --limit 5",
    "fit": "db.yaml --replicas 3",
    "drain": "worker-1 worker-2",
    "pods": "--all-namespaces --misaligned",
    "doctor": "worker-1",
    "validate": "objects.yaml",
    "template": "worker-1 --all",
    "hints": "default/router -o json",
    "snapshot": "-o table",
    "agent": "--node-name worker-1 --no-publish",
    "kubelet-files": "--kubelet-files /run/kubelet-files/socket",
    "controller": "--namespace nrt-operator --dry-run",
    "extender": "--scheduler-name numa-scheduler --scoring spread",
    "cleanup": "--dry-run",
    "completion": "bash",
}
_LEADING_FLAGS = (
    "--as",
    "--as-group",
    "--as-uid",
    "--context",
    "--kubeconfig",
    "--request-timeout",
    "-n",
    "--namespace",
    "-o",
    "--output",
    "-l",
    "--selector",
)
"""Those that take a value, which may look like a command."""
EXIT_ERROR = 2
_EXIT_BROKEN_PIPE = 141  # 128 + SIGPIPE, which Windows does not define


class _Parser(argparse.ArgumentParser):
    example = ""

    def format_help(self) -> str:
        """The example comes last and is never wrapped, so that it can be copied."""
        return super().format_help() + (f"\nexample:\n  {self.prog} {self.example}\n" if self.example else "")

    def error(self, message: str) -> NoReturn:
        raise NrtError(f"{message}; see `{self.prog} --help`")


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    program = "kubectl nrt" if sys.argv[0].removesuffix(".exe").endswith("kubectl-nrt") else "nrt-operator"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        arguments = _parse(program, words)
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except NrtError as error:
        return _fail(str(error))
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        _drop_output()
        return _EXIT_BROKEN_PIPE
    except OSError as error:
        _drop_output()
        return _fail(f"{error.filename or 'cannot write the output'}: {error.strerror or error}")
    except MemoryError:
        return _fail("out of memory; narrow the input, or give the command more")
    except Exception as error:  # Python would exit with 1, which means "does not fit"
        if os.environ.get("NRT_TRACEBACK"):
            traceback.print_exc()
        return _fail(f"internal fault, {type(error).__name__}: {error}; please report it, with NRT_TRACEBACK=1 set")
    return status


def _fail(message: str) -> int:
    with suppress(OSError):
        print(f"error: {printable(message)}", file=sys.stderr)
    return EXIT_ERROR


def _drop_output() -> None:
    """Otherwise Python would try to flush it as it exits, and complain."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def split_command(words: Sequence[str]) -> tuple[str | None, list[str]]:
    """The command, and the other words. As with kubectl, flags may come before it."""
    for index, word in enumerate(words):
        is_value = index > 0 and words[index - 1] in _LEADING_FLAGS
        if not word.startswith("-") and not is_value:
            return word, [*words[:index], *words[index + 1 :]]
    return None, list(words)


def command_parser(name: str, program: str = "nrt-operator") -> argparse.ArgumentParser:
    if name not in COMMANDS:
        hint = suggestion(name, COMMANDS, otherwise=f"; see `{program} --help`")
        raise NrtError(f"unknown command {quoted(name)}{hint}")
    summary = COMMANDS[name]
    parser = _Parser(prog=f"{program} {name}", description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False)
    parser.example = EXAMPLES[name]
    module = importlib.import_module(f"nrt_operator.cli.{name.replace('-', '_')}")
    module.configure(parser)
    parser.set_defaults(run=module.run)
    return parser


def _parse(program: str, words: list[str]) -> argparse.Namespace:
    if words[:1] in (["help"], ["version"]):
        words = [*words[1:], f"--{words[0]}"]
    name, words = split_command(words)
    if name is None:
        _overview(program, words)
    parser = command_parser(name, program)
    arguments, unknown = parser.parse_known_intermixed_args(words)
    if unknown:
        raise NrtError(_unknown_argument(unknown[0], name, parser))
    return arguments


def _unknown_argument(word: str, command: str, parser: argparse.ArgumentParser) -> str:
    hint = f"; see `{parser.prog} --help`"
    if word.startswith("--"):
        flag = word.partition("=")[0]
        if flag[2:] in _long_flags(command_parser("agent")):
            return f"{command} does not take {flag}, which is a flag of the agent{hint}"
        hint = suggestion(flag[2:], _long_flags(parser), "--{}", hint)
    return f"unknown argument {word}{hint}"


def _long_flags(parser: argparse.ArgumentParser) -> list[str]:
    """Without the dashes, which would make any two look alike."""
    return [flag[2:] for action in parser._actions for flag in action.option_strings if flag.startswith("--")]


def _overview(program: str, words: list[str]) -> NoReturn:
    parser = _Parser(
        prog=program, description="Keeps each pod in a NUMA zone that has room for it.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"nrt-operator {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    parser.parse_known_args([word for word in words if word in ("-h", "--help", "--version")])
    parser.print_help(sys.stderr)
    sys.exit(EXIT_ERROR)
