"""The settings that a running kubelet reports on /configz."""

import ssl
from collections.abc import Mapping

import aiohttp

from nrt_operator.errors import NrtError
from nrt_operator.kubelet.config_file import parse_config
from nrt_operator.model.kubelet_config import KubeletConfig
from nrt_operator.model.node import Node

_TIMEOUT = aiohttp.ClientTimeout(total=2)


class ConfigzUnreachableError(NrtError):
    """The kubelet does not answer, as when it is starting and has not opened its port yet."""


def configz_url(node: Node) -> str:
    """Prefers the Node's internal address."""
    addresses = sorted(node.addresses, key=lambda address: address.type != "InternalIP")
    hosts = [address.address for address in addresses if address.type.endswith("IP")]
    if not hosts or not node.kubelet_port:
        raise ConfigzUnreachableError(f"the Node {node.name} gives no address or port for its kubelet")
    host = f"[{hosts[0]}]" if ":" in hosts[0] else hosts[0]
    return f"https://{host}:{node.kubelet_port}/configz"


async def fetch_configz(url: str, headers: Mapping[str, str], tls: ssl.SSLContext) -> KubeletConfig:
    try:
        async with (
            aiohttp.ClientSession(timeout=_TIMEOUT) as session,
            session.get(url, headers=headers, ssl=tls, allow_redirects=False) as response,
        ):
            if response.status == 200:
                return parse_config((await response.json(content_type=None))["kubeletconfig"], url)
    except aiohttp.ClientSSLError as error:
        raise NrtError(f"{url} fails the TLS handshake: {error.os_error}", "check --kubelet-ca") from None
    except (aiohttp.ClientError, TimeoutError):
        raise ConfigzUnreachableError(f"{url} does not answer") from None
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise NrtError(f"{url} gives no kubelet settings that can be read: {error}") from None
    if response.status == 403:
        raise NrtError(f"{url} answers 403", "grant `get` on nodes/configz, which kubelets know from 1.33")
    failure = ConfigzUnreachableError if response.status >= 500 else NrtError
    raise failure(f"{url} answers {response.status}")
