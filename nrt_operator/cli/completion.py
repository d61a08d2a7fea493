"""`nrt-operator completion`, and `kubectl_complete-nrt`, which kubectl and our own scripts ask for candidates.

The answer is in the form that kubectl expects: one candidate a line, then `:` and a directive.
"""

import argparse
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from nrt_operator.cli.main import COMMANDS, command_parser, split_command

_FILES, _NO_FILES = 0, 4
_PLAIN = re.compile(r"[\w@:/.,+=-]+(\t[ -~]*)?", re.ASCII)
"""A candidate that the shell can put on the line as it is, with an optional description."""
_LONGEST_WAIT = "2s"
_SCRIPTS = {
    "bash": r"""_nrt_operator() {
  local words answer word IFS=$' \t\n'
  read -ra words <<<"${COMP_LINE:0:COMP_POINT}"
  [[ ${COMP_LINE:COMP_POINT-1:1} == ' ' ]] && words+=('')
  word=${words[${#words[@]} - 1]#--*=}
  COMPREPLY=()
  while IFS=$'\t' read -r answer _; do
    case $answer in
      :0) compopt -o default 2>/dev/null ;;
      :*) ;;
      *) COMPREPLY+=("${answer#"${word%"${word##*:}"}"}") ;;  # bash replaces only what follows the last colon
    esac
  done < <(kubectl_complete-nrt "${words[@]:1}" 2>/dev/null)
}
complete -F _nrt_operator nrt-operator kubectl-nrt
""",
    "zsh": r"""#compdef nrt-operator kubectl-nrt
_nrt_operator() {
  local -a answers
  answers=("${(@f)$(kubectl_complete-nrt "${(@)words[2,CURRENT]}" 2>/dev/null)}")
  compset -P '--*='
  if [[ $answers[-1] == :0 ]]; then _files; fi
  compadd -- "${(@)${(@)answers[1,-2]}%%$'\t'*}"
}
compdef _nrt_operator nrt-operator kubectl-nrt
""",
    "fish": r"""function __nrt_operator
  set -l word (commandline -ct)
  set -l flag (string match -r -- '^--[^=]*=' "$word"; or echo)
  set -l answers (kubectl_complete-nrt (commandline -opc)[2..] "$word" 2>/dev/null)
  printf '%s\n' "$flag"(string match -v -- ':*' $answers)
  if test "$answers[-1]" = :0
    __fish_complete_path "$word"
  end
end
complete -c nrt-operator -c kubectl-nrt -f -a '(__nrt_operator)'
""",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Load it with `source <(nrt-operator completion bash)`. `kubectl nrt` needs only kubectl's own."
    parser.add_argument("shell", choices=tuple(_SCRIPTS))


def run(arguments: argparse.Namespace) -> int:
    sys.stdout.write(_SCRIPTS[arguments.shell])
    return 0


def main() -> int:
    *before, word = sys.argv[1:] or [""]
    if word.startswith("--") and "=" in word:
        flag, _, word = word.partition("=")
        before.append(flag)
    candidates: Sequence[str] | None = ()
    with suppress(Exception, SystemExit, KeyboardInterrupt):  # any message would land in the line that is being typed
        candidates = _candidates(before, word)
    for candidate in candidates or ():
        if candidate.startswith(word) and _PLAIN.fullmatch(candidate):
            print(candidate)
    print(f":{_FILES if candidates is None else _NO_FILES}")
    return 0


def _candidates(before: list[str], word: str) -> Sequence[str] | None:
    """None stands for file names."""
    name, words = split_command(before)
    if name is None and split_command([*words, "command"])[0]:  # else a flag before the command awaits its value
        return [f"{command}\t{summary}" for command, summary in COMMANDS.items()]
    parser = command_parser(name or "top")
    actions = [action for action in parser._actions if action.help != argparse.SUPPRESS]
    by_flag = {flag: action for action in actions for flag in action.option_strings}
    open_flag = by_flag.get(words[-1]) if words else None
    if open_flag and open_flag.nargs not in (0, "?"):
        return _values(open_flag, words)
    if word.startswith("-"):
        return [flag for flag in by_flag if flag.startswith("--")]
    positional = next((action for action in actions if not action.option_strings), None)
    if name == "fit" and word.startswith("pod/"):
        return [f"pod/{pod}" for pod in _looked_up("pods", words)]
    return _values(positional, words) if positional else ()


def _values(action: argparse.Action, words: list[str]) -> Sequence[str] | None:
    shape = str(action.metavar or action.dest.upper())
    if action.choices:
        return [str(choice) for choice in action.choices]
    if "FILE" in shape or "PATH" in shape:
        return None
    if "|" in shape:
        return shape.split("|")
    plural = {"NODE": "nodes", "POD": "pods", "NAMESPACE": "namespaces"}.get(shape)
    return _looked_up(plural, words) if plural or action.dest == "context" else ()


def _looked_up(plural: str | None, words: list[str]) -> list[str]:
    """Names from the cluster that the line so far points at, or else the kubeconfig's contexts."""
    import asyncio

    from nrt_operator.cli.kubectl import add_cluster_flags, connect, namespace_of
    from nrt_operator.cluster.credentials import context_names
    from nrt_operator.cluster.kinds import Kind

    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    add_cluster_flags(parser, all_namespaces=True)
    arguments, _ = parser.parse_known_args([*words, ""])
    arguments.request_timeout = _LONGEST_WAIT
    if plural is None:
        return context_names(Path(arguments.kubeconfig) if arguments.kubeconfig else None)

    async def names() -> list[str]:
        async with connect(arguments) as cluster:
            path = Kind("", "v1", plural).path(namespace=namespace_of(arguments, cluster) if plural == "pods" else None)
            return [item["metadata"]["name"] for item in await cluster.items(path, metadata_only=True)]

    return asyncio.run(names())
