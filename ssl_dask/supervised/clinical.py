"""The clinical indices as features: logarithms and ratios, which outline errors disturb least."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from ..anatomy.indices import INDICES
from ..storage import storable

BODY = ("height", "weight")
PER_BODY_AREA = ("lv_edv_ml", "lv_esv_ml", "rv_edv_ml", "rv_esv_ml", "lv_mass_g")
RATIOS = {"rv_to_lv": ("rv_edv_ml", "lv_edv_ml"), "mass_to_volume": ("lv_mass_g", "lv_edv_ml")}
SIGNED = ("lv_ef", "rv_ef", "thickening_mean_mm")
FURTHEST = 4.0
"""In standard deviations. One wild index must not outvote the rest."""


def read_indices(fields: xr.DataArray) -> pd.DataFrame:
    """The indices, height and weight by subject. NaN where unknown."""
    names = [*INDICES, *BODY]
    columns = {
        name: pd.to_numeric(fields[name].values, errors="coerce")
        for name in names
        if name in fields.coords and fields[name].dims == ("subject",)
    }
    table = pd.DataFrame(columns, pd.Index(fields["subject"].values, name="subject"), dtype=float)
    table = table.reindex(columns=names).replace([np.inf, -np.inf], np.nan)
    table[list(BODY)] = table[list(BODY)].where(table[list(BODY)] > 0)
    return table


@storable("clinical-features")
@dataclass(frozen=True, eq=False)
class ClinicalFeatures:
    indices: tuple[str, ...]
    """Those that the training subjects had."""
    body: dict[str, float]
    """The training subjects' typical height and weight, if they had any. They fill the gaps."""
    mean: pd.Series
    scale: pd.Series

    @classmethod
    def fit(cls, table: pd.DataFrame) -> Self | None:
        """None, unless most subjects have indices."""
        known = table.notna().mean() >= 0.5
        indices = tuple(name for name in INDICES if known[name])
        if not indices:
            return None
        body = table[list(BODY)].median().dropna().to_dict()
        features = _features(table, indices, body)
        scale = features.std()
        return cls(indices, body, features.mean(), scale.where(scale > 1e-9, np.inf))

    def covers(self, table: pd.DataFrame) -> np.ndarray:
        """The subjects that have more than half of the indices."""
        return table[list(self.indices)].notna().to_numpy().mean(axis=1) > 0.5

    def transform(self, table: pd.DataFrame) -> np.ndarray:
        scores = (_features(table, self.indices, self.body) - self.mean) / self.scale
        return scores.fillna(0).clip(-FURTHEST, FURTHEST).to_numpy()


def _features(table: pd.DataFrame, indices: tuple[str, ...], body: dict) -> pd.DataFrame:
    logs = np.log(table[list(indices)].clip(lower=0.1))
    # Mosteller's body surface area is √(height × weight) times a constant.
    log_area = sum(np.log(table[name].fillna(typical)) / 2 for name, typical in body.items())
    features = {
        name: table[name] if name in SIGNED else logs[name] - log_area * (name in PER_BODY_AREA)
        for name in indices
    }
    for name, (above, below) in RATIOS.items():
        if above in logs and below in logs:
            features[name] = logs[above] - logs[below]
    if body:  # Through it, the SVM can allow for body size in the fields too.
        features["body_area"] = log_area
    return pd.DataFrame(features)
