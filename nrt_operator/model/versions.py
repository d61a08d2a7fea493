"""The kubelet versions at which something that we model has changed. Each is a minor version of Kubernetes 1."""

import re

NEWEST_KNOWN = 37
"""The newest kubelet whose source the accounting and the admission have been checked against."""
MEMORY_GROUPS_ENFORCED = 32
DRA_EXTENDED_RESOURCES = 36
"""From this version, by default, a DeviceClass can serve a resource that no Node lists."""
DEVICE_HINTS_SKIP_EMPTY_ZONES = 36
"""From this version, the device manager proposes only zones that have a device of the resource."""
POD_LEVEL_MANAGERS_ALPHA = 36
"""Only this version has the gate as alpha. Its memory manager fails on some containers that pin no memory."""
POD_LIMITS_DEFAULTED = 37


def minor_version(version: str) -> int | None:
    """34 for `v1.34.2-gke.1` or `1.34`, and None for other text."""
    named = re.match(r"v?1\.([0-9]{1,3})\b", version)
    return int(named[1]) if named else None
