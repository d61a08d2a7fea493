"""`nrt-operator drain`: whether the pods of some nodes fit on the others. It only reads."""

import argparse

from nrt_operator.cli.kubectl import add_cluster_flags, add_object_flags, add_output_flag, connection_of, selection_of


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The exit status is 0 if all pods fit, 1 if they do not or it cannot tell, and 2 on an error."
    parser.add_argument("nodes", nargs="+", metavar="NODE", help="the nodes that would be drained together")
    add_output_flag(parser, ("table", "json", "yaml"))
    add_object_flags(parser, selector=False)
    add_cluster_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    from nrt_operator.cli.drain.output import print_answer
    from nrt_operator.cli.progress import TERMINAL
    from nrt_operator.inventory.drain import read_drain
    from nrt_operator.inventory.objects import bulk_reading
    from nrt_operator.scheduling.drain import answer_drain

    nodes = {name.removeprefix("node/") for name in arguments.nodes}
    question = read_drain(nodes, selection_of(arguments), connection_of(arguments), TERMINAL)
    with bulk_reading():
        answer = answer_drain(question)
    print_answer(answer, question.notes, arguments.output)
    return 0 if answer.relocation.fits else 1
