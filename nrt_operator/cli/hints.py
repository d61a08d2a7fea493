"""`nrt-operator hints`: each container's topology hints, from its devices."""

import argparse
import asyncio
from collections.abc import Iterable

from nrt_operator.cli.flags import add_settings, load_settings
from nrt_operator.cli.kubectl import add_output_flag
from nrt_operator.cli.output import note, print_data, print_table
from nrt_operator.settings.agent import NODE_OPTIONS, AgentSettings
from nrt_operator.settings.duration import Duration, duration_field


class HintsSettings(AgentSettings):
    """The agent's settings, and the one that only this command has."""

    wait: Duration = duration_field("1s", "how long to wait for a pod that is being created", least=0)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pod", nargs="?", metavar="NAMESPACE/POD", help="(default: every pod on this node)")
    add_output_flag(parser, ("table", "json", "yaml"))
    add_settings(parser, HintsSettings, ("wait", "kubeconfig", "pod_resources", *NODE_OPTIONS))


def run(arguments: argparse.Namespace) -> int:
    settings = load_settings(HintsSettings, arguments)
    from nrt_operator.integrations.hints.query import Query, parse_pod_name

    query = Query(settings, settings.wait)
    answers = asyncio.run(query.answer(None if arguments.pod is None else parse_pod_name(arguments.pod)))
    for warning in query.warnings:
        note(f"warning: {warning}")
    if arguments.output == "table":
        rows = [
            (each.namespace, each.pod, each.container, name, _numas(nodes) or "-")
            for each in answers
            for name, nodes in (each.hints or {"-": ()}).items()
        ]
        print_table(("NAMESPACE", "POD", "CONTAINER", "HINT", "NUMAS"), rows)
    else:
        data = [
            vars(each) | {"hints": {name: {"NUMAs": _numas(nodes)} for name, nodes in each.hints.items()}}
            for each in answers
        ]
        print_data(data, arguments.output)
    return 0


def _numas(nodes: Iterable[int]) -> str:
    """Zone ids as nri-plugins writes them, with no ranges."""
    return ",".join(map(str, nodes))
