"""The system calls that `os` lacks. With them the sandbox needs no `unshare`, `nsenter`, `mount` or `ip`."""

import ctypes
import enum
import fcntl
import os
import socket
import struct

_libc = ctypes.CDLL(None, use_errno=True)

MS_RDONLY, MS_BIND, MS_REC, MS_PRIVATE = 0x1, 0x1000, 0x4000, 0x40000
MS_NOSUID_NODEV_NOEXEC = 0x2 | 0x4 | 0x8
SYS_MOUNT_SETATTR, MOUNT_ATTR_RDONLY, AT_FDCWD, AT_RECURSIVE = 442, 0x1, -100, 0x8000
SIOCSIFFLAGS, SIOCSIFADDR, IFF_UP = 0x8914, 0x8916, 0x1
PR_SET_SECUREBITS, SECBIT_NOROOT = 28, 0x1


class Clone(enum.IntFlag):
    MOUNT = 0x20000
    CGROUP = 0x2000000
    UTS = 0x4000000
    IPC = 0x8000000
    USER = 0x10000000
    PID = 0x20000000
    NET = 0x40000000


def _check(result: int, action: str) -> None:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{action}: {os.strerror(number)}")


def unshare(namespaces: Clone) -> None:
    _check(_libc.unshare(int(namespaces)), "unshare")


def mount(source: str, target: str, kind: str = "", flags: int = 0) -> None:
    result = _libc.mount(os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), None)
    _check(result, f"mount {target}")


def bind(source: str, target: str) -> None:
    mount(source, target, flags=MS_BIND | MS_REC)


def set_read_only(target: str, read_only: bool = True) -> None:
    """Applies to the mount at `target` and to all below it. Needs Linux 5.12."""
    to_set, to_clear = (MOUNT_ATTR_RDONLY, 0) if read_only else (0, MOUNT_ATTR_RDONLY)
    attributes = struct.pack("4Q", to_set, to_clear, 0, 0)
    result = _libc.syscall(
        SYS_MOUNT_SETATTR, AT_FDCWD, os.fsencode(target), AT_RECURSIVE, attributes, ctypes.c_size_t(len(attributes))
    )
    _check(result, f"mount_setattr {target}")


def drop_capabilities_at_exec() -> None:
    """The next program keeps uid 0, but none of root's powers."""
    _check(_libc.prctl(PR_SET_SECUREBITS, *map(ctypes.c_ulong, (SECBIT_NOROOT, 0, 0, 0))), "prctl")


def raise_loopback() -> None:
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def add_loopback_address(address: str) -> None:
    packed = socket.inet_aton(address)
    alias = f"lo:{packed.hex()}".encode()
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFADDR, struct.pack("16sH2x4s16x", alias, socket.AF_INET, packed))
