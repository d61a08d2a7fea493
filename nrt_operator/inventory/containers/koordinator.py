"""Puts the CPUs on which Koordinator runs a pod in place of those that the kubelet chose."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from nrt_operator.accounting.koordinator.annotations import read_bindings
from nrt_operator.accounting.koordinator.cpus import moved_pods
from nrt_operator.diagnosis.alignment import PlacedContainer
from nrt_operator.diagnosis.containers import cpu_allocation


def as_koordinator_runs(
    containers: Sequence[PlacedContainer], zones: Mapping[int, int], skipped: list[str]
) -> list[PlacedContainer]:
    """The containers of one node, with koordlet's choice of CPUs. `zones` is by CPU id."""
    pods = {each.pod: each.spec for each in containers if each.spec}.values()
    moved = moved_pods(pods, read_bindings(pods, frozenset(zones), skipped))
    return [
        replace(each, cpus=cpu_allocation(moved[each.pod], zones), cpu_ids=moved[each.pod])
        if each.pod in moved and not each.is_init
        else each
        for each in containers
    ]
