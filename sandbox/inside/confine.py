"""`confine COMMAND...` runs a kubelet with everything read-only but the node's own folders.

When root owns the sandbox the kubelet is the host's uid 0, and would otherwise be free to tune the real machine.
"""

import os
import sys

from . import linux
from .layout import HIDDEN

if __name__ == "__main__":
    linux.unshare(linux.Clone.MOUNT)
    linux.set_read_only("/")
    for folder in HIDDEN:
        linux.set_read_only(folder, False)
    os.execvp(sys.argv[1], sys.argv[1:])
