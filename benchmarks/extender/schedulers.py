"""The schedulers that are compared. Each takes the pods of `numa-scheduler`."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TypeAlias

from sandbox import Cluster, Json
from sandbox.extender import SCHEDULER, NumaScheduler

Scheduler: TypeAlias = Callable[[Cluster], AbstractContextManager[object]]


def _unthrottled(cluster: Cluster) -> Json:
    """The default of 50 calls a second would hold back the peers alone, since the extender makes its own Bindings."""
    return {"clientConnection": {"kubeconfig": str(cluster.kubeconfig), "qps": 10_000, "burst": 10_000}}


@contextmanager
def ours(cluster: Cluster, scoring: str = "pack") -> Iterator[NumaScheduler]:
    scheduler = NumaScheduler(cluster, ["--scoring", scoring], _unthrottled(cluster))
    yield scheduler
    scheduler.stop()


@contextmanager
def stock(
    cluster: Cluster, program: Path | str = "kube-scheduler", *, is_throttled: bool = False, **profile: object
) -> Iterator[None]:
    config = ({} if is_throttled else _unthrottled(cluster)) | {"profiles": [{"schedulerName": SCHEDULER, **profile}]}
    process = cluster.start_scheduler(config, program=program)
    yield
    process.kill()


def plugin(cluster: Cluster, program: Path, strategy: str = "LeastAllocated") -> AbstractContextManager[None]:
    """The upstream plugin without its cache. Its score has the weight that the chart gives to ours."""
    entry: Json = {"name": "NodeResourceTopologyMatch"}
    arguments: list[Json] = [entry | {"args": {"scoringStrategy": {"type": strategy}}}]
    if strategy == "MostAllocated":  # or the scheduler's own score would work against it
        arguments.append({"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": strategy}}})
    return stock(cluster, program, plugins={"multiPoint": {"enabled": [entry | {"weight": 5}]}}, pluginConfig=arguments)
