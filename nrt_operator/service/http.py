"""The port on which each program serves /metrics, /healthz and /readyz."""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager

import psutil
from aiohttp import web
from prometheus_client import CollectorRegistry, disable_created_metrics, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.registry import Collector

from nrt_operator import __version__
from nrt_operator.service.health import Health
from nrt_operator.service.http_server import HttpLimits, serve
from nrt_operator.settings.base import ServiceSettings
from nrt_operator.text.printable import printable


class _ProcessCollector(Collector):
    """The metrics that every program has: its version, its readiness and what it uses."""

    def __init__(self, health: Health) -> None:
        self._health = health

    def collect(self) -> Iterator[Metric]:
        build = GaugeMetricFamily("nrt_build_info", "Always 1; the version is a label.", labels=["version"])
        build.add_metric([__version__], 1)
        yield build
        yield GaugeMetricFamily("nrt_ready", "1 while /readyz answers 200.", int(not self._health.why_not_ready))
        process = psutil.Process()
        yield CounterMetricFamily("process_cpu_seconds", "User and system CPU time.", sum(process.cpu_times()[:2]))
        yield GaugeMetricFamily("process_resident_memory_bytes", "Resident memory.", process.memory_info().rss)
        yield GaugeMetricFamily("process_open_fds", "Open file descriptors.", process.num_fds())
        yield GaugeMetricFamily("process_threads", "Threads.", process.num_threads())


def _verdict(reasons: list[str]) -> web.Response:
    text = "".join(f"{printable(reason)}\n" for reason in reasons) or "ok\n"
    return web.Response(status=503 if reasons else 200, text=text)


@asynccontextmanager
async def serve_http(
    settings: ServiceSettings,
    health: Health,
    registry: CollectorRegistry,
    probes: Mapping[str, Callable[[], list[str]]] = {},
) -> AsyncIterator[None]:
    """Serves the metrics and the probes for the length of the block. `probes` gives more, each with why it fails."""

    async def handle(request: web.BaseRequest, _body: bytes) -> web.Response:
        match request.path:
            case "/metrics":
                return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})
            case "/healthz":
                return _verdict(health.why_not_alive)
            case "/readyz":
                return _verdict(health.why_not_ready)
            case path if path in probes:
                return _verdict(probes[path]())
        return web.Response(status=404, text="this port serves /metrics, /healthz and /readyz\n")

    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry.register(_ProcessCollector(health))
    if not settings.http_port:
        yield
        return
    fix = "change --http-port (0 for none) or --http-address"
    async with serve(handle, settings.http_address, settings.http_port, HttpLimits(), fix=fix):
        yield
