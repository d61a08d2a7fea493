"""Reads all pods of a cluster, or of saved files, for the commands that plan with them."""

from nrt_operator.errors import InputError
from nrt_operator.inventory.related import Related
from nrt_operator.inventory.reporter import Reporter
from nrt_operator.model.schema import Json
from nrt_operator.scheduling.pod_info import PodInfo, detailed_pod_info, pod_info

_MOST_WARNINGS = 10


async def read_pods(related: Related, reporter: Reporter, *, detailed: bool) -> list[PodInfo] | None:
    """None if pods cannot be listed. One that cannot be read is skipped with a warning, and stops no answer."""
    pods: list[PodInfo] = []
    faults: list[str] = []

    def take(body: Json) -> None:
        try:
            pods.append(detailed_pod_info(body) if detailed else pod_info(body))
        except InputError as error:
            faults.append(str(error))

    with reporter.progress("reading pods") as progress:
        is_allowed = await progress.until(related.each_pod(take))
    for fault in faults[:_MOST_WARNINGS]:
        reporter.note(f"warning: skipping {fault}")
    if len(faults) > _MOST_WARNINGS:
        reporter.note(f"warning: skipping {len(faults) - _MOST_WARNINGS:,} more pods")
    return pods if is_allowed else None
