"""What has been read of one node. A part that could not be read has its error here instead."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from nrt_operator.diagnosis.cluster_facts import ClusterFacts
from nrt_operator.errors import NrtError
from nrt_operator.model.kubelet import KubeletView, StateFile, Unread
from nrt_operator.model.kubelet_config import ConfigFile, KubeletConfig
from nrt_operator.model.machine import Machine
from nrt_operator.model.pod import Pod
from nrt_operator.model.schema import Json


class FlagsReading(NamedTuple):
    """The flags of the running kubelet."""

    settings: Json
    """Those that are checked, under the keys of a config file."""
    others: Sequence[str]
    has_config_dir: bool


class ConfigReading(NamedTuple):
    """The kubelet's settings, and the files, flags or URL that they came from."""

    config: KubeletConfig
    sources: Sequence[str]
    differs_from_agent: bool = False
    """The kubelet has flags or a file that an agent with these settings would not read."""
    files: Sequence[ConfigFile] = ()
    flags: FlagsReading | None = None
    """None if no kubelet process is visible."""
    ignored_drop_ins: Sequence[str] = ()
    is_configz: bool = False


class StateReading(NamedTuple):
    """The kubelet's state files at one moment."""

    files: Mapping[str, StateFile]
    unread: Sequence[Unread]
    """The files that this node should have, but that could not be read."""


@dataclass
class KubeletFacts:
    """What has been read of the kubelet."""

    settings: ConfigReading | NrtError
    view: KubeletView | None = None
    socket_error: NrtError | None = None
    other_root: Path | None = None
    """The root directory of a kubelet that runs elsewhere, if the given one has no socket."""
    state_readings: list[StateReading] = field(default_factory=list)

    @property
    def config(self) -> KubeletConfig | None:
        return self.settings.config if isinstance(self.settings, ConfigReading) else None


@dataclass
class ApiFacts:
    """What the API server has said about the node, up to the first call that failed."""

    crd: str | NrtError | None = None
    """The version that is served, or why none is."""
    refused: Mapping[str, Sequence[str]] | None = None
    """By resource, the verbs that the agent needs and these credentials lack."""
    cluster: ClusterFacts | None = None
    """The facts for the cluster's checks, with this node alone."""
    error: NrtError | None = None
    is_forbidden: bool = False
    """Whether `error` is a 403."""


@dataclass
class NodeFacts:
    """What the checks of a node and its bundle are made from."""

    machine: Machine | None = None
    sysfs_error: NrtError | None = None
    kubelet: KubeletFacts | None = None
    file_server_error: NrtError | None = None
    api: ApiFacts | NrtError | None = None
    """None without credentials, and an error if they cannot be used."""
    node: Json | None = None
    pods: list[Json] = field(default_factory=list)
    published: Json | None = None
    parsed_pods: list[Pod] | None = None
    """None unless all the node's pods could be read."""
    mismatched_pods: dict[str, str] = field(default_factory=dict)
    """The pods whose nodeSelector or node affinity the Node no longer meets, each with the reason."""
    swap_is_on: bool | None = None
