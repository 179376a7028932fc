"""How a store's displacements are cut into files, and reading and writing those files."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..errors import SubjectError
from ..storage import files
from ..storage.chunks import DamagedChunk, read_chunk, write_chunk

ARRAY = "displacement"
WHOLE_SUBJECT_BYTES = 4 * 2**20
LARGEST_CHUNK_BYTES = 8 * 2**20
# What a task reads unless it asks for other chunks.
BLOCK_BYTES = 16 * 2**20
BLOCK_SUBJECTS = 256

Region = tuple[range, ...]


@dataclass(frozen=True)
class Layout:
    """The chunks of a store. `shape` and `chunk` are over (direction, x, y, z, phase).

    A chunk belongs to one subject, and is cut only along direction and x, so it is contiguous in
    the subject's array.
    """

    location: str
    shape: tuple[int, ...]
    chunk: tuple[int, ...]

    @property
    def counts(self) -> tuple[int, int]:
        """The chunks that a subject has along direction and x."""
        return math.ceil(self.shape[0] / self.chunk[0]), math.ceil(self.shape[1] / self.chunk[1])

    @property
    def whole(self) -> Region:
        return tuple(range(length) for length in self.shape)

    def blocks(self, region: Region) -> tuple[int, ...]:
        """A shape for dask's chunks of `region`, with subject first, that suits the files."""
        shape = tuple(len(span) for span in region)
        if _bytes(shape) <= BLOCK_BYTES:
            return (min(BLOCK_SUBJECTS, BLOCK_BYTES // max(1, _bytes(shape))), *shape)
        return (1, *self.chunk)

    def write(self, row: int, block: np.ndarray, direction: int = 0, x: int = 0) -> np.ndarray:
        """Write the whole chunks of a subject that start at (direction, x). Gives the checksums."""
        directions, planes = self.chunk[:2]
        counts = math.ceil(len(block) / directions), math.ceil(block.shape[1] / planes)
        checksums = np.empty(counts, np.uint32)
        for i, j in np.ndindex(counts):
            part = block[i * directions : (i + 1) * directions, j * planes : (j + 1) * planes]
            if part.shape != self.chunk:  # Zarr pads the last chunk.
                padding = [(0, full - n) for full, n in zip(self.chunk, part.shape, strict=True)]
                part = np.pad(part, padding, constant_values=np.nan)
            path = self._path(row, direction // directions + i, x // planes + j)
            checksums[i, j] = write_chunk(path, np.asarray(part, "<f4"))
        return checksums

    def read(
        self,
        subject: str,
        row: int,
        checksums: np.ndarray,
        region: Region,
        out: np.ndarray,
        cached: bool = True,
    ) -> None:
        """Fill `out` with a region of one subject."""
        rest = tuple(slice(span.start, span.stop) for span in region[2:])
        for i, directions, out_directions in _overlaps(region[0], self.chunk[0]):
            for j, planes, out_planes in _overlaps(region[1], self.chunk[1]):
                target = out[out_directions, out_planes]
                direct = target.shape == self.chunk and target.flags.c_contiguous
                chunk = target if direct else np.empty(self.chunk, "<f4")
                path = self._path(row, i, j)
                try:
                    read_chunk(path, checksums[i, j], chunk, cached)
                except DamagedChunk as damage:
                    raise SubjectError(
                        str(subject),
                        f"its stored field is damaged: {path} is {damage}. Run the command that "
                        "made the store again, or restore the file from a copy",
                    ) from None
                if not direct:
                    target[...] = chunk[(directions, planes, *rest)]

    def erase(self, row: int) -> None:
        for i, j in np.ndindex(self.counts):
            files.remove(self._path(row, i, j))

    def _path(self, row: int, direction: int, x: int) -> str:
        return f"{self.location}/{ARRAY}/c.{row}.{direction}.{x}.0.0.0"


def choose_chunk(shape: tuple[int, ...]) -> tuple[int, ...]:
    """A whole subject if it is small, else a direction, else even slabs of a direction."""
    if _bytes(shape) <= WHOLE_SUBJECT_BYTES:
        return shape
    most_planes = max(1, LARGEST_CHUNK_BYTES // _bytes(shape[2:]))
    return (1, math.ceil(shape[1] / math.ceil(shape[1] / most_planes)), *shape[2:])


def _bytes(shape: tuple[int, ...]) -> int:
    return 4 * math.prod(shape)


def _overlaps(span: range, size: int) -> Iterator[tuple[int, slice, slice]]:
    """Each chunk that `span` meets, with the shared part in the chunk's and the span's indices."""
    for index in range(span.start // size, math.ceil(span.stop / size)):
        corner = index * size
        start, stop = max(span.start, corner), min(span.stop, corner + size)
        yield (
            index,
            slice(start - corner, stop - corner),
            slice(start - span.start, stop - span.start),
        )
