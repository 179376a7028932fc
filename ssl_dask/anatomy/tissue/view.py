"""A scan as the tissue model sees it: a square around the moving heart, on one intensity scale."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...cohort.scan import Scan
from ..slices import (
    most_probable,
    resample_slices,
    resampling_matrix,
    slice_moments,
    slices_first,
    tissue_maps,
)

PIXEL = 1.6
SIZE = 160
BRIGHTEST = 1.5
# All in mm.
THIN_SLICE = 6.0
SEARCH_PIXEL = 4.0
MOTION_BLUR = 16.0
CENTRE_PRIOR = 90.0
HEART_RADIUS = 60.0


def centred_axis(count: int, step: float) -> np.ndarray:
    return (np.arange(count) - (count - 1) / 2) * step


def level_axes(level: int) -> list[np.ndarray]:
    """The view's x and y in mm, at pixels that are 2**level times the finest."""
    return [centred_axis(SIZE >> level, PIXEL * 2**level)] * 2


def level_of(slices: np.ndarray) -> int:
    return (SIZE // slices.shape[-1]).bit_length() - 1


def at_level(slices: np.ndarray, level: int) -> np.ndarray:
    """Slices of the view, from whichever level they are on, at another."""
    current = level_of(slices)
    if current == level:
        return slices.astype(np.float32, copy=False)
    return resample_slices(slices, level_axes(current), level_axes(level))


@dataclass(frozen=True, eq=False)
class View:
    images: np.ndarray
    """(phase, z, SIZE, SIZE), uint8."""
    scan_axes: list[np.ndarray]
    """The scan's own x, y and z in the view's millimetres."""
    heights: np.ndarray
    """The view's z: the scan's own slices, unless those are thin."""

    @property
    def light(self) -> np.ndarray:
        """The images with blood near 1."""
        return self.images * np.float32(BRIGHTEST / 255)

    @property
    def slice_gap(self) -> float:
        return float(self.heights[1] - self.heights[0])

    def labels_of(self, masks: np.ndarray) -> np.ndarray:
        """A scan's masks as the view's labels (phase, z, SIZE, SIZE)."""
        tissues = tissue_maps(slices_first(masks))
        return most_probable(_carry(tissues, self.scan_axes, [*level_axes(0), self.heights]))

    def masks_of(self, tissues: np.ndarray) -> np.ndarray:
        """Tissue maps (tissue, phase, z, SIZE, SIZE) as masks on the scan's grid."""
        labels = most_probable(_carry(tissues, [*level_axes(0), self.heights], self.scan_axes))
        return np.moveaxis(labels, 1, -1)


def view_scan(scan: Scan) -> View:
    slices = slices_first(scan.images - scan.images.min())
    x, y, z = map(centred_axis, scan.images.shape[1:], scan.spacing)
    centre_x, centre_y = _motion_peak(slices, [x, y])
    axes = [x - centre_x, y - centre_y, z]
    merged = max(1, round(THIN_SLICE / scan.spacing[2]))
    heights = centred_axis(max(2, -(-len(z) // merged)), merged * scan.spacing[2])
    images = _normalised(_carry(slices, axes, [*level_axes(0), heights]))
    return View((images * 255 + 0.5).astype(np.uint8), axes, heights)


def _carry(stacks: np.ndarray, source: list[np.ndarray], target: list[np.ndarray]) -> np.ndarray:
    """(..., z, x, y) from one set of x, y and z to another."""
    stacks = resample_slices(stacks, source[:2], target[:2])
    if len(source[2]) == len(target[2]):
        return stacks
    return np.moveaxis(
        np.tensordot(resampling_matrix(source[2], target[2]), stacks, (1, -3)), 0, -3
    )


def _motion_peak(slices: np.ndarray, axes: list[np.ndarray]) -> np.ndarray:
    """Where ED and ES differ most, with a weak preference for the image's centre."""
    search = [centred_axis(int(np.ptp(axis) / SEARCH_PIXEL) + 2, SEARCH_PIXEL) for axis in axes]
    coarse = resample_slices(slices, axes, search)
    # Bright fat and pulsing vessels would outweigh the heart.
    coarse = np.minimum(coarse, np.percentile(coarse, 98))
    motion = np.abs(coarse[0] - coarse[1]).sum(axis=0)
    motion = ndimage.gaussian_filter(motion, MOTION_BLUR / SEARCH_PIXEL, mode="constant")
    motion *= np.exp(-np.add.outer(search[0] ** 2, search[1] ** 2) / (2 * CENTRE_PRIOR**2))
    return slice_moments(np.maximum(motion - 0.8 * motion.max(), 0), search)[1]


def _normalised(images: np.ndarray) -> np.ndarray:
    """From 0 to 1, whatever the scanner's scale."""
    x, y = level_axes(1)
    near = at_level(images, 1)[..., np.hypot(x[:, None], y) < HEART_RADIUS]
    dark, bright = np.percentile(near, [1, 95])
    contrast = max(bright - dark, 1e-30)
    # Slices differ in gain, but one with no blood in it must stay dark: meet halfway.
    gains = np.clip((np.percentile(near, 95, axis=-1) - dark) / contrast, 0.25, 4)
    scale = (contrast * np.sqrt(gains))[..., None, None].astype(np.float32)
    return np.tanh(np.maximum(images - np.float32(dark), 0) / (1.3 * scale))
