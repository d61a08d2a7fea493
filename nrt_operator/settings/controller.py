"""The controller's settings."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from nrt_operator.errors import InputError
from nrt_operator.settings.base import ServiceSettings
from nrt_operator.settings.duration import Duration, duration_field
from nrt_operator.text.printable import quoted

_TAINT_KEY = re.compile(r"([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", re.ASCII)


def _taint_key(key: str) -> str:
    if not _TAINT_KEY.fullmatch(key):
        raise InputError(f"{quoted(key)} is not a taint's key; give it without value or effect, like example.com/new")
    if key.startswith("node.kubernetes.io/"):
        raise InputError(f"Kubernetes itself sets and lifts {quoted(key)}; choose a key of your own")
    return key


class ControllerSettings(ServiceSettings):
    stale_after: Duration = duration_field("5m", "silence of an agent after which its object is labelled stale")
    delete_after: Duration = duration_field("1h", "silence after which the object is deleted; 0 is never", least=0)
    orphan_after: Duration = duration_field("30s", "how long an object may outlive its Node", least=0)
    startup_taint: Annotated[str, AfterValidator(_taint_key)] | None = Field(
        None, description="key of a taint to lift from each node once its object is up to date (default: none)"
    )
    wake_scheduler: bool = Field(True, description="have the scheduler retry pods that its topology plugin refused")
    dry_run: bool = Field(False, description="write nothing; log what would be deleted or changed")

    @model_validator(mode="after")
    def _stale_before_deleted(self) -> Self:
        if 0 < self.delete_after < self.stale_after:
            raise InputError(
                f"--delete-after ({self.delete_after:g}s) is shorter than --stale-after ({self.stale_after:g}s); "
                "both count from the agent's last sign of life, so raise it, or set it to 0 for never"
            )
        return self
