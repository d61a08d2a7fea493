"""`container MOUNTS COMMAND...` runs a command as a runtime would run a locked-down container, but on the host's files.

It sees nothing of the node's /run, /var/lib and /var/log beyond MOUNTS. That is a JSON pair: an object of targets and
their sources, and the targets that are writable. It has no capabilities.
 A mount point that is missing inside another mount is an error.
"""

import json
import os
import sys
from pathlib import Path

from . import linux
from .layout import HIDDEN


def main(mounts: dict[str, str], writable: list[str], command: list[str]) -> None:
    linux.unshare(linux.Clone.MOUNT)
    sources = {target: Path(f"/proc/self/fd/{os.open(source, os.O_PATH)}") for target, source in mounts.items()}
    linux.set_read_only("/")
    for folder in HIDDEN:
        linux.mount("tmpfs", folder, "tmpfs")
    for target, source in sorted(sources.items()):
        point = Path(target)
        if source.is_dir():
            point.mkdir(parents=True, exist_ok=True)
        elif not point.exists():
            point.parent.mkdir(parents=True, exist_ok=True)
            point.touch()
        linux.bind(str(source), target)
    linux.set_read_only("/")
    for target in writable:
        linux.set_read_only(target, False)
    linux.drop_capabilities_at_exec()
    os.execvp(command[0], command)


if __name__ == "__main__":
    mounts, writable = json.loads(sys.argv[1])
    main(mounts, writable, sys.argv[2:])
