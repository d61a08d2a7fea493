"""`python -m benchmarks.fuzz TARGET [LIBFUZZER FLAGS]`: any input must be read, or refused with an `InputError`."""

import json
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["nrt_operator"]):
    from nrt_operator.accounting.hints.rules import ANNOTATION, container_hints
    from nrt_operator.accounting.inputs import Inputs
    from nrt_operator.accounting.koordinator.annotations import Binding, Reservation, SystemCpus, read_annotations
    from nrt_operator.errors import InputError
    from nrt_operator.kubelet.state import PARSERS
    from nrt_operator.model import cpuset, quantity
    from nrt_operator.model.kubelet import KubeletView
    from nrt_operator.model.kubelet_config import KubeletConfig
    from nrt_operator.model.machine import Cpu, Machine
    from nrt_operator.model.node import Node
    from nrt_operator.model.pod import Pod, PodName
    from nrt_operator.nrt import layout, names
    from nrt_operator.nrt import numaplacement as placement
    from nrt_operator.settings.duration import parse_duration
    from nrt_operator.text import documents
    from nrt_operator.text.selector import parse_selector

CAPTURES = Path(__file__).parent.parent / "tests/captures"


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
}
"""Each has its parsers and the inputs to start from."""


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"{__doc__}\nTargets: {', '.join(TARGETS)}")
    parsers, seeds = TARGETS[sys.argv[1]]

    def try_all(data: bytes) -> None:
        for parse in parsers:
            with suppress(InputError):
                parse(data)

    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds):
            Path(corpus, str(number)).write_text(seed)
        atheris.Setup([sys.argv[0], corpus, "-max_total_time=180", "-timeout=10", *sys.argv[2:]], try_all)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
