"""What a check says."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from nrt_operator.errors import NrtError
from nrt_operator.model.schema import Json

Level: TypeAlias = Literal["ok", "note", "warning", "error"]
"""A note is for what could not be checked, or matters only in some clusters."""


WILL_NOT_START = "so the kubelet does not start with these settings"


@dataclass(frozen=True)
class Finding:
    """The result of one of `doctor`'s checks."""

    check: str
    level: Level
    message: str
    fix: str | None = None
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
            "mend": self.fix,
            "subjects": subjects,
        }


def from_error(check: str, level: Level, error: NrtError, fix: str) -> Finding:
    """The finding for an error. `fix` is used if the error names none."""
    return Finding(check, level, error.cause, error.fix or fix)


def ago(seconds: float) -> str:
    return f"{max(seconds, 0):.0f}s ago" if seconds < 120 else f"{seconds // 60:,.0f}m ago"
