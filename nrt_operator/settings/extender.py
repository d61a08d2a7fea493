"""The extender's settings."""

import ipaddress
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from nrt_operator.errors import InputError
from nrt_operator.settings.base import ServiceSettings
from nrt_operator.settings.duration import Duration, duration_field
from nrt_operator.text.printable import quoted


def _loopback(address: str) -> str:
    with suppress(ValueError):
        if ipaddress.ip_address(address).is_loopback:
            return address
    raise InputError(
        f"{quoted(address)} is not a loopback address, and anyone who reaches the verbs can place pods",
        "use 127.0.0.1 or ::1, and run the extender beside its scheduler",
    )


class ExtenderSettings(ServiceSettings):
    """Where the extender listens, and how it chooses among nodes."""

    address: Annotated[str, AfterValidator(_loopback)] = Field("127.0.0.1", description="loopback address of the verbs")
    port: int = Field(8888, ge=1, le=65535, description="port of the verbs")
    scheduler_name: str | None = Field(None, description="judge only the pods with this schedulerName (default: all)")
    scoring: Literal["pack", "spread"] = Field("pack", description="prefer the fullest zone that fits, or the emptiest")
    when_unknown: Literal["refuse", "allow"] = Field(
        "refuse", description="what to do with a pod that pins something on a node whose answer cannot be told"
    )
    bind_timeout: Duration = duration_field(
        "4s", "how long a binding waits for the node's earlier pods; keep it below the scheduler's httpTimeout"
    )
