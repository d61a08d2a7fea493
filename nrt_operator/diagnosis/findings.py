"""What a check says."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from nrt_operator.model.schema import Json

Level: TypeAlias = Literal["ok", "note", "warning", "error"]
"""A note is for what could not be checked, or matters only in some clusters."""


@dataclass(frozen=True)
class Finding:
    check: str
    level: Level
    message: str
    mend: str | None = None
    subjects: Mapping[str, str] = field(default_factory=dict)
    """The nodes or pods that it is about, each with what is particular to it."""

    @property
    def is_problem(self) -> bool:
        return self.level in ("warning", "error")

    def to_json(self) -> Json:
        subjects = [{"name": name, "detail": detail or None} for name, detail in sorted(self.subjects.items())]
        return {
            "check": self.check,
            "level": self.level,
            "message": self.message,
            "mend": self.mend,
            "subjects": subjects,
        }


def from_error(check: str, level: Level, error: object, mend: str) -> Finding:
    """Our errors end with their mend, after a semicolon. `mend` is for one that has none."""
    message, _, own = str(error).partition("; ")
    return Finding(check, level, message, own or mend)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
