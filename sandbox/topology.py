"""Reading a NodeResourceTopology. This judges nrt_operator, so it shares no code with it."""

from fractions import Fraction

from sandbox.api import Json

Amounts = list[float | None]
SUFFIXES: dict[str, Fraction] = {
    **{f"{letter}i": Fraction(1024) ** power for power, letter in enumerate("KMGTPE", 1)},
    **{letter: Fraction(1000) ** power for power, letter in enumerate("num kMGTPE", -3) if power},
}


def quantity(value: str | int) -> float:
    """A Kubernetes quantity as a number: an exact int if it is whole."""
    text = str(value)
    suffix = next((suffix for suffix in SUFFIXES if text.endswith(suffix)), "")
    number = Fraction(text.removesuffix(suffix)) * SUFFIXES.get(suffix, 1)
    return int(number) if number.denominator == 1 else float(number)


def amounts(topology: Json, resource: str, field: str = "available") -> Amounts:
    """A figure for each NUMA zone in the order of their ids, with None where a zone does not list the resource."""
    zones = [zone for zone in topology["zones"] if zone["type"] == "Node"]
    zones.sort(key=lambda zone: int(zone["name"].removeprefix("node-")))
    return [
        next((quantity(entry[field]) for entry in zone.get("resources", ()) if entry["name"] == resource), None)
        for zone in zones
    ]


def attributes(topology_or_zone: Json) -> dict[str, str]:
    return {attribute["name"]: attribute["value"] for attribute in topology_or_zone.get("attributes", ())}
