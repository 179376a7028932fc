"""Supervised dimension reduction: CE-FS, then LAG, for each direction of one layer's table."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from dask.delayed import delayed

from ..execution import compute
from ..presets import Preset
from ..storage import storable
from .classes import calibration_folds
from .extraction import Extractor
from .lag import LabelAssistedRegression
from .selection import EntropySelector
from .slabs import Table, in_memory

MOST_SUBJECTS_TO_NEST = 2000
"""Leave-one-out outputs share their chance patterns, which makes a small cohort look predictable.
Refitting within each calibration fold mends that, and a large cohort does not need it."""


@storable("layer-reducer")
@dataclass(frozen=True, eq=False)
class Reducer:
    selectors: list[EntropySelector]
    regressions: list[LabelAssistedRegression]

    @classmethod
    def fit(
        cls, table: Table, labelled: np.ndarray, codes: np.ndarray, preset: Preset
    ) -> tuple[Self, np.ndarray, list[np.ndarray]]:
        """The reducer, the outputs that the SVM trains on, and those of each calibration fold."""
        reducer, training, left_out = cls._fit(table, labelled, codes, preset)
        folds = calibration_folds(codes)
        if not preset.ridge:
            return reducer, training, [np.where(f[:, None], left_out, training) for f in folds]
        if not preset.regional or len(codes) > MOST_SUBJECTS_TO_NEST:
            return reducer, training, [training] * len(folds)
        own, by_fold = in_memory(table[labelled]), []
        for tested in folds:
            inner, inner_training, _ = cls._fit(own, ~tested, codes[~tested], preset)
            by_fold.append(inner.transform(own))
            by_fold[-1][~tested] = inner_training
        return reducer, training, by_fold

    @classmethod
    def _fit(
        cls, table: Table, labelled: np.ndarray, y: np.ndarray, preset: Preset
    ) -> tuple[Self, np.ndarray, np.ndarray]:
        reducer, outputs = cls([], []), []
        for direction in range(table.shape[1]):
            block: Any = table[:, direction]
            if preset.regional:  # Narrow, so it needs no Gram matrix however many its subjects.
                block = in_memory(block)
            block = block if labelled.all() else block[labelled]
            selector = EntropySelector(preset.selection).fit(block, y)
            # Regional statistics differ in scale by orders of magnitude, and voxels do not.
            lag = LabelAssistedRegression(preset.clusters, preset.ridge, preset.regional)
            outputs.append(lag.fit_outputs(selector.transform(block), y))
            reducer.selectors.append(selector)
            reducer.regressions.append(lag)
        fitted, held_out = np.concatenate(outputs, axis=2)
        return reducer, held_out if preset.ridge else fitted, held_out

    def transform(self, table: np.ndarray) -> np.ndarray:
        steps = zip(self.selectors, self.regressions, table.swapaxes(0, 1), strict=True)
        return np.hstack([lag.transform(pick.transform(block)) for pick, lag, block in steps])

    def gradient(self, slopes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """The gradient of Σ slopes · outputs, for one subject's (direction, voxel, channel)."""
        gradient = np.zeros(shape, np.float32)
        by_direction = np.split(slopes.astype(np.float32), np.cumsum(self.widths)[:-1])
        steps = zip(self.selectors, self.regressions, by_direction, gradient, strict=True)
        for pick, lag, its_slopes, block in steps:
            block[:, pick.channels_] = (lag.coef_ @ its_slopes).reshape(len(block), -1)
        return gradient

    @property
    def widths(self) -> list[int]:
        """The number of outputs for each direction."""
        return [len(lag.intercept_) for lag in self.regressions]


def reduce_rows(rows: Table, extractor: Extractor, reducers: list[Reducer]) -> np.ndarray:
    """Every layer's outputs, side by side."""
    if isinstance(rows, np.ndarray):
        tables = zip(reducers, extractor.split(rows), strict=True)
        return np.hstack([reducer.transform(table) for reducer, table in tables])
    sent_once = delayed(extractor, traverse=False), delayed(reducers, traverse=False)
    parts = [delayed(reduce_rows)(batch, *sent_once) for batch in rows.to_delayed().ravel()]
    return np.vstack(
        compute(*parts, description="Saab layers and LAG", task_bytes=extractor.task_bytes)
    )
