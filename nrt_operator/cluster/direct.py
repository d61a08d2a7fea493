"""Reaches the API server without kubectl, from a kubeconfig or a pod's service account."""

import asyncio
import ipaddress
import ssl
import time
from contextlib import suppress
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit
from urllib.request import getproxies_environment

import aiohttp

from nrt_operator.cluster.credentials import Credentials, Impersonation, load_credentials
from nrt_operator.cluster.endpoint import Endpoint
from nrt_operator.cluster.errors import SocksProxyError
from nrt_operator.errors import NrtError


class DirectEndpoint(Endpoint):
    """The kubernetes library reads the credentials, and aiohttp carries the requests."""

    def __init__(self, kubeconfig: Path | None, credentials: Credentials) -> None:
        self._kubeconfig, self._credentials, self._renewing = kubeconfig, credentials, asyncio.Lock()
        configuration = credentials.configuration
        self.server = self.url = str(configuration.host)
        self.namespace, self.tls_server_name = credentials.namespace, configuration.tls_server_name
        self.proxy = configuration.proxy or proxy_for(self.url, getproxies_environment())
        if self.proxy and (scheme := urlsplit(self.proxy).scheme) not in ("http", "https"):
            kind = SocksProxyError if scheme == "socks5" else NrtError
            raise kind(f"the built-in client cannot use a {scheme}:// proxy", "use an http:// or https:// proxy")
        self._tls = self._tls_context()

    @classmethod
    async def load(cls, kubeconfig: Path | None, context: str | None, impersonation: Impersonation) -> Self:
        return cls(kubeconfig, await load_credentials(kubeconfig, context, impersonation))

    def connector(self) -> aiohttp.BaseConnector:
        return aiohttp.TCPConnector(ssl=self._tls)

    async def headers(self) -> list[tuple[str, str]]:
        """The headers that say who is calling. The library reads a pod's token again each minute."""
        async with self._renewing:
            if time.time() > self._credentials.expires:
                await self.renew()
        token = await self._credentials.configuration.get_api_key_with_prefix("BearerToken")
        return [*([("Authorization", token.strip())] if token else ()), *self._credentials.impersonation.headers()]

    async def renew(self) -> None:
        old = self._credentials  # by now the current context may be that of another cluster
        self._credentials = await load_credentials(self._kubeconfig, old.context, old.impersonation)
        self._tls = self._tls_context()

    def load_certificate(self, context: ssl.SSLContext) -> None:
        configuration = self._credentials.configuration
        if configuration.cert_file:
            context.load_cert_chain(configuration.cert_file, configuration.key_file)

    def _tls_context(self) -> ssl.SSLContext:
        # From Python 3.13 `create_default_context` refuses a CA without key identifiers, which Go accepts.
        context, configuration = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), self._credentials.configuration
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        try:
            if not configuration.verify_ssl:
                context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            elif configuration.ssl_ca_cert:
                context.load_verify_locations(configuration.ssl_ca_cert)
            else:
                context.load_default_certs()
            self.load_certificate(context)
        except OSError as error:
            raise NrtError(f"cannot load the certificates for {self.server}: {error}") from None
        return context


def proxy_for(url: str, proxies: dict[str, str]) -> str | None:
    """The proxy that the environment gives for a URL, by the rules of Go's `httpproxy`, which kubectl follows."""
    parts = urlsplit(url)
    host, proxy = parts.hostname or "", proxies.get(parts.scheme)
    address = f"{host}:{parts.port or (443 if parts.scheme == 'https' else 80)}"
    exempt = ["localhost", "127.0.0.0/8", "::1", *proxies.get("no", "").lower().split(",")]
    if not proxy or any(_covers(entry.strip(), host, address) for entry in exempt):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, host: str, address: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    suffix = f".{entry.lstrip('*.')}"
    return bool(entry) and (entry in ("*", host, address) or host.endswith(suffix) or address.endswith(suffix))
