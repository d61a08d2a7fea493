"""Reads a file that a user named, within a size limit."""

import os
from collections.abc import Callable
from pathlib import Path

from nrt_operator.errors import InputError

MEBIBYTE = 2**20


def read_file(path: Path, limit: int = MEBIBYTE, opener: Callable[[str, int], int] | None = None) -> bytes:
    """The file's bytes. Raises InputError if it cannot be read or has more than `limit`."""
    try:
        with open(path, "rb", opener=opener) as file:
            # A pipe has no size; asking for the whole limit at once would allocate it.
            data = file.read(min(limit, os.fstat(file.fileno()).st_size or limit) + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if len(data) > limit:
        raise InputError(f"{path} is larger than {limit // MEBIBYTE} MiB, which is the limit")
    return data
