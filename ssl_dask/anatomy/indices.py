"""Clinical indices of an outlined heart: volumes, ejection fractions, mass and wall thickness."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ..cohort.scan import MYOCARDIUM
from .landmarks import from_tissues
from .slices import pixel_axes, slices_first, tissue_maps

INDICES = (
    "lv_edv_ml",
    "lv_esv_ml",
    "lv_ef",
    "rv_edv_ml",
    "rv_esv_ml",
    "rv_ef",
    "lv_mass_g",
    "ed_wall_mean_mm",
    "ed_wall_max_mm",
    "ed_wall_spread_mm",
    "es_wall_mean_mm",
    "es_wall_max_mm",
    "es_wall_spread_mm",
    "thickening_mean_mm",
    "thickening_spread_mm",
)
MYOCARDIUM_G_PER_ML = 1.05
RAYS = 36
RAY_STEP = 0.5
RAY_LENGTH = 70.0
SMALLEST_CAVITY_MM2 = 20.0


def measure_indices(
    labels: np.ndarray, spacing: Sequence[float] | np.ndarray, thickness: np.ndarray | None = None
) -> dict[str, float]:
    """INDICES of labels (phase, x, y, z). NaN where the outline does not define one.

    `thickness` is their `wall_thickness`, if that has been measured already.
    """
    rv, wall, lv = tissue_volumes(labels, spacing)
    thickness = wall_thickness(labels, spacing) if thickness is None else thickness
    ed, es = (_wall_summary(phase) for phase in thickness)
    thickening_mean, _, thickening_spread = _wall_summary(thickness[1] - thickness[0])
    values = (
        *lv,
        _ejection_fraction(*lv),
        *rv,
        _ejection_fraction(*rv),
        wall[0] * MYOCARDIUM_G_PER_ML,
        *ed,
        *es,
        thickening_mean,
        thickening_spread,
    )
    return dict(zip(INDICES, map(float, values), strict=True))


def tissue_volumes(labels: np.ndarray, spacing: Sequence[float] | np.ndarray) -> np.ndarray:
    """(tissue, phase), in ml."""
    counts = [[np.count_nonzero(phase) for phase in tissue] for tissue in tissue_maps(labels)]
    return np.array(counts) * np.prod(spacing) / 1000


def wall_thickness(labels: np.ndarray, spacing: Sequence[float] | np.ndarray) -> np.ndarray:
    """(phase, z, ray) in mm, along rays from the LV's centre that start at the septum.

    NaN in slices where no wall closes round a cavity: through the apex or the valve plane, a ray
    does not cross the wall squarely.
    """
    pixel = np.asarray(spacing)[:2]
    tissues = tissue_maps(slices_first(labels))
    x, y = from_tissues(tissues.sum(axis=1, dtype=np.uint8), pixel_axes(tissues, pixel)).towards_rv
    angles = np.arctan2(y, x) + np.arange(RAYS) * 2 * np.pi / RAYS
    rays = np.multiply.outer([np.cos(angles), np.sin(angles)], np.arange(0, RAY_LENGTH, RAY_STEP))
    thickness = np.full((*tissues.shape[1:3], RAYS), np.nan)
    for place in np.ndindex(tissues.shape[1:3]):
        wall, cavity = tissues[MYOCARDIUM - 1][place], np.argwhere(tissues[-1][place])
        if len(cavity) * pixel.prod() < SMALLEST_CAVITY_MM2:
            continue
        points = rays / pixel[:, None, None] + cavity.mean(axis=0)[:, None, None]
        crossed = ndimage.map_coordinates(wall.view(np.uint8), points, np.float32, order=1)
        lengths = crossed.sum(axis=-1) * RAY_STEP
        if np.mean(lengths > 1) > 0.9:
            thickness[place] = lengths
    return thickness


def _ejection_fraction(diastolic: float, systolic: float) -> float:
    return 1 - systolic / diastolic if diastolic else np.nan


def _wall_summary(thickness: np.ndarray) -> tuple[float, float, float]:
    """The mean, the largest (as a percentile, which one bad ray cannot set), and the spread round
    the wall."""
    rings = thickness[np.isfinite(thickness[:, 0])]
    if not len(rings):
        return np.nan, np.nan, np.nan
    return rings.mean(), float(np.percentile(rings, 95)), rings.std(axis=1).mean()
