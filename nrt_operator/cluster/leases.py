"""What agents' Leases and the controller's have in common."""

import secrets
import socket
from datetime import UTC, datetime


def new_identity() -> str:
    """In a pod the host name is the pod's name; the suffix tells its restarts apart."""
    return f"{socket.gethostname()}_{secrets.token_hex(4)}"


def micro_time() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
