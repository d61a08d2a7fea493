"""`nrt-operator validate`."""

import argparse

from nrt_operator.cli.kubectl import add_cluster_flags, add_object_flags, add_output_flag, connection_of, selection_of
from nrt_operator.cli.output import note, print_data
from nrt_operator.cli.progress import TERMINAL
from nrt_operator.inventory.objects import Entry, read_objects
from nrt_operator.model.schema import metadata_of
from nrt_operator.nrt import names
from nrt_operator.text.printable import printable
from nrt_operator.validation.faults import Fault, Rule, recorded_fault
from nrt_operator.validation.rules import find_faults


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The exit status is 0 if all objects are valid, 1 if one is not, and 2 if they cannot be read."
    parser.add_argument("files", nargs="*", metavar="FILE", help="YAML or JSON; - is stdin (default: the cluster)")
    add_object_flags(parser)
    add_output_flag(parser, ("text", "json", "yaml"))
    add_cluster_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    arguments.objects += arguments.files
    objects = read_objects(selection_of(arguments), connection_of(arguments), TERMINAL)
    judged = [(entry, _faults(entry)) for entry in objects.entries]
    invalid = sum(bool(faults) for _, faults in judged)
    if arguments.output == "text":
        for entry, faults in judged:
            for fault in faults:
                print(printable(f"{entry.source}: {fault}"))
        note(f"{len(judged):,} checked: {len(judged) - invalid:,} valid, {invalid:,} invalid")
    else:
        print_data([_report(entry, faults) for entry, faults in judged], arguments.output)
    return 1 if invalid else 0


def _faults(entry: Entry) -> list[Fault]:
    annotations = metadata_of(entry.body).get("annotations")
    reasons = str(annotations.get(names.REASONS_ANNOTATION)) if isinstance(annotations, dict) else ""
    fight = recorded_fault(reasons, Rule.RIVAL_PUBLISHERS)
    return [*filter(None, [fight]), *find_faults(entry.body)]


def _report(entry: Entry, faults: list[Fault]) -> dict[str, object]:
    listed = [{"rule": fault.rule.value, "message": fault.message} for fault in faults]
    return {"name": entry.name, "sound": not faults, "faults": listed}
