"""Generated scans, made harder than real ones, for a tissue model that has no masks to learn from."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ssl_dask.anatomy.generated import LABELS, generate_heart
from ssl_dask.anatomy.slices import resample_slices, slices_first
from ssl_dask.cohort.scan import RV, Scan


def practice_scan(seed: int) -> Scan:
    scan = generate_heart(LABELS[seed % len(LABELS)], seed).scan
    assert scan.masks is not None
    random = np.random.default_rng(seed)
    images, masks = slices_first(scan.images), slices_first(scan.masks)
    depth, *shape = images.shape[1:]

    def smooth_noise(scale: float, planes: int) -> np.ndarray:
        """(planes, x, y), of about unit size, `scale` mm across."""
        axes = [np.arange(count) * scan.spacing[0] for count in shape]
        knots = [np.arange(-random.uniform(0, scale), axis[-1] + scale, scale) for axis in axes]
        return resample_slices(random.normal(size=(planes, *map(len, knots))), knots, axes)

    # Slow blood in the RV is often much darker than the LV's.
    right = ndimage.gaussian_filter((masks == RV).astype(np.float32), (0, 0.5, 1, 1))
    images = images * (1 - random.uniform(0, 0.45) * right)
    # Thick slices mix with their neighbours; coils shade; flow mottles each frame differently.
    mixed = random.uniform(0, 0.15)
    images = ndimage.correlate1d(images, [mixed, 1 - 2 * mixed, mixed], 1, mode="nearest")
    shading = random.uniform(0, 0.4) * smooth_noise(70, 1)
    mottling = random.uniform(0, 0.15) * smooth_noise(12, 2 * depth).reshape(images.shape)
    images *= np.exp(shading + mottling)
    # Real hearts are not round.
    points = np.indices(shape) + random.uniform(0, 5) * smooth_noise(45, 2) / scan.spacing[0]
    images, masks = (
        np.array(
            [
                [ndimage.map_coordinates(s, points, order=order, mode="nearest") for s in p]
                for p in stack
            ]
        )
        for stack, order in ((images, 1), (masks, 0))
    )
    stretch = np.diag([*np.exp(random.normal(0.02, 0.09, 2)), random.uniform(0.85, 1.1), 1])
    kept = slice(random.integers(0, 2), max(depth - random.integers(0, 3), 6))
    images, masks = (np.moveaxis(stack[:, kept], 1, -1) for stack in (images, masks))
    return replace(scan, images=images, masks=masks, affine=scan.affine @ stretch)
