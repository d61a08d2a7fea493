"""The pod fingerprint, by which a caching scheduler knows that an object counts the pods that it counts."""

import struct
from collections.abc import Iterable
from typing import Literal, TypeAlias

from xxhash import xxh64_hexdigest, xxh64_intdigest

from nrt_operator.model.pod import Pod, PodName

InformerMode: TypeAlias = Literal["Dedicated", "Shared"]


def fingerprint(pods: Iterable[PodName]) -> str:
    hashes = sorted(xxh64_intdigest(pod.name.encode(), xxh64_intdigest(pod.namespace.encode())) for pod in pods)
    return f"pfp0v001{xxh64_hexdigest(struct.pack(f'<{len(hashes)}Q', *hashes))}"


def counted_by_scheduler(pod: Pod, mode: InformerMode) -> bool:
    return pod.phase == "Running" if mode == "Shared" else pod.phase != "Pending"
