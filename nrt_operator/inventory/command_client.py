"""The client of a command. Its errors name causes and fixes that the long-running programs do not have."""

import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Any

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.errors import ApiError
from nrt_operator.inventory.reader_role import GRANT_READER, READER_ROLE
from nrt_operator.model.schema import Json

_FORBIDDEN = re.compile(r'cannot (\w+) resource "([^"]*)" in API group "([^"]*)"')


class CommandClient(Cluster):
    """Names the reader role where it would help, and blames the endpoint for the endpoint's own failures."""

    async def request(self, *arguments: Any, **options: Any) -> Json:
        async with self._explained():
            return await super().request(*arguments, **options)

    async def watch(self, *arguments: Any, **options: Any) -> AsyncGenerator[Json, None]:
        async with self._explained(), aclosing(super().watch(*arguments, **options)) as events:
            async for event in events:
                yield event

    @asynccontextmanager
    async def _explained(self) -> AsyncIterator[None]:
        try:
            async with self._endpoint.carrying():
                yield
        except ApiError as error:
            if error.status == 403 and _reader_role_helps(error.cause):
                raise ApiError(error.cause, error.status, fix=GRANT_READER) from None
            raise


def _reader_role_helps(refusal: str) -> bool:
    """Goes by the server's words, since it may have refused the impersonation and not the request."""
    found = _FORBIDDEN.search(refusal)
    return found is not None and found[1] in READER_ROLE.get((found[3], found[2]), ())
