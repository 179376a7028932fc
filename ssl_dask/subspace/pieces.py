"""Cutting a cohort into pieces of a good size for one task, however it happens to be chunked.

Small subjects are batched, and a large one is tiled in x and y with halos.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.base import tokenize
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task

from ..errors import SubjectError
from ..fields.schema import chunked
from .regions import Chunks, Span
from .simd import round_up
from .volumes import NotFinite

# Fixed, so that the sums are the same to the last bit for any worker count and memory limit.
BATCH_BYTES = 16 << 20
TILE_BYTES = 32 << 20
LARGEST_BATCH = 1024
FEWEST_BATCHES = 4
COPIES = 4  # of a piece: as read, joined, packed for a kernel, and the result


@dataclass(frozen=True)
class Pieces:
    """A (subject, direction, x, y, z, channel) array, as the batches that its tasks are given."""

    name: str
    subjects: list[str]
    spans: tuple[list[Span], list[Span], list[Span]]  # of subject, x and y
    result_chunks: list[tuple[int, ...]]  # likewise, after the window and the pool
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
        token = tokenize(self.name, self.spans, self.subjects, arguments)
        name = f"{function.__name__.lstrip('_')}-{token}"
        tasks = {}
        for index, batch in self.batches.items():
            subjects = self.subjects[slice(*self.spans[0][index[0]])]
            key = (name, *index)
            tasks[key] = Task(key, _naming_subjects, subjects, function, batch, *arguments)
        layers: dict[str, Any] = {**self.graph.layers, name: tasks}
        needs = {**self.graph.dependencies, name: {self.name}}
        return name, HighLevelGraph(layers, needs)


def as_dask(source: xr.DataArray) -> da.Array:
    if source.chunks:
        return source.data
    return chunked(source, (_batch_size(len(source), source[0].nbytes), *source.shape[1:]))


def cut(
    array: da.Array,
    subjects: np.ndarray,
    window: Sequence[int],
    pool: Sequence[int] = (1, 1, 1),
    *,
    growth: float = 1,
    shared: bool = False,
) -> Pieces:
    """Pieces that give each pooled window once. `growth` is a result's size over its piece's.

    A `shared` array is wanted for its own sake too, so its tasks are left where they are.
    """
    count, directions, nx, ny, z, channels = array.shape
    line_bytes = 4 * directions * z * channels * max(growth, 1)
    size = _batch_size(count, nx * ny * line_bytes)
    if shared:  # Else the larger maps of a whole batch would wait in memory for its last subject.
        size = min(size, int(array.chunksize[0]))
    x, y = _tile(
        _Axis(nx, int(array.chunksize[2]), window[0], pool[0], nx),
        _Axis(ny, int(array.chunksize[3]), window[1], pool[1], ny),
        TILE_BYTES / line_bytes,
    )
    subject_edges = [*range(0, count, size), count]
    spans = (list(pairwise(subject_edges)), x.spans, y.spans)

    chunks = Chunks(array, shared)
    batches: dict[tuple[int, ...], Task] = {
        (s, 0, i, j, 0, 0): chunks.region((batch, (0, directions), xs, ys, (0, z), (0, channels)))
        for (s, batch), (i, xs), (j, ys) in product(*map(enumerate, spans))
    }
    name = array.name if shared else f"pieces-{tokenize(array.name, spans)}"
    return Pieces(
        name=name,
        subjects=[str(subject) for subject in subjects],
        spans=spans,
        result_chunks=[tuple(np.diff(e).tolist()) for e in (subject_edges, x.edges, y.edges)],
        batches=batches,
        graph=array.dask if shared else HighLevelGraph({name: chunks.needed}, {name: set()}),
        task_bytes=int(COPIES * size * x.longest * y.longest * line_bytes + 2 * chunks.read_bytes),
    )


def _batch_size(subjects: int, bytes_each: float) -> int:
    fitting = max(1, int(BATCH_BYTES / bytes_each))
    return min(fitting, LARGEST_BATCH, -(-subjects // FEWEST_BATCHES))


@dataclass(frozen=True)
class _Axis:
    """x or y, cut into tiles that each give `step` pooled windows."""

    size: int
    chunk: int
    window: int
    pool: int
    step: int

    @property
    def edges(self) -> list[int]:
        results = -(-(self.size - self.window + 1) // self.pool)
        return [*range(0, results, self.step), results]

    @property
    def spans(self) -> list[Span]:
        return [
            (start * self.pool, min(stop * self.pool + self.window - 1, self.size))
            for start, stop in pairwise(self.edges)
        ]

    @property
    def longest(self) -> int:
        return self.spans[0][1]

    @property
    def cost(self) -> int:
        """The voxels read, in whole chunks, and the voxels worked on."""
        return sum(
            round_up(stop, self.chunk) - start // self.chunk * self.chunk + stop - start
            for start, stop in self.spans
        )

    def halved(self) -> "_Axis":
        return replace(self, step=-(-self.edges[1] // 2))


def _tile(x: _Axis, y: _Axis, area: float) -> tuple[_Axis, _Axis]:
    """Halve whichever axis adds less reading and less halo, until a tile fits in the area."""
    while x.longest * y.longest > area:
        smaller = [(x.halved(), y)] * (x.edges[1] > 1) + [(x, y.halved())] * (y.edges[1] > 1)
        if not smaller:
            break
        x, y = min(smaller, key=lambda axes: axes[0].cost * axes[1].cost)
    return x, y


def _naming_subjects(subjects: list[str], function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)` on a batch of these subjects. A NaN is an error that says whose."""
    try:
        return function(*arguments)
    except NotFinite as error:
        raise SubjectError(
            subjects[error.args[0]],
            "its field holds a NaN or an infinity. Compute it again, or leave the subject out.",
        ) from None
