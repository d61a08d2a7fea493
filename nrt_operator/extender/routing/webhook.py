"""Serves the webhook on its own port."""

from collections.abc import Callable

from nrt_operator.cluster.client import Cluster
from nrt_operator.extender.metrics import ExtenderMetrics
from nrt_operator.extender.routing.review import MAX_REVIEW_BYTES, Reviews
from nrt_operator.extender.routing.trust import Trust
from nrt_operator.service.clock import REAL_CLOCK
from nrt_operator.service.health import Health
from nrt_operator.service.http_server import HttpLimits, serve
from nrt_operator.settings.extender import ExtenderSettings

_LIMITS = HttpLimits(body_bytes=MAX_REVIEW_BYTES, connections=128)


async def run_webhook(
    settings: ExtenderSettings,
    cluster: Cluster,
    health: Health,
    metrics: ExtenderMetrics,
    can_place: Callable[[], bool],
) -> None:
    """Never returns."""
    assert settings.routing_webhook
    assert settings.scheduler_name
    trust = Trust(cluster, settings.routing_webhook, health, REAL_CLOCK)
    metrics.routing_down.set_function(lambda: not (trust.is_trusted and can_place()))
    reviews, fix = Reviews(settings.scheduler_name, can_place, metrics.routed), "change --routing-port"
    async with serve(reviews.handle, settings.http_address, settings.routing_port, _LIMITS, fix=fix, tls=trust.context):
        await trust.run()
