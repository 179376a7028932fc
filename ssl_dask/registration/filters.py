"""Smoothing and resampling, as one small matrix product along each axis."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.ndimage import convolve1d, gaussian_filter1d

from ..grid import Grid

BLOCK = 48  # Rows a product: the matrices are banded, so blocks keep the cost linear in the size.


class Filter:
    """Blurs on the source grid by `sigma` millimetres, then interpolates linearly at the target."""

    def __init__(self, source: Grid, target: Grid, sigma: float) -> None:
        self.shape = target.shape
        self.blocks = [
            _blocks(_axis_matrix(old, new, sigma / step))
            for old, new, step in zip(source.axes, target.axes, source.spacing, strict=True)
        ]
        # Shrink first and enlarge last, so that the other products have less to do.
        self.order = np.argsort(np.divide(target.shape, source.shape), kind="stable").tolist()

    def __call__(self, volumes: np.ndarray) -> np.ndarray:
        """Filter (channel, x, y, z) float32 volumes."""
        for axis in self.order:
            if self.blocks[axis]:
                volumes = self._along(volumes, axis)
        return volumes

    def _along(self, volumes: np.ndarray, axis: int) -> np.ndarray:
        before, length, after = (
            volumes.shape[: axis + 1],
            self.shape[axis],
            volumes.shape[axis + 2 :],
        )
        out = np.empty((*before, length, *after), np.float32)
        if after:
            source = volumes.reshape(-1, volumes.shape[axis + 1], volumes[(0,) * (axis + 2)].size)
            target = out.reshape(len(source), length, -1)
            for rows, columns, matrix, _ in self.blocks[axis]:
                np.matmul(matrix, source[:, columns], out=target[:, rows])
        else:
            source = volumes.reshape(-1, *volumes.shape[2:])
            target = out.reshape(len(source), -1, length)
            for rows, columns, _, transposed in self.blocks[axis]:
                np.matmul(source[..., columns], transposed, out=target[..., rows])
        return out


@lru_cache(maxsize=256)
def get_filter(source: Grid, target: Grid, sigma: float = 0.0) -> Filter:
    return Filter(source, target, sigma)


def grid_of(volumes: np.ndarray, spacing: Sequence[float]) -> Grid:
    x, y, z = volumes.shape[-3:]
    return Grid((x, y, z), (float(spacing[0]), float(spacing[1]), float(spacing[2])))


def as_float32(array: np.ndarray) -> np.ndarray:
    """The one array type that the kernels are compiled for."""
    return np.require(array, np.float32, ["C_CONTIGUOUS", "WRITEABLE", "ALIGNED", "ENSUREARRAY"])


def _axis_matrix(old: np.ndarray, new: np.ndarray, sigma: float) -> np.ndarray:
    identity = np.eye(len(old))
    position = np.interp(new, old, np.arange(len(old)))
    matrix = np.maximum(1 - np.abs(position[:, None] - np.arange(len(old))), 0)
    if sigma >= 0.6:
        return matrix @ gaussian_filter1d(identity, sigma, axis=0, mode="nearest", truncate=3)
    # A sampled Gaussian this narrow loses its variance, which three taps keep exactly.
    taps = [sigma**2 / 2, 1 - sigma**2, sigma**2 / 2]
    return matrix @ convolve1d(identity, taps, axis=0, mode="nearest")


def _blocks(matrix: np.ndarray) -> list[tuple[slice, slice, np.ndarray, np.ndarray]]:
    """Split a banded matrix into (rows, columns, block, its transpose); none for the identity."""
    if matrix.shape[0] == matrix.shape[1] and np.allclose(matrix, np.eye(len(matrix))):
        return []
    blocks = []
    for start in range(0, len(matrix), BLOCK):
        rows = slice(start, start + BLOCK)
        used = np.flatnonzero(matrix[rows].any(axis=0))
        columns = slice(used[0], used[-1] + 1)
        block = matrix[rows, columns]
        blocks.append((rows, columns, as_float32(block), as_float32(block.T)))
    return blocks
