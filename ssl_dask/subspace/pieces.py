"""Cutting a cohort into pieces of a good size for one task, however it happens to be chunked.

Small subjects are batched, and a large one is tiled in x and y with halos. A piece's task reads the
chunks that it needs itself: dask's own rechunk and overlap would leave them waiting in memory.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from math import prod
from typing import Any

import dask.array as da
import numpy as np
from dask._task_spec import convert_legacy_graph
from dask.base import tokenize
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, Task, TaskRef

from ssl_dask.errors import SubjectError
from ssl_dask.subspace.volumes import NotFinite, Triple

# Fixed, so that the sums are the same to the last bit for any worker count and memory limit.
BATCH_BYTES = 16 << 20
TILE_BYTES = 32 << 20
FEWEST_BATCHES = 4
COPIES = 4  # of a piece: as read, joined, packed for a kernel, and the result

Span = tuple[int, int]


@dataclass(frozen=True)
class Pieces:
    """A (subject, direction, x, y, z, channel) array, as the batches that its tasks are given."""

    name: str
    subjects: list[str]
    spans: tuple[list[Span], list[Span], list[Span]]  # of subject, x and y
    result_chunks: tuple[tuple[int, ...], ...]  # likewise, after the window and the pool
    batches: dict[tuple[int, ...], Task]
    graph: HighLevelGraph  # what the batches depend on
    task_bytes: int

    def map_to_array(
        self, function: Callable[..., np.ndarray], *arguments: Any, shape: tuple[int, ...]
    ) -> da.Array:
        """The results of `function(batch, *arguments)`, joined into an array of this shape."""
        name, graph = self._map(function, arguments)
        subjects, x, y = self.result_chunks
        chunks = (subjects, shape[1], x, y, *shape[4:])
        return da.Array(graph, name, chunks, shape=shape, meta=np.empty((0,) * 6, np.float32))

    def map_to_delayed(self, function: Callable[..., Any], *arguments: Any) -> list[Delayed]:
        name, graph = self._map(function, arguments)
        return [Delayed((name, *index), graph, layer=name) for index in self.batches]

    def _map(self, function: Callable[..., Any], arguments: tuple) -> tuple[str, HighLevelGraph]:
        name = f"{function.__name__}-{tokenize(self.name, self.spans, self.subjects, arguments)}"
        tasks = {}
        for index, batch in self.batches.items():
            subjects = self.subjects[slice(*self.spans[0][index[0]])]
            key = (name, *index)
            tasks[key] = Task(key, _naming_subjects, subjects, function, batch, *arguments)
        layers = {**self.graph.layers, name: tasks}
        needs = {**self.graph.dependencies, name: {self.name}}
        return name, HighLevelGraph(layers, needs)


def cut(
    array: da.Array,
    subjects: Sequence[Any],
    window: Triple,
    pool: Triple = (1, 1, 1),
    *,
    growth: float = 1,
    shared: bool = False,
) -> Pieces:
    """Pieces that give each pooled window once. `growth` is a result's size over its piece's.

    A `shared` array is wanted for its own sake too, so its tasks are left where they are.
    """
    count, directions, x, y, z, channels = array.shape
    line_bytes = 4 * directions * z * channels * max(growth, 1)
    size = max(1, min(int(BATCH_BYTES / (x * y * line_bytes)), -(-count // FEWEST_BATCHES)))
    batches = list(pairwise([*range(0, count, size), count]))
    (x_spans, x_chunks), (y_spans, y_chunks) = _tile((x, y), window, pool, TILE_BYTES / line_bytes)

    chunks = _Chunks(array, shared)
    tasks = {
        (s, 0, i, j, 0, 0): chunks.region((batch, (0, directions), xs, ys, (0, z), (0, channels)))
        for (s, batch), (i, xs), (j, ys) in product(*map(enumerate, (batches, x_spans, y_spans)))
    }
    name = array.name if shared else f"pieces-{tokenize(array.name, size, x_spans, y_spans)}"
    piece_bytes = size * _longest(x_spans) * _longest(y_spans) * line_bytes
    return Pieces(
        name=name,
        subjects=[str(subject) for subject in subjects],
        spans=(batches, x_spans, y_spans),
        result_chunks=(tuple(stop - start for start, stop in batches), x_chunks, y_chunks),
        batches=tasks,
        graph=array.dask if shared else HighLevelGraph({name: chunks.needed}, {name: set()}),
        task_bytes=int(COPIES * piece_bytes) + 2 * chunks.read_bytes,
    )


def _longest(spans: list[Span]) -> int:
    return max(stop - start for start, stop in spans)


def _tile(
    shape: tuple[int, int], window: Triple, pool: Triple, lines: float
) -> list[tuple[list[Span], tuple[int, ...]]]:
    """For x and y: the tiles' spans, of about `lines` (x, y) positions, and the results' sizes."""
    results = [-(-(n - w + 1) // p) for n, w, p in zip(shape, window, pool, strict=False)]
    steps = list(results)
    while prod(steps) * pool[0] * pool[1] > lines and max(steps) > 1:
        longer = steps.index(max(steps))
        steps[longer] = -(-steps[longer] // 2)
    tiles = []
    for n, w, p, total, step in zip(shape, window, pool, results, steps, strict=False):
        edges = [*range(0, total, step), total]
        spans = [(start * p, min(stop * p + w - 1, n)) for start, stop in pairwise(edges)]
        tiles.append((spans, tuple(np.diff(edges).tolist())))
    return tiles


class _Chunks:
    """Builds tasks that hold within them the tasks that make an array's chunks."""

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
            part = self._inline(key) if whole[0] and not self.users[key] else self._refer(key)
            parts.append(part if all(whole) else Task(None, _take, part, taken))
            places.append(place)
        return Task(None, _join, tuple(stop - start for start, stop in spans), places, *parts)

    def _inline(self, key: Any) -> Any:
        task = self.graph.get(key)
        if not isinstance(task, Task | Alias):
            return self._refer(key)
        inputs = {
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


def _take(chunk: np.ndarray, part: tuple[slice, ...]) -> np.ndarray:
    return np.array(chunk[part], np.float32, order="C")  # a view would keep the whole chunk alive


def _join(shape: tuple[int, ...], places: list[tuple[slice, ...]], *parts: Any) -> np.ndarray:
    if len(parts) == 1:
        return np.ascontiguousarray(parts[0], np.float32)
    batch = np.empty(shape, np.float32)
    for place, part in zip(places, parts, strict=True):
        batch[place] = part
    return batch


def _naming_subjects(subjects: list[str], function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except NotFinite as error:
        raise SubjectError(
            subjects[error.args[0]],
            "its field holds a NaN or an infinity. Compute it again, or leave the subject out.",
        ) from None
