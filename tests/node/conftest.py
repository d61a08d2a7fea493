"""One virtual machine for all of these tests, which run only when this folder or a file in it is named."""

import shutil
from pathlib import Path

import pytest

from sandbox.vm import VmCluster, build_images
from tests.support.node_steps import ROOT, Installation, delete_workloads, describe, logs

HERE = Path(__file__).parent
LOGS = ROOT / "build/test-node"
VM = pytest.StashKey[VmCluster]()


def pytest_ignore_collect(config):
    named = (config.invocation_params.dir / argument.partition("::")[0] for argument in config.args)
    return None if any(path.resolve().is_relative_to(HERE) for path in named) else True


@pytest.fixture(scope="session")
def vm(pytestconfig):
    shutil.rmtree(LOGS, ignore_errors=True)
    with VmCluster(build_images()) as cluster:
        pytestconfig.stash[VM] = cluster
        yield cluster


@pytest.fixture(scope="session")
def installation(vm):
    return Installation(vm)


@pytest.fixture
def chart(installation):
    """This checkout's chart, installed and Ready. The test's own pods are deleted afterwards."""
    installation.ensure()
    yield installation
    delete_workloads(installation.vm)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (vm := item.config.stash.get(VM, None)):
        (folder := LOGS / f"{item.name}-{report.when}").mkdir(parents=True, exist_ok=True)
        for name, text in logs(vm).items():
            (folder / name).write_text(text)
        report.longrepr.addsection("the cluster", f"{describe(vm)}\nAll logs are in {folder}")
    return report
