from pathlib import Path
from types import SimpleNamespace

from sandbox.demo import closing_notes


def test_the_closing_text_gives_each_nodes_flags():
    folders = {"n1": Path("/demo/n1"), "n2": Path("/my demo/n2")}
    text = closing_notes(
        SimpleNamespace(name=name, kubelet_dir=folder / "kubelet", sysfs=folder / "sys")
        for name, folder in folders.items()
    )
    assert [line.strip() for line in text.splitlines() if "--node-name" in line] == [
        "--node-name n1 --kubelet-dir /demo/n1/kubelet --sysfs-root /demo/n1/sys",
        "--node-name n2 --kubelet-dir '/my demo/n2/kubelet' --sysfs-root '/my demo/n2/sys'",
    ]
