"""The rigid pose that takes a scan into the heart frame, and keeps the heart's size."""

from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk

from ssl_dask.anatomy.landmarks import Landmarks, from_tissues
from ssl_dask.anatomy.slices import resampling_matrix, slices_first, tissue_maps
from ssl_dask.cohort.scan import Scan
from ssl_dask.grid import Grid

HEART_GRID = Grid((96, 96, 16), (1.7, 1.7, 7.5), (-102.0, -80.75, -45.0))
"""The heart frame: the LV's centre at the origin, the RV towards -x, the inferior wall towards +y,
and the apex towards +z. The extent holds a dilated RV and a 110 mm stack."""


@dataclass(frozen=True, eq=False)
class Pose:
    marks: Landmarks
    spacing: np.ndarray
    mirrored: bool = False

    @property
    def in_plane(self) -> np.ndarray:
        """2×2, from the heart frame's x and y to the scan's."""
        x, y = -self.marks.towards_rv
        side = -1 if self.mirrored else 1
        return np.array([[x, -y * side], [y, x * side]])

    def to_scan(self, points: np.ndarray) -> np.ndarray:
        """Points (3, ...) of the heart frame, in mm, as the scan's voxel indices."""
        z = self.marks.middle + self.marks.towards_apex * points[2] / self.spacing[2]
        slices = np.arange(len(self.marks.centres))
        turned = np.tensordot(self.in_plane, points[:2], 1)
        x, y = (
            (turned[axis] + np.interp(z, slices, self.marks.centres[:, axis])) / self.spacing[axis]
            for axis in range(2)
        )
        return np.array([x, y, z])

    def images(self, images: np.ndarray, grid: Grid) -> np.ndarray:
        """Images (..., x, y, z) on a grid of the heart frame. The end slices extend outwards."""
        heights = self._heights(grid)
        source = np.arange(images.shape[-1], dtype=float)
        # Clipping would spoil the even spacing that sets the width of the average.
        weights = resampling_matrix(source, heights)
        weights[heights <= 0], weights[heights >= source[-1]] = np.eye(len(source))[[0, -1]]
        return self._across(self._in_plane(images, grid), weights)

    def tissues(self, masks: np.ndarray, grid: Grid) -> np.ndarray:
        """Masks (phase, x, y, z) as soft maps (phase, tissue, x, y, z), which keep their volume."""
        source = np.arange(-1.0, masks.shape[-1] + 1)
        weights = resampling_matrix(source, self._heights(grid))[:, 1:-1]
        return self._across(self._in_plane(tissue_maps(masks).swapaxes(0, 1), grid), weights)

    def _heights(self, grid: Grid) -> np.ndarray:
        """The grid's planes as slice numbers, rising."""
        heights = self.marks.middle + self.marks.towards_apex * grid.axes[2] / self.spacing[2]
        return heights[:: self.marks.towards_apex]

    def _across(self, slices: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return slices @ np.ascontiguousarray(weights[:: self.marks.towards_apex].T)

    def _in_plane(self, volumes: np.ndarray, grid: Grid) -> np.ndarray:
        """Each slice on the grid's x and y, about its own centre, which undoes slice shifts."""
        channels = volumes.reshape(-1, *volumes.shape[-3:])
        turned = []
        for pixels, centre in zip(channels.T, self.marks.centres, strict=True):
            image = sitk.GetImageFromArray(pixels.astype(np.float32, order="C"), isVector=True)
            image.SetSpacing(self.spacing[:2].tolist())
            transform = sitk.AffineTransform(self.in_plane.ravel().tolist(), centre.tolist())
            image = sitk.Resample(
                image, grid.shape[:2], transform, sitk.sitkLinear, grid.origin[:2], grid.spacing[:2]
            )
            turned.append(sitk.GetArrayFromImage(image))
        return np.ascontiguousarray(np.array(turned).T).reshape(
            *volumes.shape[:-3], *grid.shape[:2], -1
        )


def find_pose(scan: Scan) -> Pose:
    """The pose of a scan with masks, drawn or predicted."""
    assert scan.masks is not None
    axes = [
        np.arange(count) * step
        for count, step in zip(scan.masks.shape[1:3], scan.spacing, strict=False)
    ]
    tissues = tissue_maps(slices_first(scan.masks)).sum(axis=1, dtype=np.uint8)
    pose = Pose(from_tissues(tissues, axes), scan.spacing)
    return replace(pose, mirrored=_inferior_side(scan, pose) < 0)


def _inferior_side(scan: Scan, pose: Pose) -> float:
    """Positive if +y is inferior. Two signs of it count about equally."""
    assert scan.masks is not None
    grid = HEART_GRID.with_shape((32, 32, 8))
    x, y, z = grid.points
    # Liver and stomach lie on the inferior side, and dark lung on the other.
    beside = (x > -25) & (np.abs(y) > 45)
    light = pose.images(scan.images, grid).mean(axis=0)[beside]
    light -= light.min()
    lit = np.minimum(light / (np.median(light) + 1e-30), 1)
    # The RV winds round the LV, from the anterior outflow tract to the inferior apex.
    rv = pose.tissues(scan.masks, grid)[:, 0].sum(axis=0) + 1e-9
    twist = np.cov(np.arctan2(y, -x).ravel(), z.ravel(), aweights=rv.ravel(), bias=True)[0, 1]
    return float(np.mean(lit * np.sign(y[beside])) + twist / 30)
