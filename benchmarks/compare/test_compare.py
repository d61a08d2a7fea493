"""`make bench`: what it refuses before it starts a cluster, and what it writes."""

import shlex
from pathlib import Path

import pytest

from benchmarks.compare import latency, options, report


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--rounds 1", "--rounds must be at least 2"),
        ("--seconds 1", "--seconds must be at least 12"),
        ("--only scheduling", "needs --scheduler"),
        ("--rte ./gone", "'./gone' is not a program"),
        ("--nfd ./gone", "'./gone' is not a program"),
        ("--scheduler ./gone", "'./gone' is not a program"),
        ("--peer ghost './gone {node}'", "'./gone' is not a program"),
        ("--peer ghost ''", "'' is not a program"),
        ("--peer nrt-operator true", "two publishers are called 'nrt-operator'"),
    ],
)
def test_bad_arguments_are_refused_at_once(capsys: pytest.CaptureFixture[str], line: str, words: str) -> None:
    with pytest.raises(SystemExit):
        options.parse(shlex.split(line))
    assert words in capsys.readouterr().err


def test_a_peer_may_have_a_relative_path(tmp_path: Path) -> None:
    (tmp_path / "my peer").touch(0o755)
    (found,) = options.parse(["--peer", "mine", "'./my peer' --node {node}"]).peers
    assert shlex.split(found.command) == [str(tmp_path / "my peer"), "--node", "{node}"]


def test_the_table_and_the_plots(tmp_path: Path) -> None:
    samples = {"created": {"ours": [20.0, 40.0], "peer": [300.0, 600.0]}}
    figures = latency.summarise(samples)
    table = report.table(figures, samples)
    assert "| pod created, median ms | 30 | 450 (15.00x) |" in table
    assert "the ratio to ours. Delays are of 2 pods each." in table
    report.plot(figures, samples, tmp_path)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["delays.png", "figures.png"]
