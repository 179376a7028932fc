"""The size and function of a generated heart, drawn from the clinical range of its class."""

from dataclasses import dataclass

import numpy as np

from ...errors import InputError

LABELS = ("NOR", "MINF", "DCM", "HCM", "RV")

# One (low, high) for each of LABELS. Volumes are in ml per m² of body surface. An infarcted
# heart's `lv_ef` is that of its healthy wall: the lesion lowers the whole ventricle's further.
RANGES: dict[str, list[tuple[float, float]]] = {
    "lv_edv": [(60, 92), (80, 125), (115, 185), (50, 85), (50, 85)],
    "lv_ef": [(0.55, 0.70), (0.38, 0.54), (0.10, 0.32), (0.60, 0.80), (0.48, 0.65)],
    "rv_edv": [(62, 98), (50, 85), (60, 125), (48, 80), (112, 165)],
    "rv_ef": [(0.48, 0.65), (0.42, 0.65), (0.15, 0.50), (0.50, 0.70), (0.20, 0.45)],
    "wall": [(5.5, 9), (7, 10.5), (5.5, 9), (9.5, 14), (5, 8.5)],
    "bulge": [(0, 2), (0, 2), (0, 1.5), (4, 11), (0, 1.5)],
    "elongation": [(1.5, 1.85), (1.35, 1.65), (1.2, 1.5), (1.5, 1.9), (1.45, 1.85)],
    "flattening": [(0, 0.06), (0, 0.04), (0, 0.04), (0, 0.08), (0.03, 0.2)],
    "rv_reach": [(0.85, 1.05), (0.8, 1.0), (0.8, 1.0), (0.8, 1.05), (0.95, 1.15)],
}


@dataclass(frozen=True)
class Physiology:
    height: float
    weight: float
    lv_edv: float
    """In mm³, as `rv_edv` is."""
    lv_ef: float
    rv_edv: float
    rv_ef: float
    wall: float
    """The LV wall's thickness at ED, in mm."""
    bulge: float
    """How much thicker than that the septum is, in mm."""
    elongation: float
    """The LV's length over its diameter."""
    flattening: float
    """How far the RV presses the septum in, as a share of the LV's radius."""
    rv_reach: float
    """The RV's length over the LV's."""
    lesion_angle: float | None
    """Where an infarct lies, in radians from the lateral wall towards the inferior wall."""


def draw_physiology(label: str, rng: np.random.Generator, lesion_angle: float | None) -> Physiology:
    if label not in LABELS:
        raise InputError(f"Cannot generate a {label!r} heart. Choose from {', '.join(LABELS)}.")
    if lesion_angle is not None and label != "MINF":
        raise InputError(f"Only MINF hearts have a lesion. Leave lesion_angle out for {label}.")
    height = round(float(np.clip(rng.normal(171, 9), 148, 198)))
    weight = round(rng.uniform(20, 31) * (height / 100) ** 2)
    drawn = {name: rng.uniform(*ranges[LABELS.index(label)]) for name, ranges in RANGES.items()}
    body_surface = (height * weight / 3600) ** 0.5
    for volume in ("lv_edv", "rv_edv"):
        drawn[volume] *= 1000 * body_surface
    # Drawn even when it is given, so that moving the lesion changes nothing else.
    anywhere = rng.uniform(0, 360)
    angle = float(np.radians(anywhere if lesion_angle is None else lesion_angle))
    return Physiology(height, weight, lesion_angle=angle if label == "MINF" else None, **drawn)
