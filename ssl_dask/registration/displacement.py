"""Applying, composing, inverting and resampling displacement fields."""

from collections.abc import Sequence

import numpy as np

from ..grid import Grid
from ..jit import kernel
from .filters import as_float32, get_filter
from .jacobian import unfold


def warp(volumes: np.ndarray, u: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    """Sample (channel, x, y, z) volumes at p + u(p), linearly. Edge values continue outside."""
    if volumes.shape[1:] != u.shape[1:] or len(u) != 3:
        raise ValueError(f"a field of shape {u.shape} cannot warp volumes of shape {volumes.shape}")
    out = np.empty(volumes.shape, np.float32)
    _warp(as_float32(volumes), as_float32(u), 1 / spacing[0], 1 / spacing[1], 1 / spacing[2], out)
    return out


def compose(u: np.ndarray, v: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    """The field v(p) + u(p + v(p)). Warping by it is warping by `u`, and the result by `v`."""
    composed = warp(u, v, spacing)
    composed += v
    return composed


def invert(u: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    """The field v for which `compose(u, v)` is zero."""
    v = -as_float32(u)
    for _ in range(40):
        v -= 0.4 * compose(u, v, spacing)
    return v


def resample_field(u: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    """The same field on another grid, with no fold."""
    return unfold(get_filter(source, target)(as_float32(u)), target.spacing)


@kernel
def _warp(
    volumes: np.ndarray, u: np.ndarray, per_x: float, per_y: float, per_z: float, out: np.ndarray
) -> None:
    channels, nx, ny, nz = volumes.shape
    plane = ny * nz
    flat = volumes.reshape(channels, nx * plane)
    moves, result = u.reshape(3, nx, plane), out.reshape(channels, nx, plane)
    dx, dy, dz = np.uint64(plane * (nx > 1)), np.uint64(nz * (ny > 1)), np.uint64(nz > 1)
    y, z = np.empty(plane, np.float32), np.empty(plane, np.float32)
    for j in range(plane):
        y[j], z[j] = j // nz, j % nz
    corner = np.empty(plane, np.uint32)
    tx, ty, tz = np.empty_like(y), np.empty_like(y), np.empty_like(y)
    for x in range(nx):
        # Finding the cells vectorises only when it is kept apart from reading them.
        for j in range(plane):
            ix, tx[j] = _cell(np.float32(x) + moves[0, x, j] * np.float32(per_x), nx)
            iy, ty[j] = _cell(y[j] + moves[1, x, j] * np.float32(per_y), ny)
            iz, tz[j] = _cell(z[j] + moves[2, x, j] * np.float32(per_z), nz)
            corner[j] = ix * plane + iy * nz + iz
        for c in range(channels):
            v = flat[c]
            for j in range(plane):
                a = np.uint64(corner[j])
                b = a + dx
                near = _mix(
                    _mix(v[a], v[a + dz], tz[j]), _mix(v[a + dy], v[a + dy + dz], tz[j]), ty[j]
                )
                far = _mix(
                    _mix(v[b], v[b + dz], tz[j]), _mix(v[b + dy], v[b + dy + dz], tz[j]), ty[j]
                )
                result[c, x, j] = _mix(near, far, tx[j])


@kernel
def _cell(position: np.float32, count: int) -> tuple[np.int32, np.float32]:
    """The voxel before a position, and the fraction past it. Any position gives a valid index."""
    inside = min(max(position, np.float32(0)), np.float32(count - 1))
    index = max(min(np.int32(inside), np.int32(count - 2)), np.int32(0))
    return index, inside - np.float32(index)


@kernel
def _mix(a: float, b: float, t: float) -> float:
    return a + t * (b - a)
