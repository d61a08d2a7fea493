import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def follow_getting_started(export):
    """Runs the page's `console` commands. Each container that it shows as aligned must be so."""
    page, aligned = (ROOT / "docs/getting-started.md").read_text(), []
    for command in re.findall(r"^\$ (.*)", page, re.MULTILINE):
        result = subprocess.run(export + command, shell=True, cwd=ROOT, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0, command + result.stdout + result.stderr
        if "nrt pods" in command:
            aligned += [row.split()[-1] for row in result.stdout.splitlines()[1:]]
    assert aligned == ["yes"] * 7
    assert all(f"apply -f examples/{path.name}" in page for path in (ROOT / "examples").iterdir())


@pytest.mark.usefixtures("own_cluster")
def test_the_demo_shows_live_figures_and_can_be_kept_running():
    with subprocess.Popen(
        [sys.executable, "-m", "sandbox.demo", "--keep"],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        text=True,
    ) as demo:
        try:
            shown = ""
            for line in demo.stdout:
                shown += line
                if line.startswith("export "):
                    break
            assert re.findall(r"^n1 +node-0 +(\d+) of 14", shown, re.MULTILINE) == ["14", "4", "4"]
            assert "SingleNUMANodeContainerLevel" in shown
            flagged, _, collected = shown.partition('node "n3" deleted')
            assert re.search(r"^n3 .* invalid ", flagged, re.MULTILINE)
            assert re.findall(r"^n\d", collected, re.MULTILINE) == ["n1", "n2"]
            by_default, by_ours = map(int, re.findall(r"Rejected by a kubelet so far: (\d+)", shown))
            assert (by_default > 0, by_ours, "One pod waits" in shown) == (True, 0, True)
            assert re.search(r"Preempted +pod/routed-", shown)
            assert "NRT_CONFIGZ=false" in line
            as_told = subprocess.run(line + demo.stdout.readline(), shell=True, capture_output=True, text=True)
            assert "kind: NodeResourceTopology" in as_told.stdout, as_told.stderr
            follow_getting_started(line)
        finally:
            demo.send_signal(signal.SIGTERM)
