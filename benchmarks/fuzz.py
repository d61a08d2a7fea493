"""`python -m benchmarks.fuzz TARGET [LIBFUZZER FLAGS]`: any input must be read, or refused with an `InputError`."""

import asyncio
import json
import logging
import random
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import atheris
import looptime

with atheris.instrument_imports(include=["nrt_operator"]):
    from nrt_operator.accounting.hints.rules import ANNOTATION, container_hints
    from nrt_operator.accounting.inputs import Inputs
    from nrt_operator.accounting.koordinator.annotations import Binding, Reservation, SystemCpus, read_annotations
    from nrt_operator.errors import InputError
    from nrt_operator.extender.verbs import Extender
    from nrt_operator.kubelet.state import PARSERS
    from nrt_operator.model import cpuset, quantity
    from nrt_operator.model.kubelet import KubeletView
    from nrt_operator.model.kubelet_config import KubeletConfig
    from nrt_operator.model.machine import Cpu, Machine
    from nrt_operator.model.node import Node
    from nrt_operator.model.pod import Pod, PodName
    from nrt_operator.nrt import layout, names
    from nrt_operator.nrt import numaplacement as placement
    from nrt_operator.service.clock import Clock
    from nrt_operator.service.health import Health
    from nrt_operator.settings.duration import parse_duration
    from nrt_operator.settings.extender import ExtenderSettings
    from nrt_operator.text import documents
    from nrt_operator.text.selector import parse_selector
    from sandbox import Hardware, Json, container, pod, sidecar
    from sandbox.made_up_nodes import holding_node

CAPTURES = Path(__file__).parent.parent / "tests/captures"
_ODD_VALUES: list[object] = [None, True, -1, 0, 2**63, 1e200, "", "0", "-1", "1e200", "1m", "a/b", [], [None], {}]


def cpu_list(text: str) -> None:
    ids = cpuset.parse_cpu_list(text)
    assert cpuset.parse_cpu_list(cpuset.format_cpu_list(ids)) == ids


def amount(text: str) -> None:
    parsed = quantity.parse_quantity(text)
    assert quantity.parse_quantity(quantity.format_quantity(parsed, "memory")) == parsed


def hint_annotations(text: str) -> None:
    for key in (ANNOTATION, f"deny.{ANNOTATION}"):
        container_hints(PodName("a", "b"), "app", {"example.com/nic": {"nic0": frozenset([0])}}, {key: text})


def koordinator_annotations(text: str) -> None:
    node = Node(name="n1", annotations={Reservation.KEY: text, SystemCpus.KEY: text})
    pod = Pod(containers=(), annotations={Binding.KEY: text})
    read_annotations(Inputs(Machine((), {0: Cpu(0, 0, 0)}), KubeletView(KubeletConfig()), node, (pod,)))


def _stored(body: Json, **metadata: str) -> Json:
    """An object as the API server would give it."""
    return body | {"metadata": body["metadata"] | {"resourceVersion": "1", **metadata}}


def _pod(name: str, *containers: Json, **spec: Any) -> Json:
    return _stored(pod(name, *containers, **spec), namespace="a", uid=name)


_VICTIMS = [_pod(f"low{index}", container(5), nodeName="full") | {"status": {"phase": "Running"}} for index in (0, 1)]
_OBJECTS = [
    _stored(node.to_wire("v1alpha2"))
    for node in (
        holding_node(*_VICTIMS, name="full", hardware=Hardware(cores_per_zone=4)),
        holding_node(name="idle"),
        holding_node(name="wide", topology_manager_policy="restricted", topology_manager_scope="pod"),
    )
]


class _LoopClock(Clock):
    def now(self) -> float:
        return asyncio.get_running_loop().time()


async def _call_each_verb(body: bytes) -> None:
    async def nothing(*_: object, **__: object) -> list[Json]:
        return []

    async def get(_: str) -> Json | None:
        """The request's pod, which `bind` and `preempt` read again from the API server."""
        found = json.loads(body).get("Pod")
        is_object = isinstance(found, dict) and isinstance(found.get("metadata"), dict)
        return _stored(found, resourceVersion="1", name="p", namespace="a") if is_object else None

    api: Any = SimpleNamespace(request=nothing, patch=nothing, items=nothing, get=get, context_namespace="a")
    extender = Extender(ExtenderSettings(), api, Health(60), _LoopClock())  # a new one, so that a crash can be repeated
    extender.reflectors = []
    for each in _OBJECTS:
        extender.cache.objects.apply(each)
    for each in _VICTIMS:
        extender.cache.pods.apply(each)
    for verb in ("filter", "prioritize", "preempt", "bind"):
        request: Any = SimpleNamespace(path=f"/{verb}", method="POST", transport=True)
        assert (await extender.handle(request, body)).status in (200, 400)


def extender_request(body: bytes) -> None:
    with asyncio.Runner(loop_factory=lambda: looptime.new_event_loop(noop_cycles=0)) as runner:  # `bind` may wait
        runner.run(_call_each_verb(body))


def _extender_requests() -> list[str]:
    """Each has the fields of all four verbs."""
    fields = {"PodName": "p", "PodNamespace": "a", "PodUID": "p", "Node": "idle"}
    victims = {"NodeNameToMetaVictims": {"full": {"Pods": [{"UID": "low0"}], "NumPDBViolations": 0}}}
    claim = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
    pods = [
        _pod("p", container(4), priority=9),
        _pod("p", container(2, extra={"hugepages-2Mi": "2Mi", "example.com/nic": 1}), init=[container(), sidecar()]),
        _pod("p", container("500m", guaranteed=False), overhead={"cpu": "1"}, volumes=[claim]),
        _pod("p", container(6), priority=9, resources={"limits": {"cpu": "6"}}, nodeSelector={"a": "b"}),
        _pod("p", container(6), priority=9) | {"status": {"nominatedNodeName": "full"}},
    ]
    choices = ["full"], ["full", "idle", "wide", "unknown"]
    return [json.dumps({"Pod": each, "NodeNames": nodes} | fields | victims) for each in pods for nodes in choices]


def _mutate_json(data: bytes, most_bytes: int, seed: int) -> bytes:
    """Mostly changes one value, since few changes of bytes leave valid JSON."""
    chance = random.Random(seed)

    def changed(value: Any) -> Any:
        if value and isinstance(value, dict | list) and chance.random() < 0.9:
            keys = list(value) if isinstance(value, dict) else list(range(len(value)))
            [key] = chance.choices(keys, [len(str(value[each])) + 1 for each in keys])
            value[key] = changed(value[key])
            return value
        if isinstance(value, str) and chance.random() < 0.5:
            return atheris.Mutate(value.encode(), 64).decode(errors="replace")
        return chance.choice(_ODD_VALUES)

    with suppress(ValueError, RecursionError):
        if chance.random() < 0.8:
            return json.dumps(changed(json.loads(data))).encode()[:most_bytes]
    return bytes(atheris.Mutate(data, most_bytes))


def _texts(*parsers: Callable[[str], object]) -> list[Callable[[bytes], object]]:
    def decoding(parse: Callable[[str], object]) -> Callable[[bytes], object]:
        return lambda data: parse(data.decode(errors="replace"))

    return list(map(decoding, parsers))


def _state_files() -> list[str]:
    captures = [json.loads(path.read_text()) for path in CAPTURES.glob("*.json")]
    keys = "cpu_manager_state", "memory_manager_state", "device_checkpoint"
    return [json.dumps(capture[key]) for capture in captures for key in keys]


TARGETS: dict[str, tuple[list[Callable[[bytes], object]], list[str]]] = {
    "cpu-lists": (_texts(cpu_list, cpuset.parse_cpu_mask), ["0-3,8", "00000000,000000ff"]),
    "quantities": (_texts(amount, parse_duration), ["1.5Gi", "500m", "1e9", "2GB", "1h30m"]),
    "state-files": (list(PARSERS.values()), _state_files()),
    "annotations": (
        _texts(hint_annotations, koordinator_annotations),
        [
            "pod-resources,mounts",
            "type: glob\npaths: ['podresourceapi:*/[a-n]i?']",
            '{"reservedCPUs": "0-1", "resources": {"cpu": "2"}, "cpusetExclusive": true}',
            '{"cpuset": "0", "numaNodeResources": [{"node": 0, "resources": {"memory": "4Gi"}}]}',
        ],
    ),
    "attributes": (
        _texts(layout.parse_cores, layout.parse_device_groups, names.parse_amounts, placement.decode_vector),
        ["0-3+8-11;4", "example.com/a@0-1=2/2/1", "cpu=2,memory=1Gi", "$A!"],
    ),
    "documents": (
        [lambda data: documents.parse_documents(data, "input"), *_texts(parse_selector)],
        [
            'apiVersion: v1\nitems:\n- a: "1"\n  b:\n  - c: d\n    e: {}\n- f: 1\nkind: List\n',
            "a: &x [1, {b: !!str c}]\n---\n<<: {d: 1}\ne: |\n  f\n",
            '{"a": [1e3]}',
            "a in (b,c),!d,e!=f",
        ],
    ),
    "extender": ([extender_request], _extender_requests()),
}
"""Each has its parsers and the inputs to start from."""


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"{__doc__}\nTargets: {', '.join(TARGETS)}")
    parsers, seeds = TARGETS[sys.argv[1]]

    mutator = {"custom_mutator": _mutate_json} if sys.argv[1] == "extender" else {}
    logging.disable(logging.WARNING)

    def try_all(data: bytes) -> None:
        for parse in parsers:
            with suppress(InputError):
                parse(data)

    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds):
            Path(corpus, str(number)).write_text(seed)
        atheris.Setup([sys.argv[0], corpus, "-max_total_time=180", "-timeout=10", *sys.argv[2:]], try_all, **mutator)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
