"""A scan as the tissue model sees it: a square around the moving heart, on one intensity scale."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ssl_dask.anatomy.slices import (
    most_probable,
    resample_slices,
    slice_moments,
    slices_first,
    tissue_maps,
)
from ssl_dask.cohort.scan import Scan

PIXEL = 1.6
SIZE = 160
SEARCH_PIXEL = 4.0
MOTION_BLUR = 16.0
CENTRE_PRIOR = 90.0
HEART_RADIUS = 60.0


def centred_axis(count: int, step: float) -> np.ndarray:
    return (np.arange(count) - (count - 1) / 2) * step


def level_axes(level: int) -> list[np.ndarray]:
    """The view's x and y in mm, at pixels that are 2**level times the finest."""
    return [centred_axis(SIZE >> level, PIXEL * 2**level)] * 2


def at_level(slices: np.ndarray, level: int) -> np.ndarray:
    """Slices of the view, from whichever level they are on, at another."""
    current = (SIZE // slices.shape[-1]).bit_length() - 1
    if current == level:
        return slices.astype(np.float32, copy=False)
    return resample_slices(slices, level_axes(current), level_axes(level))


@dataclass(frozen=True, eq=False)
class View:
    images: np.ndarray
    """(phase, z, SIZE, SIZE), float16, with blood near 1."""
    scan_axes: list[np.ndarray]
    """The scan's own x and y in the view's millimetres."""
    slice_gap: float

    def labels_of(self, masks: np.ndarray) -> np.ndarray:
        """A scan's masks as the view's labels (phase, z, SIZE, SIZE)."""
        tissues = tissue_maps(slices_first(masks))
        return most_probable(resample_slices(tissues, self.scan_axes, level_axes(0)))

    def masks_of(self, tissues: np.ndarray) -> np.ndarray:
        """Tissue maps (tissue, phase, z, SIZE, SIZE) as masks on the scan's grid."""
        labels = most_probable(resample_slices(tissues, level_axes(0), self.scan_axes))
        return np.moveaxis(labels, 1, -1)


def view_scan(scan: Scan) -> View:
    slices = slices_first(scan.images)
    slices = slices - slices.min()
    axes = list(map(centred_axis, slices.shape[2:], scan.spacing))
    axes = list(map(np.subtract, axes, _motion_peak(slices, axes)))
    images = resample_slices(slices, axes, level_axes(0))
    return View(_normalised(images).astype(np.float16), axes, float(scan.spacing[2]))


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
    x, y = level_axes(1)
    near = at_level(images, 1)[..., np.hypot(x[:, None], y) < HEART_RADIUS]
    dark, bright = np.percentile(near, [1, 95])
    contrast = max(bright - dark, 1e-30)
    # Slices differ in gain, but one with no blood in it must stay dark: meet halfway.
    gains = np.clip((np.percentile(near, 95, axis=-1) - dark) / contrast, 0.25, 4)
    scale = (contrast * np.sqrt(gains))[..., None, None].astype(np.float32)
    return 1.5 * np.tanh((images - np.float32(dark)) / (1.3 * scale))
