"""`limit_inotify COUNT` sets how many inotify watches the cluster may have. The limit is its user namespace's own."""

import sys
from pathlib import Path

from . import linux

if __name__ == "__main__":
    linux.unshare(linux.Clone.MOUNT)
    linux.set_read_only("/proc/sys", False)
    Path("/proc/sys/user/max_inotify_watches").write_text(sys.argv[1])
