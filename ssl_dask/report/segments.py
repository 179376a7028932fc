"""The LV wall in the American Heart Association's 17 segments (Cerqueira et al., 2002)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..anatomy.indices import wall_thickness

SIXTHS = ("anterior", "anteroseptal", "inferoseptal", "inferior", "inferolateral", "anterolateral")
RINGS = {"basal": SIXTHS, "mid": SIXTHS, "apical": ("anterior", "septal", "inferior", "lateral")}
SEGMENTS = (*(f"{ring} {wall}" for ring, walls in RINGS.items() for wall in walls), "apex")


def measure_segments(labels: np.ndarray, spacing: Sequence[float] | np.ndarray) -> pd.DataFrame:
    """Wall thickness and thickening in segments 1 to 17, from labels (phase, x, y, z).

    The labels lie as in the heart frame: base first, and with the RV at -x the inferior wall is
    at +y. Each phase's LV is cut into thirds of its own, since the base descends. The apex is NaN:
    it has no cavity, so short-axis slices do not cross its wall.
    """
    ed, es = (_segment_means(phase) for phase in wall_thickness(labels, spacing))
    columns = {"name": SEGMENTS, "ed_mm": ed, "es_mm": es, "thickening": es / ed - 1}
    return pd.DataFrame(columns, pd.RangeIndex(1, 18, name="segment"))


def _segment_means(thickness: np.ndarray) -> np.ndarray:
    rings = thickness[np.isfinite(thickness[:, 0])]
    if not len(rings):
        return np.full(len(SEGMENTS), np.nan)
    # Rays run from the septum to the anterior wall, and the segments' numbers the other way.
    from_anterior = 0.25 - np.arange(rings.shape[1]) / rings.shape[1]
    thirds = rings.repeat(3, axis=0).reshape(3, len(rings), -1).mean(axis=1)
    means = []
    for ring, walls in zip(thirds, RINGS.values(), strict=True):
        away = (from_anterior * len(walls) - np.arange(len(walls))[:, None] + 1) % len(walls) - 1
        # A ray on a border counts half in either segment.
        weights = np.clip(0.5 + (0.5 - np.abs(away)) * len(ring) / len(walls), 0, 1)
        means.extend(weights @ ring / weights.sum(axis=1))
    return np.array([*means, np.nan])
