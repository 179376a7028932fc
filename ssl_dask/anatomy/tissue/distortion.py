"""A scan as another heart might have looked: larger or smaller, bent, and otherwise lit.

Altering single voxels' windows is not enough. A later stage must also meet the mistakes that the
earlier ones make on a shape that is new to them.
"""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ...cohort.scan import RV, Scan
from ..slices import pixel_axes, resample_slices, slices_first

# The most by which the logarithms of size, aspect and contrast change.
ZOOM, ASPECT, GAMMA = 0.3, 0.08, 0.3
BEND_MM, BEND_SCALE_MM = 7.0, 45.0
RV_GAIN = (-0.35, 0.2)


def distorted(scan: Scan, seed: int) -> Scan:
    assert scan.masks is not None
    random = np.random.default_rng(seed)
    images, masks = slices_first(scan.images - scan.images.min()), slices_first(scan.masks)
    shift = BEND_MM * smooth_noise(pixel_axes(images, scan.spacing), BEND_SCALE_MM, 2, random)
    for place in np.ndindex(images.shape[:2]):
        images[place], masks[place] = bent(images[place], masks[place], shift / scan.spacing[0])
    images **= np.exp(random.uniform(-GAMMA, GAMMA))
    right = ndimage.gaussian_filter((masks == RV).astype(np.float32), 2, axes=(2, 3))
    images *= 1 + random.uniform(*RV_GAIN) * right
    zoom = np.exp(random.uniform(-ZOOM, ZOOM) + random.uniform(-ASPECT, ASPECT, 2))
    images, masks = (np.moveaxis(stack, 1, -1) for stack in (images, masks))
    return replace(scan, images=images, masks=masks, affine=scan.affine @ np.diag([*zoom, 1, 1]))


def bent(image: np.ndarray, mask: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A slice and its mask, each pixel taken from `shift` (2, x, y) pixels away."""
    points = np.indices(image.shape) + shift
    return (
        ndimage.map_coordinates(image, points, order=1, mode="nearest"),
        ndimage.map_coordinates(mask, points, order=0),
    )


def smooth_noise(
    axes: list[np.ndarray], scale: float, planes: int, random: np.random.Generator
) -> np.ndarray:
    """(planes, x, y), of about unit size, `scale` mm across."""
    knots = [np.arange(-random.uniform(0, scale), axis[-1] + scale, scale) for axis in axes]
    return resample_slices(random.normal(size=(planes, *map(len, knots))), knots, axes)
