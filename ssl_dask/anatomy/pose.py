"""The rigid pose that takes a scan into the heart frame, and keeps the heart's size."""

from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk

from ..cohort.scan import Scan
from ..grid import Grid
from .landmarks import Landmarks, from_tissues
from .slices import pixel_axes, resampling_matrix, slices_first, tissue_maps

HEART_GRID = Grid((96, 96, 16), (1.7, 1.7, 7.5), (-102.0, -80.75, -45.0))
"""The heart frame: the LV's centre at the origin, the RV towards -x, the inferior wall towards +y,
and the apex towards +z. The extent holds a dilated RV and a 110 mm stack, and is symmetric in y."""
BRIGHTEST = 1.5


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


def pose_scan(scan: Scan) -> tuple[Pose, np.ndarray, np.ndarray]:
    """The pose of a scan with masks, drawn or predicted, and the scan resampled on HEART_GRID."""
    assert scan.masks is not None
    tissues = tissue_maps(slices_first(scan.masks)).sum(axis=1, dtype=np.uint8)
    pose = Pose(from_tissues(tissues, pixel_axes(tissues, scan.spacing)), scan.spacing)
    images, tissues = resample_scan(scan, pose, HEART_GRID)
    if _inferior_side(images, tissues) < 0:
        return replace(pose, mirrored=True), images[..., ::-1, :], tissues[..., ::-1, :]
    return pose, images, tissues


def resample_scan(scan: Scan, pose: Pose, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The images (phase, x, y, z), with blood near 1, and the masks as soft maps
    (phase, tissue, x, y, z) that keep their volumes, on a grid of the heart frame."""
    assert scan.masks is not None
    images = _in_plane(slices_first(scan.images - scan.images.min()), pose, grid)
    tissues = _in_plane(tissue_maps(slices_first(scan.masks)).swapaxes(0, 1), pose, grid)
    # Beyond the stack there is no tissue, and the images go on as its end slices.
    way, count = pose.marks.towards_apex, len(pose.marks.centres)
    heights = pose.marks.middle + way * grid.axes[2][::way] / scan.spacing[2]
    weights = resampling_matrix(np.arange(-1.0, count + 1), heights)[::way, 1:-1].copy()
    tissues = tissues @ weights.T
    nearest = np.rint(heights[::way]).clip(0, count - 1).astype(int)
    weights[np.arange(len(weights)), nearest] += 1 - weights.sum(axis=1)
    images = images @ weights.T
    blood = np.average(images[0], weights=tissues[0, -1] + 1e-9)
    return np.minimum(images / np.float32(blood or 1), BRIGHTEST), tissues


def _in_plane(stacks: np.ndarray, pose: Pose, grid: Grid) -> np.ndarray:
    """(..., z, x, y) as (..., x, y, z) on the grid's x and y, each slice about its own centre."""
    shape, origin, spacing = grid.shape[:2], grid.origin[:2], grid.spacing[:2]
    turned = np.zeros((*stacks.shape[:-3], *shape, stacks.shape[-3]), np.float32)
    for *channel, z in np.argwhere(stacks.any(axis=(-2, -1))).tolist():
        # ITK's first axis is NumPy's last.
        image = sitk.GetImageFromArray(stacks[*channel, z].astype(np.result_type(stacks, np.uint8)))
        image.SetSpacing(pose.spacing[1::-1].tolist())
        transform = sitk.AffineTransform(
            pose.in_plane[::-1].ravel().tolist(), pose.marks.centres[z, ::-1].tolist()
        )
        image = sitk.Resample(
            image,
            shape,
            transform,
            sitk.sitkLinear,
            origin,
            spacing,
            (1, 0, 0, 1),
            0,
            sitk.sitkFloat32,
        )
        turned[tuple(channel)][..., z] = sitk.GetArrayViewFromImage(image).T
    return turned


def _inferior_side(images: np.ndarray, tissues: np.ndarray) -> float:
    """Positive if +y is inferior. Two signs of it count about equally."""
    x, y, z = HEART_GRID.axes
    # Liver and stomach lie on the inferior side, and dark lung on the other.
    light = images.mean(axis=0)[x > -25][:, np.abs(y) > 45]
    light -= light.min()
    lit = np.minimum(light / (np.median(light) + 1e-30), 1).mean(axis=(0, 2))
    # The RV winds round the LV, from the anterior outflow tract to the inferior apex.
    rv = tissues[:, 0].sum(axis=0) + 1e-9
    rv /= rv.sum()
    twist = np.sum(rv * np.arctan2(y, -x[:, None])[..., None] * (z - np.sum(rv * z)))
    return float(np.mean(lit * np.sign(y[np.abs(y) > 45])) + twist / 30)
