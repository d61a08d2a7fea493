"""The extender's settings."""

import ipaddress
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from nrt_operator.errors import InputError
from nrt_operator.model.versions import minor_version
from nrt_operator.settings.base import ServiceSettings
from nrt_operator.settings.duration import Duration, duration_field
from nrt_operator.text.printable import quoted
from nrt_operator.text.selector import Selector, parse_selector


def _loopback(address: str) -> str:
    with suppress(ValueError):
        if ipaddress.ip_address(address).is_loopback:
            return address
    raise InputError(
        f"{quoted(address)} is not a loopback address, and anyone who reaches the verbs can place pods",
        "use 127.0.0.1 or ::1, and run the extender beside its scheduler",
    )


def _selectors(text: str) -> list[Selector]:
    return [parse_selector(part) for part in text.split(";") if part.strip()] or [Selector()]


def _readable_selectors(text: str) -> str:
    _selectors(text)
    return text


def _lease(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9][-a-z0-9]*/[a-z0-9][-a-z0-9.]*", text):
        raise InputError(f"{quoted(text)} does not name a Lease", "write it like kube-system/kube-scheduler")
    return text


def _version(text: str) -> str:
    if minor_version(text) is None:
        raise InputError(f"{quoted(text)} is not a version of Kubernetes", "write it like v1.34.1")
    return text


class ExtenderSettings(ServiceSettings):
    """Where the extender listens, and how it chooses among nodes."""

    address: Annotated[str, AfterValidator(_loopback)] = Field("127.0.0.1", description="loopback address of the verbs")
    port: int = Field(8888, ge=1, le=65535, description="port of the verbs")
    scheduler_name: str | None = Field(None, description="judge only the pods with this schedulerName (default: all)")
    leader_lease: Annotated[str, AfterValidator(_lease)] | None = Field(
        None, description="kube-scheduler's Lease, as NAMESPACE/NAME; with several replicas, only the leader's writes"
    )
    scheduler_version: Annotated[str, AfterValidator(_version)] | None = Field(
        None, description="kube-scheduler's version, to report in a metric how far it is behind the cluster's"
    )
    numa_nodes: Annotated[str, AfterValidator(_readable_selectors)] | None = Field(
        None,
        description="label selectors, separated by semicolons, of the nodes that must have an object (default: all)",
    )
    scoring: Literal["pack", "spread"] = Field("pack", description="prefer the fullest zone that fits, or the emptiest")
    when_unknown: Literal["refuse", "allow"] = Field(
        "refuse", description="what to do with a pod that pins something on a node whose answer cannot be told"
    )
    preempt: bool = Field(True, description="evict pods of lower priority where only alignment keeps a pod from a node")
    routing_webhook: str | None = Field(
        None, description="serve this MutatingWebhookConfiguration's webhook, which gives pinned pods --scheduler-name"
    )
    routing_port: int = Field(9443, ge=1, le=65535, description="port of that webhook")
    autoscaler: bool = Field(
        False, description="ask a node autoscaler for nodes, and guard those that pinned pods need"
    )
    max_new_nodes: int = Field(5, ge=1, le=100, description="the most nodes that are asked for at one time")
    node_templates: Path | None = Field(
        None, description="saved output of `template --all`, for kinds of node that may have none"
    )
    bind_timeout: Duration = duration_field(
        "4s", "how long a binding waits for the node's earlier pods; keep it below the scheduler's httpTimeout"
    )

    @model_validator(mode="after")
    def _has_name_to_route_to(self) -> Self:
        if self.routing_webhook and not self.scheduler_name:
            raise InputError("--routing-webhook needs the scheduler to send pods to", "add --scheduler-name")
        return self

    @property
    def numa_node_selectors(self) -> list[Selector]:
        """A node must have an object if it matches any of these."""
        return _selectors(self.numa_nodes or "")
