"""A map's mean and spread in each region: what happens there, wherever in the region it does."""

import numpy as np
import xarray as xr

from ..fields.schema import SPACE

STATISTICS = ("mean", "spread")


def region_weights(masks: np.ndarray, pooled: xr.DataArray) -> np.ndarray:
    """(..., x, y, z) masks as (..., voxel) weights on a pooled map. Each sums to 1, or is empty.

    The map's coordinates count the masks' voxels.
    """
    weights = masks.astype(np.float32)
    for dim in SPACE:
        centres = pooled[dim].values.astype(float)
        reach = max(np.diff(centres).max(initial=0), 1) if len(centres) > 1 else np.inf
        distances = np.abs(np.arange(weights.shape[-3])[:, None] - centres)
        # Every voxel counts somewhere, also those beyond the first and last centres.
        distances -= np.maximum(distances.min(axis=1, keepdims=True) - reach / 2, 0)
        shares = np.maximum(1 - distances / reach, 0).astype(np.float32)
        weights = np.tensordot(weights, shares, (-3, 0))
    weights = weights.reshape(*weights.shape[:-3], -1)
    return weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1e-30)


def region_statistics(maps: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """From (subject, direction, voxel, channel) and (direction, region, voxel) weights to
    (subject, direction, statistic × region, channel)."""
    centre = maps.mean(axis=2, keepdims=True)
    centred = maps - centre
    mean = weights @ centred
    variance = np.maximum(weights @ np.square(centred, out=centred) - mean**2, 0)
    return np.concatenate(
        [mean + centre * weights.any(axis=2, keepdims=True), np.sqrt(variance)], 2
    )


def region_gradient(maps: np.ndarray, weights: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """The gradient of Σ slopes · region_statistics, for one subject's maps."""
    mean, spread = np.split(region_statistics(maps[None], weights)[0], 2, axis=1)
    by_mean, by_spread = np.split(slopes, 2, axis=1)
    by_variance = by_spread / np.where(spread > 0, spread, np.inf)
    share = weights.swapaxes(1, 2)
    return share @ (by_mean - by_variance * mean) + (share @ by_variance) * maps
