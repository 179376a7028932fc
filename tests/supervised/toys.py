"""Small fields whose answers are known."""

import numpy as np
import xarray as xr
from scipy import ndimage

from ssl_dask.fields.schema import DIMS, TISSUE_DIMS

AXES = {"x": np.arange(-44.0, 32, 3), "y": np.arange(-30.0, 32, 3), "z": np.arange(6) * 10.0}
X, Y, Z = np.meshgrid(*AXES.values(), indexing="ij")
RADIUS = np.hypot(X, Y)
RINGS = ((16, 24), (10, 21))  # The atlas's endocardium and epicardium, at ED and ES.
SHAPES = {"NOR": (1.0, 1.0), "DCM": (1.3, 1.0), "HCM": (1.0, 1.5)}


def noise(labels, seed, shape=(10, 9, 6)):
    return np.random.default_rng(seed).normal(size=(len(labels), 3, *shape, 2)).astype("f4")


def shifted(labels, seed, size=0.6, shape=(10, 9, 6)):
    """Noise, with an offset along x that grows with the class."""
    fields = noise(labels, seed, shape)
    fields[:, 0] += size * np.unique(labels, return_inverse=True)[1].reshape(-1, 1, 1, 1, 1)
    return fields


def outline():
    tissue = np.zeros((*X.shape, 2), np.uint8)
    for phase, (inner, outer) in enumerate(RINGS):
        for label, inside in enumerate(
            (np.hypot(X + 22, Y) < outer - 6, outer > RADIUS, inner > RADIUS), 1
        ):
            tissue[..., phase][inside & (Z > 0) & (Z < 50)] = label
    return tissue


def hearts(labels, seed):
    """Rings with a wide cavity (DCM) or a thick wall (HCM), on an atlas, with indices."""
    rng = np.random.default_rng(seed)
    cavity, wall = (
        np.array([SHAPES[label] for label in labels]) * rng.normal(1, 0.04, (len(labels), 2))
    ).T
    values = ndimage.gaussian_filter(noise(labels, seed, X.shape), (0, 0, 2, 2, 1, 0)) * 4
    for subject, phase in np.ndindex(len(labels), 2):
        inner, outer = RINGS[phase]
        moved = inner * cavity[subject] + (outer - inner) * wall[subject] * np.array([0, 1])
        radius = np.interp(RADIUS, [0, inner, outer, 90], [0, *moved, 90])
        values[subject, :2, ..., phase] += np.array([X, Y]) * (radius / np.maximum(RADIUS, 1) - 1)
    columns = {
        "label": np.array(labels, dtype=object),
        "lv_edv_ml": 140 * cavity**2,
        "lv_ef": rng.normal(0.6, 0.05, len(labels)),
        "lv_mass_g": 110 * wall * cavity,
        "height": rng.normal(170, 5, len(labels)),
        "weight": rng.normal(75, 5, len(labels)),
    }
    coords = {
        "subject": [f"s{seed}-{number}" for number in range(len(labels))],
        "direction": ["x", "y", "z"],
        "phase": ["ED", "ES"],
        "tissue": (TISSUE_DIMS, outline()),
        **AXES,
        **{name: ("subject", column) for name, column in columns.items()},
    }
    return xr.DataArray(values, coords, DIMS, attrs={"atlas": "rings"})
