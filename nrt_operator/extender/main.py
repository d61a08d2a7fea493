"""Starts and stops the extender."""

import logging

from nrt_operator import __version__
from nrt_operator.cluster.client import Cluster
from nrt_operator.extender.protocol import MAX_REQUEST_BYTES
from nrt_operator.extender.verbs import Extender
from nrt_operator.nrt import names
from nrt_operator.service.health import Health
from nrt_operator.service.http import serve_http
from nrt_operator.service.http_server import HttpLimits, serve
from nrt_operator.service.logs import configure_logs
from nrt_operator.service.process import Shutdown, calm_garbage_collector
from nrt_operator.settings.extender import ExtenderSettings

log = logging.getLogger(__name__)

_HANG_AFTER = 180.0
_LIMITS = HttpLimits(body_bytes=MAX_REQUEST_BYTES, connections=512)
"""Each binding in progress holds a connection. With the other port's, they stay below 1,024 descriptors."""


async def run_extender(settings: ExtenderSettings) -> None:
    """Serves the verbs until a signal stops the process."""
    shutdown = Shutdown()
    configure_logs(settings)
    health = Health(hang_after=_HANG_AFTER)
    async with Cluster.connect(settings.kubeconfig, manager=names.EXTENDER_MANAGER) as cluster:
        extender = Extender(settings, cluster, health)
        verbs = serve(extender.handle, settings.address, settings.port, _LIMITS, fix="change --port")
        async with serve_http(settings, health, extender.metrics.registry, {"/leadz": extender.why_not_lead}), verbs:
            log.info("nrt-operator %s is an extender on %s port %d", __version__, settings.address, settings.port)
            loops = extender.loops()
            if settings.routing_webhook:
                from nrt_operator.extender.routing.webhook import run_webhook  # only it needs cryptography

                leadership = extender.leadership
                loops.append(run_webhook(settings, cluster, health, extender.metrics, lambda: leadership.has_leader))
            calm_garbage_collector()
            await shutdown.run(*loops)
