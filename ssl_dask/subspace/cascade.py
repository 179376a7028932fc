"""The Saab layers on dask arrays of (subject, direction, x, y, z, phase or channel)."""

from collections.abc import Sequence
from dataclasses import replace

import dask.array as da
import numpy as np
from dask.delayed import delayed

from ..errors import InputError
from ..execution import compute, keep, tree_reduce
from .anchors import solve_anchors
from .layers import NO_POOL, Layer, layer_moments, pooled_map
from .moments import Moments, merge_moments
from .pieces import Pieces, cut

FAN_IN = 8
# Of one subject. Tiles of a larger map would wait in memory for their neighbours.
LARGEST_SHARED_MAP = 128 << 20


def fit_layer(
    array: da.Array,
    subjects: np.ndarray,
    layers: Sequence[Layer],
    anchors: Sequence[np.ndarray],
    title: str,
    known: Moments | None = None,
) -> tuple[np.ndarray, np.ndarray, Moments]:
    """The last layer's anchors, energies and moments, from one pass over the first one's input.

    `anchors` are the earlier layers'. `known` are other subjects' moments, which count too.
    """
    *fitted, layer = layers
    directions = array.shape[1]
    task_bytes = (FAN_IN + 2) * 8 * directions * layer.union_size**2
    parts = [] if known is None else [delayed(known, traverse=False)]
    if len(subjects):
        pieces = _cut_for(array, subjects, [*fitted, replace(layer, pool=NO_POOL, filters=0)])
        parts += pieces.map_to_delayed(_moments_through, fitted, anchors, layer)
        task_bytes += pieces.task_bytes
    moments = tree_reduce(parts, merge_moments, FAN_IN)
    solve = delayed(_solve, pure=True)
    merged, *solved = compute(
        moments,
        *(solve(moments, direction, layer.filters) for direction in range(directions)),
        description=f"{title}: anchors",
        task_bytes=task_bytes,
    )
    found, energies = map(np.stack, zip(*solved, strict=True))
    return found, energies, merged


def kept_map(
    array: da.Array, subjects: np.ndarray, layer: Layer, anchors: np.ndarray, title: str
) -> da.Array:
    """A layer's pooled map, computed now and held in memory or in scratch."""
    pooled, task_bytes = _pool(array, subjects, [layer], [anchors], shared=False)
    return keep(pooled, description=f"{title}: maps", task_bytes=task_bytes)[0]


def lazy_maps(
    array: da.Array, subjects: np.ndarray, layers: list[Layer], anchors: list[np.ndarray]
) -> list[da.Array]:
    """Every layer's pooled map. Each builds on the last one that is small enough to hold."""
    maps, first = [], 0
    for last in range(1, len(layers) + 1):
        pooled, _ = _pool(array, subjects, layers[first:last], anchors[first:last], first > 0)
        maps.append(pooled)
        if pooled.nbytes / len(pooled) <= LARGEST_SHARED_MAP:
            array, first = pooled, last
    return maps


def _pool(
    array: da.Array,
    subjects: np.ndarray,
    layers: list[Layer],
    anchors: list[np.ndarray],
    shared: bool,
) -> tuple[da.Array, int]:
    """The last of these layers' maps, with one task a piece, and the bytes that a task needs."""
    pieces = _cut_for(array, subjects, layers, shared)
    shape = (*array.shape[:2], *layers[-1].pooled_shape, layers[-1].filters)
    return pieces.map_to_array(_pool_through, layers, anchors, shape=shape), pieces.task_bytes


def _cut_for(
    array: da.Array, subjects: np.ndarray, layers: Sequence[Layer], shared: bool = False
) -> Pieces:
    """Pieces that give each voxel of the last layer's map once."""
    window, pool = np.ones(3, int), np.ones(3, int)
    for layer in layers:
        window += np.subtract(layer.window, 1) * pool
        pool *= layer.pool
    growth = np.cumprod([layer.growth for layer in layers]).max()
    return cut(array, subjects, window.tolist(), pool.tolist(), growth=growth, shared=shared)


def _pool_through(batch: np.ndarray, layers: list[Layer], anchors: list[np.ndarray]) -> np.ndarray:
    for layer, its_anchors in zip(layers, anchors, strict=True):
        batch = pooled_map(batch, layer, its_anchors)
    return batch


def _moments_through(
    batch: np.ndarray, fitted: list[Layer], anchors: list[np.ndarray], layer: Layer
) -> Moments:
    return layer_moments(_pool_through(batch, fitted, anchors), layer)


def _solve(moments: Moments, direction: int, filters: int) -> tuple[np.ndarray, np.ndarray]:
    scatter = moments.scatter[direction]
    if not np.isfinite(scatter).all():
        raise InputError("The fields' values are too large to square. They should be millimetres.")
    return solve_anchors(scatter, filters)
