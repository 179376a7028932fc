"""What the networks need that takes no PyTorch: their defaults, and fields on a coarser grid."""

from itertools import pairwise

import numpy as np
import xarray as xr

from ..execution import keep
from ..fields.schema import DIMS, SPACE, chunked
from ..grid import Triple

NETWORK_GRID = (24, 24, 8)
NETWORK_EPOCHS = 40


def pool_fields(fields: xr.DataArray, grid: Triple) -> xr.DataArray:
    """Computed now, in one pass, and held in memory or scratch. No axis is made finer."""
    weights = [_averaging(fields.sizes[dim], size) for dim, size in zip(SPACE, grid, strict=True)]
    shape = tuple(len(matrix) for matrix in weights)
    if shape == fields.shape[2:5]:
        return fields
    whole = chunked(fields, (fields.chunks[0] if fields.chunks else 1, 1, -1, -1, -1, -1))
    chunks = (*whole.chunks[:2], *shape, whole.chunks[5])
    (pooled,) = keep(
        whole.map_blocks(_pool, weights, chunks=chunks, meta=whole._meta),
        description="Pooling fields",
        task_bytes=8 * fields.sizes["direction"] * int(np.prod(whole.chunksize)),
    )
    coordinates = {name: c for name, c in fields.coords.items() if not set(c.dims) & set(SPACE)}
    return xr.DataArray(pooled, coordinates, DIMS)


def _averaging(length: int, size: int) -> np.ndarray:
    """Each new voxel's share of each old one."""
    edges, starts = np.linspace(0, length, min(size, length) + 1), np.arange(length)
    overlaps = np.array(
        [np.minimum(starts + 1, high) - np.maximum(starts, low) for low, high in pairwise(edges)]
    ).clip(0)
    return (overlaps / overlaps.sum(axis=1, keepdims=True)).astype(np.float32)


def _pool(block: np.ndarray, weights: list[np.ndarray]) -> np.ndarray:
    for axis, matrix in enumerate(weights, 2):
        before, after = block.shape[:axis], block.shape[axis + 1 :]
        block = (matrix @ block.reshape(*before, block.shape[axis], -1)).reshape(
            *before, -1, *after
        )
    return block
