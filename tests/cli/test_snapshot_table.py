from sandbox import Hardware
from tests.support.commands import run_command


def test_the_table_shows_added_zones(capsys, tmp_path):
    Hardware().write(tmp_path)
    words = "snapshot", "--sysfs-root", tmp_path / "sys", "--kubelet-dir", tmp_path, "-o", "table"
    assert "PARENT" not in run_command(capsys, *words).out
    rows = [line.split() for line in run_command(capsys, *words, "--socket-zones", "--cache-zones").out.splitlines()]
    assert ["socket-0", "Socket", "-", "0-7,16-23"] in rows
    assert ["node-0", "Node", "socket-0", "0-7,16-23"] in rows
    assert ["cache-0", "Cache", "node-0", "0-7,16-23"] in rows
