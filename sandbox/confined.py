"""Running a command as a locked-down container would."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from sandbox.inside.layout import HIDDEN
from sandbox.namespace import PACKAGE, Word


def in_container(mounts: Mapping[str, str], writable: Sequence[str] = ()) -> list[Word]:
    """The words to put before a command. It has no capabilities, and sees `mounts`, which map targets to sources."""
    # A checkout or a Python may itself be in a folder that containers do not see.
    programs = PACKAGE.parent, Path(sys.prefix), Path(sys.base_prefix)
    hidden = {str(path): str(path) for path in programs if any(map(path.is_relative_to, HIDDEN))}
    return [
        "env",
        f"--chdir={PACKAGE}",
        sys.executable,
        "-m",
        "inside.container",
        json.dumps([{**mounts, **hidden}, writable]),
    ]
