"""`nrt-operator fit`: on which nodes a pod would run, and what would make room for it."""

import argparse

from nrt_operator.cli.kubectl import add_cluster_flags, add_object_flags, add_output_flag, connection_of, selection_of
from nrt_operator.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "The exit status is 0 if the pods fit now or after the planned steps, 1 if they do not, and 2 on an error."
    )
    parser.add_argument(
        "target", nargs="?", metavar="FILE|pod/NAME", help="a manifest (- is stdin), or a live pod or workload"
    )
    parser.add_argument(
        "-f",
        "--filename",
        action="append",
        default=[],
        metavar="FILE",
        help="a manifest, or a folder of them; it may be repeated",
    )
    parser.add_argument("-R", "--recursive", action="store_true", help="also read the folders within a folder")
    parser.add_argument("--replicas", type=int, metavar="N", help="say how many of N copies fit, and where")
    parser.add_argument(
        "--scale-up", action="store_true", help="with --replicas: say how many more nodes of which kind it takes"
    )
    parser.add_argument("--make-room", action="store_true", help="name the fewest pods to move so that the pod fits")
    add_output_flag(parser)
    add_object_flags(parser, as_filename=False)
    add_cluster_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    from nrt_operator.cli.fit.output import print_answers
    from nrt_operator.cli.progress import TERMINAL
    from nrt_operator.inventory.fit import FitQuery, read_question
    from nrt_operator.inventory.objects import bulk_reading
    from nrt_operator.scheduling.fit import answer

    _check(arguments)
    query = FitQuery(
        arguments.target,
        arguments.filename,
        arguments.replicas,
        arguments.scale_up,
        arguments.make_room,
        arguments.recursive,
    )
    question = read_question(query, selection_of(arguments), connection_of(arguments), TERMINAL)
    answers = []
    with bulk_reading():
        for workload in question.workloads:
            with TERMINAL.progress(f"judging {workload}") as progress:
                answers.append(answer(question, workload, progress.count))
        print_answers(answers, question.notes, arguments.output)
    return 0 if all(each.fits for each in answers) else 1


def _check(arguments: argparse.Namespace) -> None:
    from nrt_operator.scheduling.replicas import MAX_REPLICAS

    if arguments.target and arguments.filename:
        raise InputError("give one manifest without -f, or each with -f; saved nodes go after --objects")
    if not arguments.target and not arguments.filename:
        raise InputError("name a manifest or a live pod, as in `fit db.yaml` or `fit pod/db-0`")
    if [arguments.target, *arguments.filename, *arguments.objects].count("-") > 1:
        raise InputError("stdin can give one manifest or the objects, not both; save one of them to a file")
    if arguments.replicas is not None and not 0 < arguments.replicas <= MAX_REPLICAS:
        raise InputError(f"--replicas must be from 1 to {MAX_REPLICAS:,}")
    if arguments.scale_up and arguments.replicas is None:
        raise InputError("--scale-up needs --replicas N, the number of pods to add")
    if arguments.make_room and arguments.replicas is not None:
        raise InputError("--make-room plans for one pod; drop --replicas")
