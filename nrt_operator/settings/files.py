"""Reads a file that a user named, within a size limit."""

from pathlib import Path

from nrt_operator.errors import InputError

MEBIBYTE = 2**20


def read_file(path: Path, limit: int = MEBIBYTE) -> bytes:
    """The file's bytes. Raises InputError if it cannot be read or has more than `limit`."""
    try:
        with path.open("rb") as file:
            # A pipe has no size; asking for the whole limit at once would allocate it.
            data = file.read(min(limit, path.stat().st_size or limit) + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if len(data) > limit:
        raise InputError(f"{path} is larger than {limit // MEBIBYTE} MiB, which is the limit")
    return data
