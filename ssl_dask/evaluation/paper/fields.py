"""Each fold's fields, registered once and shared by every method that can use them."""

import uuid
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import xarray as xr

from ...anatomy.atlas import Atlas
from ...anatomy.building import for_preset
from ...cohort import Cohort
from ...execution import workspace
from ...fields.compute import on_field_grid
from ...fields.schema import DIMS, SPACE
from ...fields.store import write_fields
from ...grid import Grid, Triple
from ...model.cardiac import CardiacClassifier
from ...presets import get_preset
from ..folds import Fold
from ..pooling import pool_fields
from ..sample import Sample
from ..trials import FoldFields, open_fold
from .experiments import GUIDED, SSL, Method


class SharedFields:
    """Computes fields when they are first asked for. Ready-made fields serve every method."""

    def __init__(self, sample: Sample, controls: str, grid: Triple, stores: ExitStack) -> None:
        self.sample, self.controls, self.grid = sample, controls, grid
        self._lasting, self._passing = stores, stores.enter_context(ExitStack())
        self._opened: dict[tuple, FoldFields] = {}

    def get(self, method: Method, fold: Fold) -> FoldFields:
        if not isinstance(self.sample.subjects, Cohort):
            method = replace(method, preset=SSL.preset, masks=SSL.masks)
        key = (fold.name, method.preset, method.masks, method.network is not None)
        if key not in self._opened:
            self._opened[key] = self._open(method, fold)
            if not _as_published(method):
                self._passing.callback(self._opened.pop, key)
        return self._opened[key]

    def end_fold(self) -> None:
        """Free the disk of all but the published setting's fields, which every experiment uses."""
        self._passing.close()

    def _open(self, method: Method, fold: Fold) -> FoldFields:
        if method.network:
            full = self.get(replace(method, network=None), fold)
            test = pool_fields(full.test, self.grid) if len(full.test) else full.test
            return replace(full, train=pool_fields(full.train, self.grid), test=test)
        if method == GUIDED:
            # With masks, the presets register alike, and differ only in the grid that they store.
            ours = self.get(replace(method, preset="default"), fold)
            assert ours.atlas is not None
            atlas = for_preset(ours.atlas, get_preset(method.preset))
            train, test = (self._stored(fields, atlas) for fields in (ours.train, ours.test))
            return FoldFields(atlas, train, test, ours.failures)
        template = CardiacClassifier(method.preset, method.masks, self.controls)
        stores = self._lasting if _as_published(method) else self._passing
        return stores.enter_context(open_fold(self.sample, fold, template))

    def _stored(self, fields: xr.DataArray, atlas: Atlas) -> xr.DataArray:
        """Fields on the atlas's registration grid, resampled to its field grid."""
        if not len(fields):
            return fields
        whole = fields.data.rechunk((1, -1, -1, -1, -1, -1))
        chunks = (*whole.chunks[:2], *atlas.field_grid.shape, whole.chunks[5])
        values = whole.map_blocks(
            _resample, atlas.grid, atlas.field_grid, chunks=chunks, meta=whole._meta
        )
        coordinates = {n: c for n, c in fields.coords.items() if not set(c.dims) & set(SPACE)}
        coordinates |= dict(zip(SPACE, atlas.field_grid.axes, strict=True))
        store = self._passing.enter_context(workspace(uuid.uuid4().hex))
        return write_fields(xr.DataArray(values, coordinates, DIMS), store)


def _as_published(method: Method) -> bool:
    return (method.preset, method.masks) == (SSL.preset, SSL.masks)


def _resample(block: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    return on_field_grid(block[0], source, target)[None]
