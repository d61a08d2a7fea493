"""The numaplacement format, which tells in a few bytes in which zone each pinned container is.

It holds no names. A reader must know the same set of containers, whose order by hash gives each its offset.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

from xxhash import xxh64_intdigest

from nrt_operator.errors import InputError
from nrt_operator.model.pod import PodName
from nrt_operator.nrt import names
from nrt_operator.nrt.topology import Topology
from nrt_operator.text.printable import quoted

_VERSION = "npv0v001"
_ENCODING = "leb89"
_ALPHABET = "".join(chr(code) for code in range(0x21, 0x7F) if chr(code) not in '"&<>\\')
_ENDINGS, _DIGITS = _ALPHABET[:64], _ALPHABET[64:]
_NUMBER = re.compile(f"([{re.escape(_DIGITS)}]{{0,6}})([{re.escape(_ENDINGS)}])")


class ContainerName(NamedTuple):
    pod: PodName
    name: str


@dataclass(frozen=True)
class Placement:
    containers: int
    zones: int
    """All zone ids are below this."""
    busiest: int
    """The zone of every container that no vector names."""
    vectors: Mapping[int, str]

    @classmethod
    def encode(cls, placed: Mapping[ContainerName, int], zones: int) -> Self:
        offsets: dict[int, list[int]] = {}
        for offset, container in enumerate(sorted(placed, key=_hash)):
            offsets.setdefault(placed[container], []).append(offset)
        busiest = max(sorted(offsets), key=lambda zone: len(offsets[zone]), default=0)
        vectors = {zone: encode_vector(offsets[zone]) for zone in offsets if zone != busiest}
        return cls(len(placed), zones, busiest, vectors)

    @classmethod
    def read(cls, topology: Topology) -> Self | None:
        """None if the object has no placement."""
        metadata = topology.attributes.get(names.PLACEMENT_METADATA)
        if metadata is None:
            return None
        version, *pairs = metadata.split("::")
        fields = dict(pair.partition("=")[::2] for pair in pairs)
        numbers = [fields.get(key, "") for key in ("cc", "nn", "bn")]
        known = (version, fields.get("ve")) == (_VERSION, _ENCODING)
        if not known or not all(re.fullmatch(r"[0-9]{1,9}", number) for number in numbers):
            raise InputError(f"the placement metadata {quoted(metadata)} is not in the format {_VERSION}")
        containers, zones, busiest = map(int, numbers)
        vectors = {
            numa_id: zone.attributes[names.PLACEMENT_VECTOR]
            for numa_id, zone in topology.numa_zones.items()
            if names.PLACEMENT_VECTOR in zone.attributes
        }
        if max([busiest, *vectors]) >= zones or busiest in vectors:
            raise InputError(f"the placement metadata {quoted(metadata)} does not agree with the zones' vectors")
        return cls(containers, zones, busiest, vectors)

    @property
    def metadata(self) -> str:
        return f"{_VERSION}::ve={_ENCODING}::cc={self.containers}::nn={self.zones}::bn={self.busiest}"

    def decode(self, containers: Collection[ContainerName]) -> dict[ContainerName, int]:
        if len(containers) != self.containers:
            raise InputError(f"the placement counts {self.containers} containers, not {len(containers)}")
        zones: dict[int, int] = {}
        for zone, vector in self.vectors.items():
            for offset in decode_vector(vector):
                if offset >= self.containers or offset in zones:
                    raise InputError(f"the placement vector {quoted(vector)} names an unknown or repeated container")
                zones[offset] = zone
        return {name: zones.get(offset, self.busiest) for offset, name in enumerate(sorted(containers, key=_hash))}


def encode_vector(offsets: Iterable[int]) -> str:
    """Rising offsets, as the first and then the differences."""
    return "".join(_encode_number(later - earlier) for earlier, later in pairwise((0, *offsets)))


def decode_vector(vector: str) -> list[int]:
    numbers = _NUMBER.findall(vector)
    if sum(len(digits) + 1 for digits, _ in numbers) != len(vector):
        raise InputError(f"the placement vector {quoted(vector)} is not {_ENCODING}")
    return list(accumulate(_decode_number(digits, ending) for digits, ending in numbers))


def _encode_number(value: int) -> str:
    blocks, rest = divmod(value, len(_ENDINGS))
    text = _ENDINGS[rest]
    if not blocks:
        return text
    blocks -= 1
    while True:
        blocks, digit = divmod(blocks, len(_DIGITS))
        text = _DIGITS[digit] + text
        if not blocks:
            return text


def _decode_number(digits: str, ending: str) -> int:
    blocks = 0
    for digit in digits:
        blocks = blocks * len(_DIGITS) + _DIGITS.index(digit)
    return (blocks + bool(digits)) * len(_ENDINGS) + _ENDINGS.index(ending)


def _hash(container: ContainerName) -> int:
    return xxh64_intdigest("\0".join((*container.pod, container.name)).encode())
