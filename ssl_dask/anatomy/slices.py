"""In-plane resampling and measurement of stacks whose last two axes are x and y."""

from collections.abc import Sequence

import numpy as np

from ..cohort.scan import LV, MYOCARDIUM, RV


def resampling_matrix(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Weights (target, source) between two evenly spaced axes, in mm.

    Linear interpolation, widened into an average when the target is coarser. Targets that lie
    outside the source get zero.
    """
    width = max(source[1] - source[0], target[1] - target[0])
    weights = np.maximum(0, 1 - np.abs(target[:, None] - source) / width)
    return (weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-6)).astype(np.float32)


def resample_slices(
    slices: np.ndarray, source: list[np.ndarray], target: list[np.ndarray]
) -> np.ndarray:
    """Carry (..., x, y) from one pair of axes to another."""
    along_x, along_y = map(resampling_matrix, source, target)
    return along_x @ slices.astype(np.float32, copy=False) @ along_y.T


def slices_first(volumes: np.ndarray) -> np.ndarray:
    """(..., x, y, z) as contiguous (..., z, x, y)."""
    return np.ascontiguousarray(np.moveaxis(volumes, -1, -3))


def pixel_axes(slices: np.ndarray, spacing: Sequence[float] | np.ndarray) -> list[np.ndarray]:
    """The x and y of (..., x, y), in mm from the first pixel."""
    return [np.arange(slices.shape[axis - 2]) * spacing[axis] for axis in range(2)]


def slice_moments(weights: np.ndarray, axes: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The area in mm², and the centroid (..., 2) in mm, of each slice of (..., x, y)."""
    x, y = axes
    along_x, along_y = weights.sum(axis=-1, dtype=float), weights.sum(axis=-2, dtype=float)
    total = along_x.sum(axis=-1)
    centroids = np.stack([along_x @ x, along_y @ y], axis=-1) / np.maximum(total, 1e-9)[..., None]
    return total * (x[1] - x[0]) * (y[1] - y[0]), centroids


def tissue_maps(labels: np.ndarray) -> np.ndarray:
    """Labels as boolean maps (tissue, ...)."""
    return np.array([labels == label for label in (RV, MYOCARDIUM, LV)])


def most_probable(tissues: np.ndarray) -> np.ndarray:
    """Labels from soft maps (tissue, ...), where the background is what they leave."""
    best = 1 - tissues.sum(axis=0)
    labels = np.zeros(best.shape, np.uint8)
    for label, tissue in zip((RV, MYOCARDIUM, LV), tissues, strict=True):
        labels[tissue > best] = label
        np.maximum(best, tissue, out=best)
    return labels
