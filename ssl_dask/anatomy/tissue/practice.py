"""Generated scans, varied and roughened, for a tissue model with no masks to learn from."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ...cohort.scan import LV, MYOCARDIUM, RV, Scan
from ..generated import LABELS, generate_heart
from ..slices import slices_first
from .distortion import bent, smooth_noise


def practice_scan(seed: int) -> Scan:
    scan = generate_heart(LABELS[seed % len(LABELS)], seed).scan
    assert scan.masks is not None
    random = np.random.default_rng(seed)
    images, masks = slices_first(scan.images), slices_first(scan.masks)
    depth, *shape = images.shape[1:]

    axes = [np.arange(count) * scan.spacing[0] for count in shape]

    def noise(scale: float, planes: int) -> np.ndarray:
        return smooth_noise(axes, scale, planes, random)

    # The RV's blood may be darker or brighter than the LV's.
    right = _softly(masks == RV)
    # And its trabeculae may not show.
    images = images + random.uniform(0, 0.7) * right * (
        np.percentile(images[masks == RV], 80) - images
    )
    images = images * (1 + random.uniform(-0.25, 0.4) * right)
    # After a contrast agent, muscle is nearly as bright as blood.
    blood = np.median(images[masks == LV])
    images += random.random() ** 3 * 0.6 * _softly(masks >= MYOCARDIUM) * (blood - images)
    # Real hearts are not round, and no two slices or frames show anything in quite the same place.
    bend = random.uniform(0, 4) * noise(45, 2) + _swelling(masks, scan.spacing, random)
    tilt = np.outer(np.arange(depth) - depth / 2, random.normal(0, 0.12, 2)) * scan.spacing[2]
    breaths = tilt + random.normal(0, random.uniform(0, 3), (depth, 2))
    for place in np.ndindex(images.shape[:2]):
        shift = bend + breaths[place[1], :, None, None] + random.uniform(0.5, 2.5) * noise(25, 2)
        images[place], masks[place] = bent(images[place], masks[place], shift / scan.spacing[0])

    # Scanners sharpen, coils shade, and flow and noise mottle each frame differently.
    images += random.uniform(0, 1.5) * (images - ndimage.uniform_filter(images, (1, 1, 3, 3)))
    shading = random.uniform(0, 0.4) * noise(70, 1)
    for scale in (4, 10, 30):
        shading = shading + random.uniform(0, 0.14) * noise(scale, 2 * depth)
    images = np.abs(images) ** random.uniform(0.6, 1.2) * np.exp(shading).reshape(images.shape)
    stretch = np.diag([*np.exp(random.normal(0.02, 0.09, 2)), random.uniform(0.85, 1.1), 1])
    first, last = (random.uniform(0, [16, 25]) / scan.spacing[2]).astype(int)
    kept = slice(first, max(depth - last, first + 6))
    images, masks = (np.moveaxis(stack[:, kept], 1, -1) for stack in (images, masks))
    return replace(scan, images=images, masks=masks, affine=scan.affine @ stretch)


def _softly(region: np.ndarray) -> np.ndarray:
    return ndimage.gaussian_filter(region.astype(np.float32), (0, 0.5, 1, 1))


def _swelling(masks: np.ndarray, spacing: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A shift (2, x, y) in mm that widens the RV, mostly along the septum."""
    right, left = (np.argwhere(masks[0] == label)[:, 1:].mean(axis=0) for label in (RV, LV))
    away = (right - left) / np.linalg.norm(right - left)
    offsets = (np.indices(masks.shape[2:]).T - left).T * spacing[0]
    beyond = np.logaddexp(0, (np.tensordot(away, offsets, 1) - 25) / 8) * 8
    along = np.array([-away[1], away[0]])
    sideways = np.tensordot(along, offsets, 1) * np.tanh(beyond / 15)
    return -np.multiply.outer(along, random.uniform(0, 0.35) * sideways) - np.multiply.outer(
        away, random.uniform(-0.15, 0.2) * beyond
    )
