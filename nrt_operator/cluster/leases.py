"""What agents' Leases and the controller's have in common."""

import asyncio
import secrets
import socket
from contextlib import suppress
from datetime import UTC, datetime

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.errors import ApiError
from nrt_operator.errors import NrtError
from nrt_operator.model.schema import Json
from nrt_operator.nrt.names import ACCOUNT_ANNOTATION

_TIME_TO_RELEASE = 2.0


def new_identity() -> str:
    """A Lease's `holderIdentity`: the host name, which is the pod's name, and a suffix that tells restarts apart."""
    return f"{socket.gethostname()}_{secrets.token_hex(4)}"


def micro_time() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def with_account(metadata: Json, account: str | None) -> Json:
    """A Lease's metadata, naming its holder's ServiceAccount. Once that is deleted, the holder can write no more."""
    annotations = {key: value for key, value in metadata.get("annotations", {}).items() if key != ACCOUNT_ANNOTATION}
    return metadata | {"annotations": annotations | ({ACCOUNT_ANNOTATION: account} if account else {})}


async def release_lease(cluster: Cluster, path: str, identity: str) -> None:
    """Gives up a Lease when a program stops. It reads the Lease first, since a cancelled renewal may still land."""
    with suppress(NrtError, TimeoutError):
        async with asyncio.timeout(_TIME_TO_RELEASE):
            while (lease := await cluster.get(path)) and lease["spec"].get("holderIdentity") == identity:
                try:
                    await cluster.replace(path, lease | {"spec": lease["spec"] | {"holderIdentity": None}})
                    return
                except ApiError as error:
                    if error.status != 409:
                        raise
