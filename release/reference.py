"""Writes the manual's tables of flags from the settings models, so that they cannot drift. Run `make docs`."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic.fields import FieldInfo

from nrt_operator.cli.flags import help_text
from nrt_operator.settings.agent import AgentSettings
from nrt_operator.settings.base import ServiceSettings, Settings, flag_name
from nrt_operator.settings.controller import ControllerSettings
from nrt_operator.settings.extender import ExtenderSettings

ROOT = Path(__file__).parents[1]
PROGRAMS: dict[str, type[Settings]] = {
    "all": ServiceSettings,
    "agent": AgentSettings,
    "controller": ControllerSettings,
    "extender": ExtenderSettings,
}
_TABLE = re.compile(r"(<!-- make docs: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _row(name: str, field: FieldInfo) -> str:
    text = help_text(field)
    return f"| `{flag_name(name)}` | {text[0].upper()}{text[1:]}. |"


def _flag_table(program: str) -> Iterator[str]:
    model = PROGRAMS[program]
    shared: Iterable[str] = () if model is ServiceSettings else ServiceSettings.options()
    yield from ("| Flag | Meaning |", "|---|---|")
    yield from (_row(name, model.model_fields[name]) for name in model.options() if name not in shared)


def with_current_tables(page: str) -> str:
    """The page, with the table of flags after each `make docs` comment written anew."""
    return _TABLE.sub(lambda found: "\n".join([found[1].rstrip(), *_flag_table(found[2]), found[3]]), page)


if __name__ == "__main__":
    path = ROOT / "docs/reference/configuration.md"
    path.write_text(with_current_tables(path.read_text()))
