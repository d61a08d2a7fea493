"""One handle on a sysfs tree, so that a test or a bug report only swaps the root."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from nrt_operator.errors import NrtError
from nrt_operator.model.cpuset import parse_cpu_list, parse_cpu_mask

T = TypeVar("T")


class Sysfs:
    """Reads files by their path below the root."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def read(self, path: str, parse: Callable[[str], T]) -> T | None:
        """The parsed file, or None if this kernel has no such file."""
        try:
            with open(f"{self.root}/{path}", "rb", buffering=0) as file:  # noqa: PTH123 - Path would triple the cost
                # Some kernels end a list with a NUL byte.
                return parse(file.readall().decode().strip("\0\n "))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError) as error:
            raise self._unreadable(path, error) from None

    def cpus(self, list_path: str, mask_path: str) -> frozenset[int] | None:
        """A set of CPUs from its list file, or from its mask file on an old kernel."""
        cpus = self.read(list_path, parse_cpu_list)
        return self.read(mask_path, parse_cpu_mask) if cpus is None else cpus

    def numbers(self, directory: str, pattern: str) -> list[int]:
        """The rising numbers in the names that match, such as those of `node(\\d+)`."""
        try:
            entries = os.listdir(f"{self.root}/{directory}")  # noqa: PTH208
        except FileNotFoundError:
            return []
        except OSError as error:
            raise self._unreadable(directory, error) from None
        return sorted(int(match[1]) for entry in entries if (match := re.fullmatch(pattern, entry)))

    def _unreadable(self, path: str, error: Exception) -> NrtError:
        cause = error.strerror if isinstance(error, OSError) else error
        return NrtError(f"cannot read {self.root}/{path}: {cause}", "check that --sysfs-root is a readable sysfs")
