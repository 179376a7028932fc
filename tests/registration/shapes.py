"""Textures, smooth fields and ring-shaped hearts with known answers."""

import numpy as np
from scipy import ndimage

from ssl_dask.grid import Grid

GRID = Grid((56, 48, 12), (1.7, 1.7, 5.0), (-46.75, -39.95, -27.5))


def texture(seed, shape=GRID.shape, sigma=(2.5, 2.5, 1)):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), sigma)
    return (noise / noise.std()).astype(np.float32)


def smooth_field(seed, size=2.0):
    return size * np.array([texture([seed, c], sigma=(12, 12, 5)) for c in range(3)])


def ring(inner, outer):
    """An image, and soft maps of the wall and the cavity."""
    radius = np.hypot(*GRID.points[:2])
    cavity, heart = (np.clip((edge - radius) / 1.7 + 0.5, 0, 1) for edge in (inner, outer))
    return 0.1 + 0.2 * heart + 0.7 * cavity, np.array([heart - cavity, cavity])


def reference_warp(volumes, u, spacing):
    indices = np.indices(u.shape[1:]) + u / np.reshape(spacing, (3, 1, 1, 1))
    return np.array([ndimage.map_coordinates(v, indices, order=1, mode="nearest") for v in volumes])


def reference_jacobian(u, spacing):
    slopes = np.array([np.gradient(component.astype(float), *spacing) for component in u])
    return np.linalg.det(np.moveaxis(slopes, (0, 1), (-2, -1)) + np.eye(3))
