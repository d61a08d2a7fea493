"""`--no-publish`: reports how the live object differs from what the agent would write."""

from nrt_operator.accounting.differences import available_figures, figure_differences
from nrt_operator.agent.informers import NodeInformers
from nrt_operator.agent.metrics import AgentMetrics
from nrt_operator.agent.triggers import Wakeup
from nrt_operator.errors import InputError
from nrt_operator.model.node import Node
from nrt_operator.nrt.topology import Topology, zones_writer
from nrt_operator.service.logs import report


class Comparison:
    """Stands in for the `Publisher`, and logs the differences whenever they change."""

    def __init__(self, informers: NodeInformers, metrics: AgentMetrics) -> None:
        self._informers, self._metrics = informers, metrics
        self._reported: list[str] | None = None

    async def publish(self, draft: Topology, node: Node, wakeup: Wakeup) -> None:
        differences = self._differences(draft)
        if differences == self._reported:
            return
        self._reported = differences
        self._metrics.differences.set(len(differences))
        live = self._informers.live_object
        subject = f"the live object (by {writer})" if live and (writer := zones_writer(live)) else "the live object"
        verdict = f"differs (live -> ours): {', '.join(differences)}" if differences else "has the same figures as ours"
        report.info("%s %s", subject, verdict, extra={"fields": {"differences": differences}})

    async def mark_kubelet(self, *, down: bool) -> None:
        """Does nothing, since the live object is another publisher's."""

    def _differences(self, draft: Topology) -> list[str]:
        live = self._informers.live_object
        try:
            if live is not None:
                return figure_differences(Topology.from_wire(live, "unreadable"), draft)
        except InputError as error:
            return [f"{error} -> {available_figures(draft)}"]
        return [f"absent -> {available_figures(draft)}"]
