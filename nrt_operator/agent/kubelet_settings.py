"""The kubelet's settings: from /configz, else from its files, and read again after each of its restarts."""

import math
import time

from nrt_operator.cluster.client import Cluster
from nrt_operator.errors import NrtError
from nrt_operator.kubelet.configz import ConfigzUnreachableError, configz_url, fetch_configz
from nrt_operator.kubelet.reader import config_from_files
from nrt_operator.model.kubelet_config import KubeletConfig
from nrt_operator.model.node import Node
from nrt_operator.service.health import Health
from nrt_operator.service.pacing import Backoff
from nrt_operator.settings.agent import AgentSettings


class KubeletSettings:
    """Keeps the settings of the running kubelet, and retries /configz while the files stand in for it."""

    def __init__(self, settings: AgentSettings, cluster: Cluster, health: Health) -> None:
        self._settings, self._cluster, self._health = settings, cluster, health
        self._tls = cluster.kubelet_tls(settings.kubelet_ca)
        self._config: KubeletConfig | None = None
        self._retries = Backoff(2, 600)
        self._ask_at = 0.0
        self._from_configz = False

    def forget(self) -> None:
        self._config, self._ask_at = None, 0
        self._retries.reset()

    async def current(self, node: Node, *, starting: bool) -> KubeletConfig | None:
        """The settings, or None while a restarted kubelet that used to serve /configz has not opened its port."""
        refused: NrtError | None = None
        if self._settings.configz and (self._config is None or time.monotonic() >= self._ask_at):
            try:
                self._config = await fetch_configz(configz_url(node), await self._cluster.headers(), self._tls)
            except NrtError as error:
                if starting and self._from_configz and isinstance(error, ConfigzUnreachableError):
                    return None
                refused, self._ask_at = error, time.monotonic() + self._retries.delay()
            else:
                self._from_configz, self._ask_at = True, math.inf
                self._health.clear("/configz")
        if self._config is None:
            self._config, self._from_configz = self._from_files(refused), False
        return self._config

    def _from_files(self, refused: NrtError | None) -> KubeletConfig:
        try:
            config = config_from_files(self._settings)
        except NrtError as error:
            raise NrtError(f"{error} ({refused})" if refused else str(error)) from None
        if refused:
            self._health.warn("/configz", f"{refused}; using the kubelet's config file instead")
        return config
