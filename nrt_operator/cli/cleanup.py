"""`nrt-operator cleanup`."""

import argparse
import asyncio

from nrt_operator.cli.kubectl import add_cluster_flags, connect
from nrt_operator.cli.output import note
from nrt_operator.nrt import names
from nrt_operator.text.printable import printable, some


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Run it after an uninstall. Other publishers' objects and the CRD stay. "
        "The exit status is 1 if something of ours is left."
    )
    parser.add_argument("--dry-run", action="store_true", help="print what would be done")
    parser.add_argument("--force", action="store_true", help="also remove what belongs to agents that seem to run")
    add_cluster_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    return asyncio.run(_clean(arguments))


async def _clean(arguments: argparse.Namespace) -> int:
    from nrt_operator.cluster.errors import ApiError
    from nrt_operator.controller.cleanup import autoscaling_steps, carry_out, plan_cleanup, stranded_pods

    async with connect(arguments, names.CONTROLLER_MANAGER) as cluster:
        plan = await plan_cleanup(cluster, force=arguments.force)
        steps, changed = plan.steps, []
        try:
            marks = [] if plan.running else await autoscaling_steps(cluster)  # a live scheduler needs its guards
            steps, stranded = steps + marks, await stranded_pods(cluster)
        except ApiError as error:
            stranded = []
            note(f"warning: cannot look for placeholders, guards and routed pods: {error}")
        for step in steps:
            if arguments.dry_run or await carry_out(cluster, step):
                print(printable(f"{step.what} {step.outcome}{' (dry run)' if arguments.dry_run else ''}"))
            else:
                changed.append(step.what)
    if stranded:
        pods = some(stranded, 100)
        note(f"these pods are Pending for our scheduler; delete them, so that they are made again: {pods}")
    if changed:
        note(f"kept, because they changed meanwhile: {some(changed)}; run cleanup again")
    if plan.running:
        note(
            f"kept, because their agent or controller still runs: {some(plan.running)}; "
            "uninstall first and wait for the pods to end, or pass --force"
        )
    elif not steps:
        note("nothing to remove")
    return 1 if changed or plan.running or stranded else 0
