"""Zarr chunks with the codecs `bytes` and `crc32c`, moved straight between files and arrays.

Zarr's own reader passes every chunk through one event loop and copies it. This one runs in the
calling thread, and also tells a chunk from another that is valid in itself.
"""

import os
from pathlib import Path

import google_crc32c
import numpy as np

from . import files

_TRAILER = 4


class DamagedChunk(OSError):
    """A chunk that does not hold what was written. The message completes "the file is ..."."""


def write_chunk(location: str, array: np.ndarray) -> int:
    """Write a chunk in one step, and return its checksum."""
    data = _as_bytes(np.ascontiguousarray(array))
    checksum = google_crc32c.value(data)
    files.write_bytes(location, data.data, checksum.to_bytes(_TRAILER, "little"))
    return checksum


def read_chunk(location: str, checksum: int, out: np.ndarray, cached: bool = True) -> None:
    """Fill the contiguous array `out` from the chunk that was written with this checksum.

    Unless `cached`, the system is told that the file is not worth keeping in memory.
    """
    data = _as_bytes(out)
    try:
        if files.is_url(location):
            content = memoryview(files.read_bytes(location))
            size, trailer = min(len(content), data.size), bytes(content[data.size :])
            data[:size] = content[:size]
        else:
            with Path(location).open("rb") as file:
                size, trailer = file.readinto(data.data), file.read(_TRAILER + 1)
                if not cached and hasattr(os, "posix_fadvise"):
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    except FileNotFoundError:
        raise DamagedChunk("missing") from None
    if size + len(trailer) < data.size + _TRAILER:
        raise DamagedChunk("truncated")
    found = google_crc32c.value(data)
    if trailer != found.to_bytes(_TRAILER, "little"):
        raise DamagedChunk("altered")
    if found != checksum:
        raise DamagedChunk("not the one that was written there")


def _as_bytes(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8)
