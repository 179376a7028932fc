"""Tasks that read a region of a dask array by running its chunks' tasks within themselves.

dask's own rechunk and overlap leave chunks waiting in memory, and cost the scheduler a task each.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from itertools import product
from math import prod
from operator import getitem
from typing import Any

import dask.array as da
import numpy as np
from dask._task_spec import convert_legacy_graph
from dask.task_spec import Alias, Task, TaskRef

Span = tuple[int, int]


class Chunks:
    """An array's chunks. `needed` gathers the tasks that its regions depend on but do not hold."""

    def __init__(self, array: da.Array, shared: bool) -> None:
        self.array = array
        self.edges = [[0, *np.cumsum(sizes).tolist()] for sizes in array.chunks]
        self.graph: dict[Any, Any] = {}
        if not shared:
            optimised = array.__dask_optimize__(array.dask, array.__dask_keys__())
            self.graph = convert_legacy_graph(dict(optimised))
        self.shared = shared
        self.users = Counter(key for task in self.graph.values() for key in task.dependencies)
        self.needed: dict[Any, Any] = {}
        computed = any(isinstance(task, Task) for task in self.graph.values())
        self.read_bytes = prod(array.chunksize) * array.itemsize if computed else 0

    def region(self, spans: tuple[Span, ...]) -> Task:
        parts, places = [], []
        for overlaps in product(*map(_overlaps, self.edges, spans)):
            index, taken, place, whole = zip(*overlaps, strict=True)
            key = (self.array.name, *index)
            # Tiles read a chunk again rather than hold it. Batches that split a chunk share it.
            chunk = self._inline(key) if whole[0] and not self.users[key] else self._refer(key)
            take = _copy_of if isinstance(chunk, Task) else getitem
            parts.append(chunk if all(whole) else Task(None, take, chunk, taken))
            places.append(place)
        return Task(None, _join, tuple(stop - start for start, stop in spans), places, *parts)

    def _inline(self, key: Any) -> Any:
        task = self.graph.get(key)
        if not isinstance(task, Task | Alias):
            return self._refer(key)
        inputs: dict[Any, Any] = {
            other: self._inline(other) if self.users[other] == 1 else self._refer(other)
            for other in task.dependencies
        }
        if isinstance(task, Alias):
            return inputs[task.target]
        return task.substitute(
            {k: v for k, v in inputs.items() if isinstance(v, Task) or v.key != k}
        )

    def _refer(self, key: Any) -> TaskRef:
        waiting = [] if self.shared else [key]
        while waiting:
            other = waiting.pop()
            if other in self.needed:
                continue
            if other in self.graph:
                self.needed[other] = self.graph[other]
                waiting += self.graph[other].dependencies
            else:  # a future, which optimisation drops, but which must be kept alive
                self.needed[other] = self.array.dask[other]
        return TaskRef(key)


def _overlaps(edges: list[int], span: Span) -> list[tuple[int, slice, slice, bool]]:
    """Each chunk in a span: its index, the part wanted, where that goes, and whether it is all."""
    start, stop = span
    found = []
    for index in range(bisect_right(edges, start) - 1, bisect_left(edges, stop)):
        first, last = edges[index], edges[index + 1]
        low, high = max(first, start), min(last, stop)
        taken, place = slice(low - first, high - first), slice(low - start, high - start)
        found.append((index, taken, place, (low, high) == (first, last)))
    return found


def _copy_of(chunk: np.ndarray, part: tuple[slice, ...]) -> np.ndarray:
    return np.array(chunk[part], np.float32, order="C")  # a view would keep the whole chunk alive


def _join(shape: tuple[int, ...], places: list[tuple[slice, ...]], *parts: Any) -> np.ndarray:
    if len(parts) == 1:
        return np.ascontiguousarray(parts[0], np.float32)
    batch = np.empty(shape, np.float32)
    for place, part in zip(places, parts, strict=True):
        batch[place] = part
    return batch
