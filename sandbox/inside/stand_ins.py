"""`stand_ins DESCRIPTORS DEVICES_FILE NOTIFY_FILE` serves a node's container runtime and device plugins."""

import sys
from pathlib import Path

from . import device_plugins, runtime
from .rpc import Wire

if __name__ == "__main__":
    descriptors, devices_file, notify_file = map(Path, sys.argv[1:])
    wire = Wire(descriptors)
    server = wire.serve(runtime.SOCKET, runtime.Runtime(notify_file), *runtime.SERVICES)
    print("serving", flush=True)
    device_plugins.keep_registered(wire, devices_file)
