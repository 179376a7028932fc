"""Jacobian determinants, and the guarantee that no field folds."""

from collections.abc import Sequence

import numpy as np

from ..jit import kernel
from .filters import as_float32, get_filter, grid_of

FLOOR = 0.01  # The least volume ratio that a corner of a voxel may have.


def jacobian_determinant(u: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    """The local volume ratio of p + u(p), by the differences that `numpy.gradient` takes."""
    return _corner_determinants(u, spacing)[0]


def unfold(u: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    """Smooth a field around its folds until it has none. A field with none comes back as it is."""
    grid = grid_of(u, spacing)
    for attempt in range(200):
        folded = _corner_determinants(u, spacing)[1] < FLOOR
        if not folded.any():
            return u
        blur = get_filter(grid, grid, min(spacing) * (1 + attempt // 4))
        near = np.minimum(30 * blur(folded[None].astype(np.float32)), 1)
        u = u + near * (blur(u) - u)
        if attempt >= 20:
            u *= 0.9  # Shrinking always ends it, as the zero field has no fold.
    raise ValueError("the displacement field is not finite")


def _corner_determinants(u: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    """The mean and the least of each voxel's eight determinants by one-sided differences.

    A determinant is linear in each column, so the mean is the one by central differences.
    """
    _, nx, ny, nz = u.shape
    out = np.empty((2, nx, ny, nz), np.float32)
    _determinants(as_float32(u), np.array(spacing, np.float32), out)
    return out


@kernel
def _determinants(u: np.ndarray, spacing: np.ndarray, out: np.ndarray) -> None:
    _, nx, ny, nz = u.shape
    plane = ny * nz
    flat, result = u.reshape(3, nx, plane), out.reshape(2, nx, plane)
    edges = np.empty((3, 2, 3, plane), np.float32)  # axis, side, component, voxel
    for x in range(nx):
        for c in range(3):
            differences(flat[c], x, nz, spacing, edges, c)
            for side in range(2):
                diagonal = edges[c, side, c]
                for j in range(plane):
                    diagonal[j] += np.float32(1)
        mean, least = result[0, x], result[1, x]
        for j in range(plane):
            mean[j], least[j] = 0, 1e30
        for corner in range(8):
            a, b, d = edges[0, corner & 1], edges[1, corner >> 1 & 1], edges[2, corner >> 2]
            for j in range(plane):
                volume = (
                    a[0, j] * (b[1, j] * d[2, j] - b[2, j] * d[1, j])
                    + a[1, j] * (b[2, j] * d[0, j] - b[0, j] * d[2, j])
                    + a[2, j] * (b[0, j] * d[1, j] - b[1, j] * d[0, j])
                )
                mean[j] += np.float32(0.125) * volume
                least[j] = min(least[j], volume)


@kernel
def differences(
    volume: np.ndarray, x: int, nz: int, spacing: np.ndarray, out: np.ndarray, slot: int
) -> None:
    """Backward and forward slopes in plane `x` of an (x, y·z) volume, into out[axis, side, slot].

    At a face of the volume, the side that is missing repeats the other.
    """
    nx, plane = volume.shape
    for side in range(2):
        start = max(min(x - 1 + side, nx - 2), 0)
        _slope(volume[start], volume[min(start + 1, nx - 1)], spacing[0], out[0, side, slot])
    here = volume[x]
    for axis in range(1, 3):
        stride, period = (nz, plane) if axis == 1 else (1, nz)
        backward, forward = out[axis, 0, slot], out[axis, 1, slot]
        _slope(here, here[stride:], spacing[axis], backward[stride:])
        _slope(here, here[stride:], spacing[axis], forward[: plane - stride])
        for row in range(0, plane, period):
            for first in range(row, row + stride):
                last = first + period - stride
                backward[first] = forward[first] if period > stride else 0
                forward[last] = backward[last]


@kernel
def _slope(before: np.ndarray, after: np.ndarray, step: float, out: np.ndarray) -> None:
    scale = np.float32(1) / step
    for j in range(len(out)):
        out[j] = (after[j] - before[j]) * scale
