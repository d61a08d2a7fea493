"""Takes modifications out of a watch before kopf sees them.

kopf spends a task and some two milliseconds on each event. Kubelets report to 5,000 Nodes 17 times a second, which
would be most of what the controller costs at rest.
"""

import json
from collections.abc import AsyncIterator
from typing import Any

import aiohttp

from nrt_operator.cluster.informer import Informer

_MODIFIED = b'{"type":"MODIFIED"'


class Shortcut:
    """Stands in for a response's `content`. The informer puts both paths in order, and kopf resumes from bookmarks."""

    def __init__(self, content: aiohttp.StreamReader, informer: Informer[Any]) -> None:
        self._content, self._informer = content, informer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._content, name)

    async def iter_chunked(self, size: int) -> AsyncIterator[bytes]:
        unfinished = b""
        async for chunk in self._content.iter_chunked(size):
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            for line in lines:
                if line.startswith(_MODIFIED):
                    self._informer.apply(json.loads(line)["object"])
                else:
                    yield line + b"\n"
