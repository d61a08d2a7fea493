"""`nrt-operator doctor`."""

import argparse
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout

from nrt_operator.cli.kubectl import add_cluster_flags, add_output_flag, connection_of, selection_of
from nrt_operator.cli.output import Colour, note, painter, print_data, screen_width, wrapped
from nrt_operator.cli.source import add_source_flags, is_on_node, node_settings
from nrt_operator.diagnosis.findings import Finding
from nrt_operator.errors import InputError
from nrt_operator.text.printable import counted

_MOST_SUBJECTS = 5
_COLOURS: dict[str, Colour] = {"ok": "green", "note": "dim", "warning": "yellow", "error": "red"}
_LEVEL_WIDTH, _CHECK_WIDTH = 9, 14


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("nodes", nargs="*", metavar="NODE", help="check only these, from outside")
    parser.add_argument("-l", "--selector", help="check only the nodes with these labels, from outside")
    parser.add_argument("--bundle", metavar="FILE", help="save this node's inputs for `snapshot --bundle`; - is stdout")
    add_output_flag(parser)
    add_cluster_flags(parser)
    add_source_flags(parser, "informer_mode", "dra")
    parser.epilog = f"The exit status is 1 if there is a warning or an error. {parser.epilog}"


def run(arguments: argparse.Namespace) -> int:
    import asyncio

    from nrt_operator.cli.progress import TERMINAL

    settings = node_settings(arguments)
    elsewhere = bool(arguments.nodes or arguments.selector)
    on_node = is_on_node(arguments, settings, settings.kubelet_dir, elsewhere=elsewhere)
    outside = elsewhere or arguments.objects or arguments.source == "cluster"
    if arguments.bundle and (outside or not (on_node or os.path.exists(settings.kubelet_dir))):  # noqa: PTH110
        raise InputError(
            "--bundle saves the node that it runs on; run `kubectl exec AGENT-POD -- nrt-operator doctor --bundle -`"
        )
    if arguments.bundle or on_node:
        from nrt_operator.diagnosis.node import check_node
        from nrt_operator.inventory.bundle import save_bundle
        from nrt_operator.inventory.facts.node import read_node_facts

        facts = asyncio.run(read_node_facts(connection_of(arguments), settings))
        findings = list(check_node(facts, settings))
        if not (arguments.source or arguments.bundle) and arguments.output in ("table", "wide"):
            note(f"Checking the node {settings.node_name}; --source cluster checks all nodes from outside.")
        if arguments.bundle:
            save_bundle(arguments.bundle, settings, facts, [finding.to_json() for finding in findings], TERMINAL)
    else:
        from nrt_operator.diagnosis.cluster import FROM_OUTSIDE, check_cluster
        from nrt_operator.inventory.facts.cluster import read_cluster_facts, read_saved_facts

        selection = selection_of(arguments, arguments.nodes)
        findings = check_cluster(
            read_saved_facts(selection, settings, TERMINAL)
            if arguments.objects
            else asyncio.run(read_cluster_facts(selection, connection_of(arguments), settings, TERMINAL))
        )
        findings.append(FROM_OUTSIDE)
    with redirect_stdout(sys.stderr if arguments.bundle == "-" else sys.stdout):
        if arguments.output in ("json", "yaml"):
            print_data([finding.to_json() for finding in findings], arguments.output)
        else:
            print("\n".join(_lines(findings, wide=arguments.output == "wide")))
    return int(any(finding.is_problem for finding in findings))


def _lines(findings: list[Finding], *, wide: bool) -> Iterator[str]:
    paint, width = painter(), screen_width()
    margin = " " * (_LEVEL_WIDTH + _CHECK_WIDTH)
    for finding in findings:
        first, *rest = wrapped(
            f"{finding.level:<{_LEVEL_WIDTH}}{finding.check:<{_CHECK_WIDTH}}", finding.message, width
        )
        yield paint(finding.level, _COLOURS[finding.level]) + first.removeprefix(finding.level)
        yield from rest
        for subject in _subjects(finding, None if wide else _MOST_SUBJECTS):
            yield from wrapped(f"{margin}- ", subject, width)
        if finding.fix:
            yield from wrapped(f"{'fix:':<{_CHECK_WIDTH}}".rjust(len(margin)), finding.fix, width)
    totals = (counted(sum(finding.level == level for finding in findings), level) for level in ("error", "warning"))
    yield f"\n{', '.join(totals)}"


def _subjects(finding: Finding, most: int | None) -> Iterable[str]:
    texts = [f"{name}: {detail}" if detail else name for name, detail in sorted(finding.subjects.items())]
    if most and len(texts) > most:
        texts[most:] = [f"and {len(texts) - most:,} more, which -o wide lists"]
    return texts if any(finding.subjects.values()) or not texts else [", ".join(texts)]
