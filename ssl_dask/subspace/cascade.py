"""The Saab layers on dask arrays of (subject, direction, x, y, z, phase or channel)."""

from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed

from ..errors import InputError
from ..execution import compute, keep, tree_reduce
from .anchors import solve_anchors
from .layers import Layer, layer_moments, pooled_map
from .moments import Moments, merge_moments
from .pieces import Pieces, cut

FAN_IN = 8


def fit_layer(
    array: da.Array, subjects: Sequence[Any], layer: Layer, title: str
) -> tuple[np.ndarray, np.ndarray]:
    """A layer's anchors and energies, from one pass over its input."""
    pieces = cut(array, subjects, layer.window)
    moments = tree_reduce(pieces.map_to_delayed(layer_moments, layer), merge_moments, FAN_IN)
    directions = array.shape[1]
    solve = delayed(_solve, pure=True)
    scatter_bytes = 8 * directions * layer.union_size**2
    solved = compute(
        *(solve(moments, direction, layer.filters) for direction in range(directions)),
        description=f"{title}: anchors",
        task_bytes=pieces.task_bytes + (FAN_IN + 2) * scatter_bytes,
    )
    anchors, energies = zip(*solved, strict=True)
    return np.stack(anchors), np.stack(energies)


def kept_map(
    array: da.Array, subjects: Sequence[Any], layer: Layer, anchors: np.ndarray, title: str
) -> da.Array:
    """A layer's pooled map, computed now and held in memory or in scratch."""
    pieces = cut(array, subjects, layer.window, layer.pool, growth=layer.growth)
    pooled = _pool(pieces, len(array), layer, anchors)
    return keep(pooled, description=f"{title}: maps", task_bytes=pieces.task_bytes)[0]


def lazy_maps(
    array: da.Array, subjects: Sequence[Any], layers: list[Layer], anchors: list[np.ndarray]
) -> list[da.Array]:
    """Every layer's pooled map. Computed together, they read the fields once."""
    maps: list[da.Array] = []
    for layer, its_anchors in zip(layers, anchors, strict=True):
        pieces = cut(
            array, subjects, layer.window, layer.pool, growth=layer.growth, shared=bool(maps)
        )
        array = _pool(pieces, len(array), layer, its_anchors)
        maps.append(array)
    return maps


def _pool(pieces: Pieces, subjects: int, layer: Layer, anchors: np.ndarray) -> da.Array:
    shape = (subjects, len(anchors), *layer.pooled_shape, layer.filters)
    return pieces.map_to_array(pooled_map, layer, anchors, shape=shape)


def _solve(moments: Moments, direction: int, filters: int) -> tuple[np.ndarray, np.ndarray]:
    scatter = moments.scatter[direction]
    if not np.isfinite(scatter).all():
        raise InputError("The fields' values are too large to square. They should be millimetres.")
    return solve_anchors(scatter, filters)
