"""`nrt-operator top`."""

import argparse

from nrt_operator.cli.kubectl import add_cluster_flags, add_object_flags, add_output_flag, connection_of, selection_of
from nrt_operator.cli.top.limits import MOST_IN_DETAIL, SUMMARY_ROWS
from nrt_operator.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        f"More than {MOST_IN_DETAIL} nodes are summed up, with a line for each of the first {SUMMARY_ROWS}. "
        "-o wide shows the zones of all."
    )
    parser.add_argument("nodes", nargs="*", metavar="NODE", help="(default: all)")
    parser.add_argument("-w", "--watch", action="store_true", help="keep following changes")
    parser.add_argument(
        "--sort-by",
        metavar="name|stranded|largest|cpu|memory",
        help="or any other resource, most used first (default: name; in a summary, problems and then stranded)",
    )
    parser.add_argument("--limit", type=_count, metavar="N", help="show only the first N nodes; 0 is all")
    add_object_flags(parser)
    add_output_flag(parser)
    add_cluster_flags(parser)


def _count(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) < 10):
        raise argparse.ArgumentTypeError("must be a whole number, 0 or more")
    return int(text)


def run(arguments: argparse.Namespace) -> int:
    from nrt_operator.cli.progress import TERMINAL
    from nrt_operator.cli.top.nodes import node_usage
    from nrt_operator.cli.top.view import View
    from nrt_operator.inventory.objects import bulk_reading, read_objects

    view = View(arguments.output, arguments.sort_by, arguments.limit, named=bool(arguments.nodes))
    if arguments.watch:
        if arguments.objects:
            raise InputError("--watch follows a cluster, not a file; drop --watch or -f")
        from nrt_operator.cli.top.watch import watch

        watch(selection_of(arguments, arguments.nodes), connection_of(arguments), view)
    entries = read_objects(selection_of(arguments, arguments.nodes), connection_of(arguments), TERMINAL).entries
    with bulk_reading():
        nodes = [node_usage(entry) for entry in entries]
        view.check_order(nodes)
        view.print(nodes)
    return 0
