"""A map's mean and spread in each region: what happens there, wherever in the region it does."""

import numpy as np
import xarray as xr

from ..fields.schema import SPACE
from ..jit import kernel
from ..subspace.volumes import read_only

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
    mean, square = sums = np.zeros((2, *maps.shape[:2], weights.shape[1], maps.shape[3]))
    _add_weighted(*(read_only(np.ascontiguousarray(a, np.float32)) for a in (maps, weights)), sums)
    return np.concatenate([mean, np.sqrt(np.maximum(square - mean**2, 0))], 2, dtype=np.float32)


@kernel
def _add_weighted(maps: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    """Each region's weighted mean of the values and of their squares. Most weights are zero."""
    voxels, shares = np.empty(maps.shape[2], np.uint32), np.empty(maps.shape[2])
    for direction in range(maps.shape[1]):
        for region in range(weights.shape[1]):
            count, total = 0, 1e-30
            for voxel in range(len(voxels)):
                if weights[direction, region, voxel]:
                    voxels[count], shares[count] = voxel, weights[direction, region, voxel]
                    total += shares[count]
                    count += 1
            for subject in range(maps.shape[0]):
                for channel in range(maps.shape[3]):
                    mean = square = 0.0
                    for member in range(count):
                        value = np.float64(maps[subject, direction, voxels[member], channel])
                        mean += shares[member] * value
                        square += shares[member] * value * value
                    # In float32 the weights sum only nearly to 1, which a large mean would show.
                    sums[0, subject, direction, region, channel] = mean / total
                    sums[1, subject, direction, region, channel] = square / total


def region_gradient(maps: np.ndarray, weights: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """The gradient of Σ slopes · region_statistics, for one subject's maps."""
    mean, spread = np.split(region_statistics(maps[None], weights)[0], 2, axis=1)
    by_mean, by_spread = np.split(slopes, 2, axis=1)
    by_variance = by_spread / np.where(spread > 0, spread, np.inf)
    share = weights.swapaxes(1, 2)
    return share @ (by_mean - by_variance * mean) + (share @ by_variance) * maps
