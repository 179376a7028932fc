"""A store's displacements as a dask array whose every chunk is one task that reads files."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.array.core import normalize_chunks
from dask.task_spec import Task

from ..errors import InputError
from ..execution.memory import default_limit
from ..storage import files, fingerprint
from .layout import Layout, Region

CACHED_SHARE = 2 / 3
"""Of the free memory. A larger selection has left the system's file cache before it is read again,
and on its way through would push out the scratch files, which are read again soon."""


@dataclass(frozen=True)
class Selection:
    """A region of some of a store's subjects."""

    layout: Layout
    subjects: np.ndarray
    rows: np.ndarray
    checksums: np.ndarray
    region: Region

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.rows), *map(len, self.region))

    def select(self, subjects: Any, *slices: slice) -> "Selection":
        return replace(
            self,
            subjects=self.subjects[subjects],
            rows=self.rows[subjects],
            checksums=self.checksums[subjects],
            region=tuple(span[part] for span, part in zip(self.region, slices, strict=True)),
        )


class StoredArray(da.Array):
    """Selecting subjects, slicing and rechunking change what is read, and add no tasks.

    With a plain dask array, the shuffled subjects of a fold would cost a task for each pair of
    chunks, and a slab with its halo would hold its neighbours in memory.
    """

    _selection: Selection
    _name_when_opened: str

    @classmethod
    def open(cls, selection: Selection, chunks: Any = None) -> "StoredArray":
        chunks = chunks or selection.layout.blocks(selection.region)
        chunks = normalize_chunks(chunks, selection.shape, dtype=np.float32)
        bounds = [(span.start, span.stop) for span in selection.region]
        content = (selection.layout, selection.rows, selection.checksums, bounds)
        name = f"read-fields-{fingerprint(content, chunks)}"
        graph, cached = {}, 4 * math.prod(selection.shape) <= CACHED_SHARE * default_limit()
        for block in itertools.product(*(enumerate(_slices(sizes)) for sizes in chunks)):
            index, slices = zip(*block, strict=True)
            read = partial(_read, selection.select(*slices), cached)
            graph[name, *index] = Task((name, *index), read)
        array = cls(graph, name, chunks, meta=np.empty((0,) * 6, np.float32))
        array._selection, array._name_when_opened = selection, name
        return array

    @property
    def selection(self) -> Selection | None:
        """What the array reads, or None once it has been assigned to."""
        return self._selection if self.name == self._name_when_opened else None

    def __getitem__(self, key: Any) -> da.Array:
        key = key if isinstance(key, tuple) else (key,)
        if self.selection is None or not 0 < len(key) <= self.ndim:
            return super().__getitem__(key)
        subjects, rest = key[0], list(key[1:]) + [slice(None)] * (self.ndim - len(key))
        is_list = isinstance(subjects, list | np.ndarray) and np.ndim(subjects) == 1
        if not all(isinstance(part, slice) and part.step in (None, 1) for part in rest):
            return super().__getitem__(key)
        if isinstance(subjects, int | np.integer):
            return da.Array.__getitem__(self.open(self.selection.select([subjects], *rest)), 0)
        if not is_list and not isinstance(subjects, slice):
            return super().__getitem__(key)
        return self.open(self.selection.select(subjects, *rest))

    def rechunk(self, chunks: Any = "auto", *args: Any, **options: Any) -> da.Array:
        if self.selection is None or options.get("balance"):
            return super().rechunk(chunks, *args, **options)
        if isinstance(chunks, dict):
            by_axis = {axis % self.ndim: size for axis, size in chunks.items()}
            chunks = [by_axis.get(axis) for axis in range(self.ndim)]
        if isinstance(chunks, list | tuple):
            pairs = zip(chunks, self.chunks, strict=True)
            chunks = tuple(old if new is None else new for new, old in pairs)
        limit = options.get("block_size_limit")
        chunks = normalize_chunks(chunks, self.shape, limit, self.dtype, self.chunks)
        return self if chunks == self.chunks else self.open(self.selection, chunks)


def selection_of(array: Any) -> Selection | None:
    """What `array` reads, if it is an unchanged part of a store."""
    return array.selection if isinstance(array, StoredArray) else None


def _slices(sizes: tuple[int, ...]) -> list[slice]:
    return [slice(*ends) for ends in itertools.pairwise(itertools.accumulate(sizes, initial=0))]


def _read(selection: Selection, cached: bool) -> np.ndarray:
    layout, block = selection.layout, np.empty(selection.shape, "<f4")
    parts = zip(selection.subjects, selection.rows, selection.checksums, block, strict=True)
    try:
        for subject, row, checksums, out in parts:
            layout.read(subject, row, checksums, selection.region, out, cached)
    except InputError:
        if not files.exists(layout.location):
            raise InputError(
                f"cannot see the field store {layout.location}: it has been removed, or this "
                "worker does not share its file system"
            ) from None
        raise
    return block
