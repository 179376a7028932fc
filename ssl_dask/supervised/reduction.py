"""Supervised dimension reduction: CE-FS, then LAG, for each direction of one layer's table."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from dask.delayed import delayed

from ..execution import compute
from ..presets import Preset
from ..storage import storable
from .lag import LabelAssistedRegression
from .selection import EntropySelector
from .slabs import Table, in_memory


@storable("layer-reducer")
@dataclass(frozen=True, eq=False)
class Reducer:
    selectors: list[EntropySelector]
    regressions: list[LabelAssistedRegression]

    @classmethod
    def fit(
        cls, table: Table, labelled: np.ndarray, y: np.ndarray, preset: Preset
    ) -> tuple[Self, np.ndarray, np.ndarray]:
        """The reducer, and the labelled subjects' outputs: as fitted, and with each left out."""
        reducer, outputs = cls([], []), []
        for direction in range(table.shape[1]):
            block = table[:, direction]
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
        return reducer, fitted, held_out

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


def reduce_layers(reducers: list[Reducer], tables: list[Table], task_bytes: int) -> np.ndarray:
    """Every layer's outputs, side by side. Lazy tables are computed in one pass."""
    if isinstance(tables[0], np.ndarray):
        return _reduce(reducers, *tables)
    sent_once = delayed(reducers, traverse=False)
    # Optimised apart, each layer's graph would compute the layers before it again.
    batches = [
        table.rechunk(tables[0].chunks[:1] + table.shape[1:], method="tasks")
        .to_delayed(optimize_graph=False)
        .ravel()
        for table in tables
    ]
    parts = [delayed(_reduce)(sent_once, *batch) for batch in zip(*batches, strict=True)]
    return np.vstack(compute(*parts, description="Saab layers and LAG", task_bytes=task_bytes))


def _reduce(reducers: list[Reducer], *tables: np.ndarray) -> np.ndarray:
    return np.hstack([r.transform(table) for r, table in zip(reducers, tables, strict=True)])
