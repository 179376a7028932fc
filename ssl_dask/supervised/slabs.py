"""Tables too wide for memory, read a slab at a time: every subject, and a run of the columns.

A table is a NumPy array, or a dask array whose chunks along axis 1 are the slabs.
"""

import operator
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import chain
from math import prod
from typing import Any, TypeVar

import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed

from ..execution import compute, keep, task_budget, tree_reduce

Table = np.ndarray | da.Array
TableT = TypeVar("TableT", np.ndarray, da.Array)
COPIES = 3
"""Of a slab in a task: its pieces as read, joined, and room to work."""
RUN = 2048
"""The values of each subject that a function is given at once, so that float64 copies are small."""


def in_memory(table: Table) -> np.ndarray:
    if isinstance(table, np.ndarray):
        return table
    return compute(table, description="Gathering features", task_bytes=task_budget())[0]


def keep_in_slabs(table: da.Array) -> Table:
    """A (subject, direction, voxel, channel) array, laid out so that slabs read each value once."""
    size = task_budget() // COPIES
    if table.nbytes <= size // 2:
        return in_memory(table)
    subjects, _, _, channels = table.shape
    batch = max(1, size * subjects // table.nbytes)
    voxels = max(1, size // (subjects * channels * table.itemsize))
    tiles = table.rechunk({0: batch}, method="tasks").rechunk({1: 1, 2: voxels}, method="tasks")
    task_bytes = COPIES * min(batch, subjects) * table.nbytes // subjects
    return keep(tiles, description="Laying out features", task_bytes=task_bytes)[0]


def map_slabs(function: Callable, table: Table, *shared: Any, description: str) -> list:
    """`function(columns, *shared)` for each run of columns, in order."""
    if isinstance(table, np.ndarray):
        return _map(table, function, shared)
    parts = _by_slab(_map, table, function, shared)
    return list(chain(*compute(*parts, description=description, task_bytes=_task_bytes(table))))


def sum_slabs(function: Callable, table: Table, *shared: Any, description: str) -> np.ndarray:
    """The sum of what `map_slabs` would give. Each term may be as large as subjects²."""
    if isinstance(table, np.ndarray):
        return _sum(table, function, shared)
    total = tree_reduce(_by_slab(_sum, table, function, shared), _add, fan_in=2)
    task_bytes = _task_bytes(table) + 3 * 8 * len(table) ** 2
    return compute(total, description=description, task_bytes=task_bytes)[0]


def _runs(slab: np.ndarray) -> Iterator[np.ndarray]:
    step = max(1, RUN // prod(slab.shape[2:]))
    return (slab[:, start : start + step] for start in range(0, slab.shape[1], step))


def _map(slab: np.ndarray, function: Callable, shared: tuple) -> list:
    return [function(run, *shared) for run in _runs(slab)]


def _sum(slab: np.ndarray, function: Callable, shared: tuple) -> np.ndarray:
    return reduce(operator.iadd, (function(run, *shared) for run in _runs(slab)))


def _add(*parts: np.ndarray) -> np.ndarray:
    return reduce(operator.add, parts)


def _by_slab(task: Callable, table: da.Array, function: Callable, shared: tuple) -> list[Delayed]:
    whole = {axis: -1 for axis in range(table.ndim) if axis != 1}
    slabs = table.rechunk(whole, method="tasks").to_delayed().ravel()
    sent_once = delayed(shared)
    return [delayed(task)(slab, function, sent_once) for slab in slabs]


def _task_bytes(table: da.Array) -> int:
    return COPIES * table.nbytes // table.shape[1] * table.chunksize[1]
