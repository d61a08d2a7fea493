"""Starts and stops the controller."""

import logging

from nrt_operator import __version__
from nrt_operator.cluster.client import Cluster
from nrt_operator.controller.loop import Controller
from nrt_operator.nrt import names
from nrt_operator.service.health import Health
from nrt_operator.service.http import serve_http
from nrt_operator.service.logs import configure_logs
from nrt_operator.service.process import Shutdown, calm_garbage_collector
from nrt_operator.settings.controller import ControllerSettings

log = logging.getLogger(__name__)

_HANG_AFTER = 180.0
_REQUEST_TIMEOUT = 30.0


async def run_controller(settings: ControllerSettings) -> None:
    shutdown = Shutdown()
    configure_logs(settings)
    health = Health(hang_after=_HANG_AFTER)
    connection = Cluster.connect(settings.kubeconfig, manager=names.CONTROLLER_MANAGER, timeout=_REQUEST_TIMEOUT)
    async with connection as cluster:
        controller = Controller(settings, cluster, health)
        election = controller.election
        async with serve_http(settings, health, controller.metrics.registry):
            mode = ", writing nothing" if settings.dry_run else ""
            log.info("nrt-operator %s is a controller, with Leases in %s%s", __version__, controller.namespace, mode)
            calm_garbage_collector()
            loops = [controller.run(), controller.wake_scheduler(), *(each.run() for each in controller.reflectors)]
            await shutdown.run(*loops, *([election.run()] if election else []))
            if election:
                await election.release()
