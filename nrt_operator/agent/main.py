"""Starts and stops the agent."""

import logging

from nrt_operator import __version__
from nrt_operator.agent.reconcile import Agent
from nrt_operator.cluster.client import Cluster
from nrt_operator.nrt import names
from nrt_operator.service.health import Health
from nrt_operator.service.http import serve_http
from nrt_operator.service.logs import configure_logs
from nrt_operator.service.process import Shutdown, calm_garbage_collector
from nrt_operator.settings.agent import AgentSettings

log = logging.getLogger(__name__)

_HANG_AFTER = 90.0


async def run_agent(settings: AgentSettings) -> None:
    """Runs the agent's loops until a signal stops the process, then releases the Lease."""
    shutdown = Shutdown()
    configure_logs(settings)
    health = Health(hang_after=_HANG_AFTER + settings.resync)
    async with Cluster.connect(settings.kubeconfig, manager=names.AGENT_MANAGER) as cluster:
        agent = Agent(settings, cluster, health, shutdown)
        async with serve_http(settings, health, agent.metrics.registry):
            mode = ", writing nothing" if settings.no_publish else ""
            log.info("nrt-operator %s is the agent of %s%s", __version__, settings.node_name, mode)
            for warning in settings.warnings:
                log.warning("%s", warning)
            calm_garbage_collector()
            loops = agent.run(), agent.watches.run(), agent.heartbeat.run(), agent.events.run()
            await shutdown.run(*loops, *(extension.run() for extension in agent.extensions))
            await agent.heartbeat.release()
