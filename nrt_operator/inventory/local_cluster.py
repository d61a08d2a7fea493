"""The connection of a command that runs on a node, where the API server helps but is not needed."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from nrt_operator.cluster.client import Cluster
from nrt_operator.errors import NrtError
from nrt_operator.inventory.connection import Connection


@asynccontextmanager
async def cluster_if_any(connection: Connection) -> AsyncIterator[Cluster | NrtError | None]:
    """Gives the cluster, or the reason why connecting failed, or None if there are no credentials."""
    async with AsyncExitStack() as stack:
        found: Cluster | NrtError | None = None
        if connection.has_credentials():
            try:
                found = await stack.enter_async_context(connection.open(for_kubelet=True))
            except NrtError as error:
                found = error
        yield found
