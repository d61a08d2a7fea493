"""A node's inputs in one JSON file, from which `snapshot` computes the same object elsewhere.

Only what is named here goes in, so a field that Kubernetes adds later cannot bring a secret with it.
"""

import json
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from nrt_operator import __version__
from nrt_operator.accounting.inputs import Inputs
from nrt_operator.diagnosis.node_facts import NodeFacts
from nrt_operator.errors import InputError, NrtError
from nrt_operator.inventory.objects import read_bytes, source_name
from nrt_operator.inventory.reporter import Reporter
from nrt_operator.kubelet.files import kubelet_files
from nrt_operator.kubelet.state import PARSERS
from nrt_operator.kubelet.state_files import MAX_STATE_BYTES, state_paths
from nrt_operator.machine.reader import MachineReader
from nrt_operator.model.cpuset import format_cpu_list
from nrt_operator.model.kubelet import CPU_STATE, DEVICE_STATE, MEMORY_STATE, KubeletView, Resources
from nrt_operator.model.kubelet_config import KubeletConfig
from nrt_operator.model.machine import Machine
from nrt_operator.model.node import Node
from nrt_operator.model.pod import Pod, PodName
from nrt_operator.model.quantity import format_quantity
from nrt_operator.model.schema import Json, Value
from nrt_operator.nrt import names
from nrt_operator.nrt.fingerprint import InformerMode
from nrt_operator.settings.agent import AgentSettings
from nrt_operator.settings.files import MEBIBYTE, read_file
from nrt_operator.text.documents import parse_documents
from nrt_operator.text.printable import quoted

FORMAT = "nrt-operator.io/bundle/v1"
MAX_BUNDLE_BYTES = 64 * MEBIBYTE
MAX_SYSFS_FILES = 200_000

_CPU, _NODE = "devices/system/cpu", "devices/system/node"
_SYSFS_FILES = (
    f"{_CPU}/online",
    f"{_CPU}/cpu*/online",
    *(f"{_CPU}/cpu*/topology/{name}" for name in ("thread_siblings_list", "thread_siblings", "physical_package_id")),
    *(f"{_CPU}/cpu*/cache/index*/{name}" for name in ("level", "shared_cpu_list", "shared_cpu_map")),
    f"{_NODE}/online",
    *(f"{_NODE}/node*/{name}" for name in ("meminfo", "distance", "cpulist", "cpumap")),
    *(f"{parent}/hugepages/hugepages-*kB/nr_hugepages" for parent in (f"{_NODE}/node*", "kernel/mm")),
)
_SYSFS_FILE = re.compile("|".join(pattern.replace("*", "[0-9]{1,12}") for pattern in _SYSFS_FILES))


def _fields(*keys: str, **nested: Json) -> Json:
    return dict.fromkeys(keys) | nested


_CONTAINER = _fields("name", "restartPolicy", resources=_fields("requests", "limits"))
_STATUS = _fields("name", "allocatedResources")
_POD = _fields(
    metadata=_fields(
        "name", "namespace", "uid", "deletionTimestamp", annotations=_fields("kubernetes.io/config.mirror")
    ),
    spec=_fields(
        "nodeName",
        "overhead",
        resources=_fields("requests", "limits"),
        containers=_CONTAINER,
        initContainers=_CONTAINER,
    ),
    status=_fields(
        "phase",
        "reason",
        "startTime",
        "allocatedResources",
        resources=_fields("requests"),
        conditions=_fields("type", "reason"),
        containerStatuses=_STATUS,
        initContainerStatuses=_STATUS,
    ),
)
_NODE_OBJECT = _fields(
    metadata=_fields("name"), status=_fields("capacity", "allocatable", nodeInfo=_fields("kubeletVersion"))
)
_OBJECT_METADATA = _fields(
    "name",
    annotations=_fields(names.ATTRIBUTES_ANNOTATION, names.FINGERPRINT_ANNOTATION),
    # Who wrote the zones decides whether the agent's attributes still hold.
    managedFields=_fields("manager", "time", fieldsV1={"f:zones": _fields()}),
)
_OBJECT = _fields("apiVersion", "kind", "topologyPolicies", "attributes", "zones", metadata=_OBJECT_METADATA)
_FINDING = _fields("check", "level")  # without the message, which can quote a file
_STATE_FILES = {
    CPU_STATE: _fields("policyName", "defaultCpuSet", "entries", "podEntries", "data"),
    MEMORY_STATE: _fields("policyName", "machineState", "entries", "podEntries", "data"),
    # An entry's AllocResp holds the environment that a device plugin gives the container.
    DEVICE_STATE: _fields(
        Data=_fields(PodDeviceEntries=_fields("PodUID", "ContainerName", "ResourceName", "DeviceIDs"))
    ),
}


class _ListedPod(Value):
    namespace: str
    name: str
    containers: dict[str, Resources]


class _Kubelet(Value):
    config: KubeletConfig
    allocatable: Resources
    listed: tuple[_ListedPod, ...]
    state_files: dict[str, Any]
    unread_files: tuple[str, ...]


class _Settings(Value):
    """The agent's settings that change the object, under the same names."""

    node_name: str
    fill_gaps: bool
    informer_mode: InformerMode
    socket_zones: bool
    cache_zones: bool
    exclude_list: dict[str, tuple[str, ...]]


class Bundle(Value):
    format: Literal["nrt-operator.io/bundle/v1"]
    settings: _Settings
    sysfs: dict[str, str]
    memory_bytes: int
    """The machine's memory, which is used if its sysfs has no NUMA nodes."""
    kubelet: _Kubelet | None = None
    node: Node | None = None
    pods: tuple[Pod, ...] = ()

    def over(self, settings: AgentSettings) -> AgentSettings:
        """The settings with the bundle's values, except where this command was given others."""
        return settings.model_copy(
            update={name: value for name, value in self.settings if name not in settings.model_fields_set}
        )

    def machine(self) -> Machine:
        if len(self.sysfs) > MAX_SYSFS_FILES:
            raise InputError(f"the bundle has more than {MAX_SYSFS_FILES:,} sysfs files, which is the limit")
        if stray := [path for path in self.sysfs if not _SYSFS_FILE.fullmatch(path)]:
            raise InputError(f"the bundle has {quoted(stray[0])}, which is none of the sysfs files that a bundle holds")
        files = {f"sys/{path}": text for path, text in self.sysfs.items()}
        files["proc/meminfo"] = "".join(f"Mem{name}: {self.memory_bytes // 1024} kB\n" for name in ("Total", "Free"))
        with tempfile.TemporaryDirectory(prefix="nrt-bundle-") as folder:
            for path, text in files.items():
                Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, path).write_bytes(text.encode(errors="replace"))
            try:
                return MachineReader(Path(folder, "sys"), Path(folder, "proc")).read()
            except NrtError as error:
                raise InputError(f"in the bundle, {error.cause.replace(folder, '')}") from None

    def inputs(self, machine: Machine) -> Inputs | None:
        """What the object is computed from, or None if the kubelet did not answer."""
        if (kubelet := self.kubelet) is None:
            return None
        files = {}
        for name in PARSERS.keys() & kubelet.state_files.keys():
            try:
                files[name] = PARSERS[name](json.dumps(kubelet.state_files[name], default=str).encode())
            except InputError as error:
                raise InputError(f"the bundle's {name} is damaged: {error}") from None
        listed = {PodName(pod.namespace, pod.name): pod.containers for pod in kubelet.listed}
        view = KubeletView(kubelet.config, kubelet.allocatable, listed, files, kubelet.unread_files)
        return Inputs(machine, view, self.node, self.pods)


def load_bundle(file: str) -> Bundle:
    source = source_name(file)
    documents = parse_documents(read_bytes(file, MAX_BUNDLE_BYTES), source)
    if len(documents) != 1 or not isinstance(documents[0], dict) or "format" not in documents[0]:
        raise InputError(f"{source} is not a bundle; make one with `doctor --bundle FILE`")
    return Bundle.parse(documents[0], source)


def save_bundle(file: str, settings: AgentSettings, facts: NodeFacts, findings: list[Json], reporter: Reporter) -> None:
    chosen = {name: getattr(settings, name) for name in _Settings.model_fields}
    bundle = {
        "format": FORMAT,
        "madeBy": f"{names.AGENT_MANAGER} {__version__}",
        "findings": _pruned(findings, _FINDING),
        "settings": _Settings(**chosen | {"exclude_list": {"*": sorted(settings.excluded_resources)}}),
        "kubelet": facts.kubelet and facts.kubelet.view and _kubelet(facts.kubelet.view, settings),
        "node": _pruned(facts.node, _NODE_OBJECT),
        "pods": _pruned(facts.pods, _POD),
        "published": _pruned(facts.published, _OBJECT),
        "memoryBytes": sum(node.memory for node in facts.machine.nodes) if facts.machine else 0,
        "sysfs": dict(sorted(_sysfs_files(settings.sysfs_root))),
    }
    text = json.dumps(bundle, indent=1, default=_plain) + "\n"
    if file == "-":
        sys.stdout.write(text)
        return
    try:
        Path(file).write_text(text)
    except OSError as error:
        raise NrtError(f"cannot write {file}: {error.strerror}; name another file, or - for stdout") from None
    reporter.note(f"saved {file}; `nrt-operator snapshot --bundle {file}` replays it")


def _kubelet(view: KubeletView, settings: AgentSettings) -> Json:
    files = {}
    for name, path in state_paths(settings).items():
        with suppress(ValueError):
            if name in view.files:
                files[name] = _pruned(
                    json.loads(read_file(path, MAX_STATE_BYTES, kubelet_files(settings.kubelet_files).open)),
                    _STATE_FILES[name],
                )
    config = _plain(view.config) | {"reservedSystemCPUs": format_cpu_list(view.config.reserved_system_cpus)}
    return {
        "config": config,
        "allocatable": view.allocatable,
        "listed": [key._asdict() | {"containers": view.listed[key]} for key in sorted(view.listed)],
        "stateFiles": files,
        "unreadFiles": view.unread_files,
    }


def _sysfs_files(root: Path) -> Iterator[tuple[str, str]]:
    for path in (path for pattern in _SYSFS_FILES for path in root.glob(pattern)):
        if _SYSFS_FILE.fullmatch(name := path.relative_to(root).as_posix()):
            with suppress(OSError):
                yield name, path.read_text(errors="replace")


def _pruned(data: Any, fields: Json | None) -> Any:
    if fields is None or data is None:
        return data
    if isinstance(data, list):
        return [_pruned(item, fields) for item in data]
    return {key: _pruned(data[key], nested) for key, nested in fields.items() if key in data}


def _plain(value: Any) -> Any:
    """The JSON form of a value that `json.dumps` does not know."""
    if isinstance(value, BaseModel):
        return {field.alias: getattr(value, name) for name, field in type(value).model_fields.items()}
    if isinstance(value, Resources):
        return {"cpus": value.cpus, "memory": value.memory, "devices": value.devices}
    return format_quantity(value, "") if isinstance(value, Fraction) else sorted(value)
