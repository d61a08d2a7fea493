"""`make test-consumers`: other projects' real programs beside ours. docs/internals/development.md has more."""

from pathlib import Path

import pytest

from sandbox import Cluster, Recorder
from tests.support.clusters import pytest_runtest_makereport  # noqa: F401 - adds the logs to a failure's report

HERE = Path(__file__).parent


def pytest_ignore_collect(config):
    """These tests run only when their folder, or a file in it, is named."""
    named = (config.invocation_params.dir / word.split("::")[0] for word in config.args)
    return None if any(path.resolve().is_relative_to(HERE) for path in named) else True


@pytest.fixture
def cluster():
    """A test's own, without any CRD."""
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def recorder(cluster):
    with Recorder(cluster) as recorder:
        yield recorder


@pytest.fixture
def report(request):
    """Takes a line for the results that are printed after the run."""
    return lambda line: request.node.user_properties.append(("result", line))


def pytest_terminal_summary(terminalreporter):
    reports = [*terminalreporter.getreports("passed"), *terminalreporter.getreports("failed")]
    if lines := [line for each in reports for name, line in each.user_properties if name == "result"]:
        terminalreporter.section("results")
        for line in lines:
            terminalreporter.write_line(line)
