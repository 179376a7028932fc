"""The voxels of a generated stack, and the few strokes that paint on them."""

from dataclasses import dataclass, replace

import numpy as np

Window = tuple[slice, slice, slice]


@dataclass(frozen=True)
class Canvas:
    """Voxel positions in mm, indexed (slice, row, column) so that slices broadcast quickly.

    The LV's axis is x = y = 0, the RV lies towards -x and the diaphragm towards +y, and z runs
    from the base at ED to the apex.
    """

    x: np.ndarray
    y: np.ndarray
    z: np.ndarray
    """(slice, 1, 1)."""
    pixel: float
    thickness: float
    rng: np.random.Generator

    def crop(self, window: Window) -> "Canvas":
        return replace(self, x=self.x[window], y=self.y[window], z=self.z[window[0]])

    def window(self, x: float, y: float, reach: float) -> Window:
        """The columns of voxels within about `reach` mm of a point."""
        middle = len(self.z) // 2
        distance = (self.x[middle] - x) ** 2 + (self.y[middle] - y) ** 2
        centre = np.unravel_index(distance.argmin(), distance.shape)
        half = round(reach / self.pixel)
        rows, columns = (slice(max(index - half, 0), index + half + 1) for index in centre)
        return slice(None), rows, columns

    def noise(self, scale: float, depth: float) -> np.ndarray:
        """Smooth noise of unit variance, `scale` mm across in the slices and `depth` mm through."""
        slices, rows, columns = self.x.shape
        through = _smoothing(slices, depth / self.thickness)
        down, across = (_smoothing(count, scale / self.pixel) for count in (rows, columns))
        knots = self.rng.standard_normal(
            (through.shape[1], down.shape[1] * across.shape[1]), dtype=np.float32
        )
        return down @ (through @ knots).reshape(slices, down.shape[1], -1) @ across.T

    def ellipse(
        self, x: float | np.ndarray, y: float | np.ndarray, radius: float, stretch: float = 1.3
    ) -> np.ndarray:
        """About the distance in mm outside a randomly turned ellipse."""
        turn, aspect = self.rng.uniform(0, np.pi), self.rng.uniform(1, stretch) ** 0.5
        cos, sin = float(np.cos(turn)), float(np.sin(turn))
        dx, dy = self.x - x, self.y - y
        along = dx * (cos / aspect) + dy * (sin / aspect)
        across = dy * (cos * aspect) - dx * (sin * aspect)
        return np.sqrt(along * along + across * across) - radius


def _smoothing(count: int, scale: float) -> np.ndarray:
    """The matrix from independent knots, `scale` samples apart, to `count` smooth samples."""
    offsets = np.arange(count)[:, None] / scale - np.arange(-1, count / scale + 1)
    weights = np.where(np.abs(offsets) < 3, np.exp(-(offsets**2)), 0)
    return (weights / np.linalg.norm(weights, axis=1, keepdims=True)).astype(np.float32)


def inside(distance: np.ndarray, edge: float | np.ndarray) -> np.ndarray:
    """The share of each voxel that lies within an outline whose edge is `edge` mm wide."""
    share = distance * (-1 / edge)
    share += 0.5
    return share.clip(0, 1, out=share)


def paint(image: np.ndarray, share: np.ndarray, signal: float | np.ndarray) -> None:
    change = signal - image
    change *= share
    image += change


@dataclass(frozen=True)
class Contrast:
    """Balanced SSFP signals, with the LV's blood at 1."""

    muscle: float
    rv_blood: float
    liver: float
    lung: float
    fat: float
    """Negative when fat is out of phase with water. Voxels that hold both then cancel, which
    draws the black outlines that organs have in these images."""

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Contrast":
        muscle = rng.uniform(0.14, 0.42)
        return cls(
            muscle=muscle,
            rv_blood=rng.uniform(0.7, 1.05),
            liver=muscle * rng.uniform(0.8, 1.6),
            lung=muscle * rng.uniform(0.05, 0.5),
            fat=rng.uniform(0.55, 1.35) * (-1 if rng.random() < 0.8 else 1),
        )
