"""Where the other projects' files and their settings come from."""

import os
import re
import textwrap
from pathlib import Path

import pytest
import yaml

DOCS = Path(__file__).parents[3] / "docs"


def supplied(*names):
    """The paths of these files in $NRT_CONSUMERS. The test fails, naming all that are missing."""
    if not os.environ.get("NRT_CONSUMERS"):
        pytest.fail(f"Set NRT_CONSUMERS to a folder that holds {', '.join(names)}.", pytrace=False)
    folder = Path(os.environ["NRT_CONSUMERS"]).resolve()
    if missing := [name for name in names if not (folder / name).exists()]:
        pytest.fail(f"{folder} lacks {', '.join(missing)}. See docs/internals/development.md.", pytrace=False)
    return [folder / name for name in names]


def documented(*words):
    """The first YAML example in the docs that has all these words, so that the tests run what users are told to."""
    for page in sorted(DOCS.rglob("*.md")):
        for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL):
            if all(word in block for word in words):
                return yaml.safe_load(textwrap.dedent(block))
    raise LookupError(f"no YAML example in the docs has {words}")
