"""Classes and clinical indices as a reader knows them, the indices beside the controls' range."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

NAMES = {
    "lv_edv_ml": "LV end-diastolic volume",
    "lv_esv_ml": "LV end-systolic volume",
    "lv_ef": "LV ejection fraction",
    "rv_edv_ml": "RV end-diastolic volume",
    "rv_esv_ml": "RV end-systolic volume",
    "rv_ef": "RV ejection fraction",
    "lv_mass_g": "LV mass",
    "ed_wall_mean_mm": "Wall at ED, mean",
    "ed_wall_max_mm": "Wall at ED, thickest",
    "ed_wall_spread_mm": "Wall at ED, spread",
    "es_wall_mean_mm": "Wall at ES, mean",
    "es_wall_max_mm": "Wall at ES, thickest",
    "es_wall_spread_mm": "Wall at ES, spread",
    "thickening_mean_mm": "Thickening, mean",
    "thickening_spread_mm": "Thickening, spread",
}
ACDC_CLASSES = {
    "NOR": "normal",
    "MINF": "previous myocardial infarction",
    "DCM": "dilated cardiomyopathy",
    "HCM": "hypertrophic cardiomyopathy",
    "RV": "abnormal right ventricle",
}
DERIVED = {
    "body_area": "Body surface area",
    "rv_to_lv": "RV to LV volume",
    "mass_to_volume": "LV mass to volume",
}
# By the end of an index's name: its unit, the factor that takes it there, and its decimals.
UNITS = {"ml": (" ml", 1, 0), "g": (" g", 1, 0), "mm": (" mm", 1, 1), "ef": ("%", 100, 0)}


@dataclass(frozen=True)
class Reading:
    name: str
    value: str
    controls: str = ""
    flag: str = ""
    place: float | None = None
    """Along a gauge from 0 to 100, whose middle third is the controls' range."""


def spelled_out(classes: Iterable[object]) -> dict[str, str]:
    """What the classes stand for, if they are all ACDC's. Other cohorts may mean other things."""
    names = [str(label) for label in classes]
    return {name: ACDC_CLASSES[name] for name in names if set(names) <= set(ACDC_CLASSES)}


def percentage(probability: float) -> str:
    """Rounding never makes it certain."""
    return ">99%" if probability > 0.99 else "<1%" if probability < 0.01 else f"{probability:.0%}"


def index_name(index: str) -> str:
    return (NAMES | DERIVED).get(index, index)


def readings(diagnosis: pd.Series, reference: pd.DataFrame) -> list[Reading]:
    """One for each index that was measured."""
    rows = []
    for index, name in NAMES.items():
        if pd.isna(diagnosis.get(index)):
            continue
        unit, factor, decimals = UNITS[index.rpartition("_")[2]]
        ends = reference.reindex([index]).loc[index, ["low", "high"]]
        # Rounded first, so that a flag never contradicts the figures beside it.
        value, low, high = np.round(factor * np.array([diagnosis[index], *ends], float), decimals)
        text = f"{value:z.{decimals}f}{unit}"
        if np.isnan(low):
            rows.append(Reading(name, text))
            continue
        flag = "low" if value < low else "high" if value > high else ""
        across = (value - low + 1e-9) / (high - low + 2e-9)
        controls = f"{low:z.{decimals}f} to {high:z.{decimals}f}"
        rows.append(Reading(name, text, controls, flag, np.clip(100 * (1 + across) / 3, 0, 100)))
    return rows
