"""An axis-aligned voxel grid, in millimetres."""

from dataclasses import dataclass

import numpy as np

Triple = tuple[int, int, int]
"""A size along x, y and z."""


@dataclass(frozen=True)
class Grid:
    shape: Triple
    spacing: tuple[float, float, float]
    origin: tuple[float, float, float] = (0.0, 0.0, 0.0)

    @property
    def axes(self) -> list[np.ndarray]:
        """The voxel centres along x, y and z."""
        return [
            start + step * np.arange(count)
            for start, step, count in zip(self.origin, self.spacing, self.shape, strict=True)
        ]

    @property
    def points(self) -> np.ndarray:
        """Every voxel centre, as (3, x, y, z)."""
        return np.array(np.meshgrid(*self.axes, indexing="ij"), dtype=np.float32)

    @property
    def affine(self) -> np.ndarray:
        """The 4×4 matrix from voxel indices to millimetres."""
        affine = np.diag([*self.spacing, 1.0])
        affine[:3, 3] = self.origin
        return affine

    def with_shape(self, shape: Triple) -> "Grid":
        """The grid with the same first and last voxel centres, sampled at another shape."""
        x, y, z = np.multiply(self.spacing, np.subtract(self.shape, 1)) / np.subtract(shape, 1)
        return Grid(shape, (float(x), float(y), float(z)), self.origin)
