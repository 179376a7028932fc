"""Putting the indices of predicted outlines on the scale of drawn ones.

A predicted wall is smoother than a drawn one, so it seems more even than it is. A classifier that
learned from masks would then take a mild hypertrophy for a normal heart.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from ...cohort import Subject, subject_bytes
from ...execution import map_items
from ...storage import storable
from ..indices import measure_indices
from .cascade import TissueModel

UNEVENNESS = (
    "ed_wall_max_mm",
    "ed_wall_spread_mm",
    "es_wall_max_mm",
    "es_wall_spread_mm",
    "thickening_spread_mm",
)


@storable("calibrated-tissue-model")
@dataclass(frozen=True, eq=False)
class CalibratedTissueModel(TissueModel):
    gains: dict[str, float] = field(default_factory=dict)
    """By index: the median ratio of its value on the training masks to that on their outlines."""

    def calibrated(self, indices: dict[str, float]) -> dict[str, float]:
        return indices | {name: gain * indices[name] for name, gain in self.gains.items()}


def calibrate(model: TissueModel, subjects: Sequence[Subject]) -> CalibratedTissueModel:
    """Its own training subjects serve: it smooths their walls as much as it does new ones."""
    results = map_items(
        _ratios,
        subjects,
        model,
        description="Calibrating the tissue model",
        task_bytes=subject_bytes(subjects),
    )
    ratios = pd.DataFrame([result for result in results if isinstance(result, dict)])
    return CalibratedTissueModel(
        model.stages, model.levels, model.scans, ratios.median().dropna().to_dict()
    )


def _ratios(subject: Subject, model: TissueModel) -> dict[str, float]:
    scan = subject.load()
    assert scan.masks is not None
    drawn, predicted = (
        measure_indices(masks, scan.spacing) for masks in (scan.masks, model.outline(scan)[0])
    )
    return {name: drawn[name] / predicted[name] for name in UNEVENNESS if predicted[name] > 0}
