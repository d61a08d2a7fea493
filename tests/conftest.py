"""Seeded property tests, and the recorded machines."""

import json
import os
import tarfile
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.register_profile("long", settings.get_profile("seeded"), derandomize=False, max_examples=2000)
settings.load_profile("seeded")

MACHINES = os.environ.get("NRT_MACHINES")
ARCHIVES = sorted(Path(MACHINES).glob("*.tar.gz")) if MACHINES else []


class RecordedMachine(NamedTuple):
    name: str
    sysfs: Path
    facts: dict
    """A missing key means that the tree does not say."""


@pytest.fixture(scope="session", params=ARCHIVES, ids=lambda archive: archive.name.removesuffix(".tar.gz"))
def machine(request, tmp_path_factory):
    """Each sysfs tree in the folder that $NRT_MACHINES names, with its known topology."""
    name = request.param.name.removesuffix(".tar.gz")
    folder = tmp_path_factory.mktemp(name)
    with tarfile.open(request.param) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    return RecordedMachine(name, folder / "sys", json.loads(request.param.with_name(f"{name}.json").read_text()))
