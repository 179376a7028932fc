"""The Saab layers in plain float64 NumPy, with every window spelled out."""

import numpy as np
from scipy.linalg import null_space
from scipy.ndimage import gaussian_filter


def smooth_fields(shape, seed=0):
    """Unevenly smoothed noise, so that eigenvalues stand apart, with a mean for each subject."""
    rng = np.random.default_rng(seed)
    noise = gaussian_filter(rng.normal(size=shape), (0, 0, 1.5, 1, 0.7, 0.4))
    return (5 * noise + rng.normal(size=(*shape[:2], 1, 1, 1, 1))).astype(np.float32)


def merge_phases(fields, interlace=True):
    phases = [fields[..., phase].astype(float) for phase in range(fields.shape[-1])]
    merged = np.concatenate(phases, axis=-1)
    if interlace:
        for index, phase in enumerate(phases):
            merged[..., index :: len(phases)] = phase
    return merged[..., None]


def unions(maps, window):
    x, y, z = np.subtract(maps.shape[2:5], window) + 1
    shifted = [maps[:, :, i : i + x, j : j + y, k : k + z] for i, j, k in np.ndindex(*window)]
    return np.concatenate(shifted, axis=-1).astype(float)


def mean_and_scatter(maps, window):
    rows = np.moveaxis(unions(maps, window), 1, 0)
    rows = rows.reshape(len(rows), -1, rows.shape[-1])
    centred = rows - rows.mean(axis=1, keepdims=True)
    return rows.mean(axis=1), centred.swapaxes(1, 2) @ centred


def anchors(scatter, filters):
    dc = np.full((1, len(scatter)), len(scatter) ** -0.5)
    basis = null_space(dc)
    ac = (basis @ np.linalg.eigh(basis.T @ scatter @ basis)[1]).T[::-1][: filters - 1]
    generic = np.random.RandomState(0).standard_normal(len(scatter))
    return np.vstack([dc, ac * np.sign(ac @ generic)[:, None]])


def pooled(maps, anchors, window, pool):
    responses = np.einsum("sdxyzu,dfu->sdxyzf", unions(maps, window), anchors, optimize=True)
    for axis, step in enumerate(pool, 2):
        responses = np.maximum.reduceat(responses, range(0, responses.shape[axis], step), axis)
    return responses


def saab(fields, filters, windows, pool=(2, 2, 2), interlace=True):
    """Each layer's anchors and pooled map."""
    maps, layers = merge_phases(fields, interlace), []
    for count, window in zip(filters, windows, strict=True):
        window = np.minimum(window, maps.shape[2:5])
        found = np.stack([anchors(part, count) for part in mean_and_scatter(maps, window)[1]])
        maps = pooled(maps, found, window, pool)
        layers.append((found, maps))
    return layers
