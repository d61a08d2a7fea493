"""What a real kubelet answered and wrote, from `captures/`, as the accounting's inputs."""

import json
from pathlib import Path

from google.protobuf.json_format import ParseDict

from nrt_operator.accounting.inputs import Inputs
from nrt_operator.kubelet import podresources_pb2 as wire
from nrt_operator.kubelet.config_file import parse_config
from nrt_operator.kubelet.podresources import decode_allocatable, decode_list
from nrt_operator.kubelet.state import PARSERS
from nrt_operator.model.kubelet import CPU_STATE, DEVICE_STATE, MEMORY_STATE, KubeletView
from nrt_operator.model.machine import Cpu, Machine, NumaZone
from nrt_operator.model.node import Node
from nrt_operator.model.pod import Pod

CAPTURES = {
    path.stem: json.loads(path.read_text()) for path in sorted(Path(__file__).parents[1].glob("captures/*.json"))
}
KEYS = {CPU_STATE: CPU_STATE, MEMORY_STATE: MEMORY_STATE, DEVICE_STATE: "device_checkpoint"}
CPUS = {cpu: Cpu(cpu, core=cpu % 16, socket=cpu % 16 // 8) for cpu in range(32)}
MACHINE = Machine(
    tuple(
        NumaZone(
            zone,
            frozenset(cpu.id for cpu in CPUS.values() if cpu.socket == zone),
            32 * 2**30,
            {2**21: 512, 2**30: 2},
            {other: 10 if other == zone else 21 for other in (0, 1)},
        )
        for zone in (0, 1)
    ),
    CPUS,
)


def state_bytes(capture, name):
    return json.dumps(CAPTURES[capture][KEYS[name]]).encode()


def captured_inputs(name):
    capture = CAPTURES[name]
    listed = ParseDict({"pods": capture["list"].get("pod_resources", [])}, wire.ListReply(), ignore_unknown_fields=True)
    view = KubeletView(
        parse_config(capture["config"], name),
        decode_allocatable(ParseDict(capture["allocatable"], wire.AllocatableReply()).SerializeToString()),
        decode_list(listed.SerializeToString()),
        {file: parse(state_bytes(name, file)) for file, parse in PARSERS.items()},
    )
    node = Node(name="n1", allocatable={"cpu": 30, "memory": "57Gi", "pods": 110})
    return Inputs(MACHINE, view, node, tuple(Pod.parse(pod, name) for pod in capture["pods"]))
