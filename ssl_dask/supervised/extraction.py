"""The unsupervised half: from fields to a table (subject, direction, voxel, channel) a layer.

With regional pooling, "direction" runs over the derived channels, and "voxel" over the regions'
statistics.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, pairwise
from math import prod
from typing import Any, Self, cast

import dask.array as da
import numpy as np
import xarray as xr

from .. import __version__
from ..execution import compute, keep
from ..fields.schema import DIMS, chunked
from ..fields.store import subject_stamps
from ..presets import Preset
from ..storage import storable
from ..subspace import DirectionalSaab
from ..subspace.layers import Layer, pooled_map
from ..subspace.pieces import as_dask, cut
from .channels import Channel, derive_channels, name_channels
from .regions import STATISTICS, region_statistics, region_weights
from .reuse import Memo
from .slabs import Table, TableT, keep_in_slabs
from .space import FieldSpace

BATCH_BYTES = 8 << 20
SMALL_BYTES = 32 << 20
COPIES = 4


@storable("feature-extractor")
@dataclass(frozen=True, eq=False)
class Extractor:
    space: FieldSpace
    derived: tuple[str, ...] | None
    """The channels to derive and pool in regions. None: the displacements, voxel by voxel."""
    saab: DirectionalSaab

    @classmethod
    def plan(cls, space: FieldSpace, preset: Preset) -> Self:
        """An extractor that knows its shapes, and has no anchors yet."""
        filters = _by_layer(preset.filters, preset.layers)
        saab = DirectionalSaab(
            filters, preset.windows, preset.interlace, preset.pool, warm_start=True
        )
        extractor = cls(space, preset.channels, saab)
        saab.field_shape_ = extractor.input_shape
        return extractor

    def fit(self, fields: xr.DataArray, memo: Memo, earlier: DirectionalSaab | None) -> list[Table]:
        """Fit the Saab layers, with `earlier`'s moments if they are valid. Gives the tables."""
        saab = self.saab
        saab.tally_ = getattr(earlier, "tally_", None)

        def fit_layers() -> list[tuple[np.ndarray, np.ndarray, Table]]:
            tables = self._fit_by_region(fields) if self.regional else self._fit_by_voxel(fields)
            ready = list(map(keep_in_slabs, tables))
            # In the order in which they load, so that a saved model rounds alike.
            anchors = map(np.ascontiguousarray, saab.anchors_)
            return list(zip(anchors, saab.energies_, ready, strict=True))

        layers = memo.layers(fields, self.settings, fit_layers, lambda layer: layer[2].nbytes)
        saab.anchors_, saab.energies_, tables = map(list, zip(*layers, strict=True))
        return tables

    def rows(self, fields: xr.DataArray, memo: Memo) -> Table:
        """A row for each subject, which `split` turns into tables. Lazy, if they are large."""
        self.space.check(fields)

        def make() -> list[Table]:
            rows: Any = self._lazy_rows(self.inputs(fields))
            if rows.nbytes <= SMALL_BYTES:
                rows = self.gather(rows)[0]
            elif rows.nbytes <= memo.room:
                rows = keep(rows, description="Saab layers", task_bytes=self.task_bytes)[0]
            return [rows] * len(self.layers)

        settings = list(zip(self.settings, self.saab.anchors_, strict=True))
        return memo.layers(fields, settings, make, lambda rows: rows.nbytes // len(settings))[-1]

    def split(self, rows: TableT) -> list[TableT]:
        """Each layer's table. The rows may go on to deeper layers."""
        spans = pairwise(accumulate(map(prod, self.table_shapes), initial=0))
        return [
            rows[:, start:stop].reshape(-1, *shape)
            for (start, stop), shape in zip(spans, self.table_shapes, strict=True)
        ]

    @cached_property
    def layers(self) -> list[Layer]:
        return self.saab.layers_

    @property
    def input_shape(self) -> tuple[int, ...]:
        """Of one subject's `inputs`."""
        if self.regional:
            return (len(self.channels), *self._regions.shape[2:], 1)
        return self.space.shape

    @cached_property
    def table_shapes(self) -> list[tuple[int, int, int]]:
        return [
            (
                len(self.directions),
                len(self.statistics) if self.regional else prod(layer.pooled_shape),
                layer.filters,
            )
            for layer in self.layers
        ]

    @property
    def regional(self) -> bool:
        return self.derived is not None

    @property
    def settings(self) -> list[Any]:
        """For each layer, all that its table depends on besides the fields."""
        common = (self.space, self.derived, self.saab.windows, self.saab.interlace, self.saab.pool)
        return [(common, filters) for filters in self.saab.filters]

    @cached_property
    def channels(self) -> list[Channel]:
        return name_channels(self.derived or (), self.space)

    @property
    def directions(self) -> list[str]:
        """The names of the Saab layers' inputs."""
        return [c.name for c in self.channels] if self.regional else list(self.space.directions)

    @property
    def statistics(self) -> list[str]:
        return [f"{region}_{name}" for name in STATISTICS for region in self.space.coarse.regions]

    @property
    def task_bytes(self) -> int:
        return COPIES * max(2 * BATCH_BYTES, 4 * prod(self.space.shape))

    def inputs(self, fields: xr.DataArray) -> xr.DataArray:
        """What the Saab layers see, lazily."""
        if not self.regional:
            return fields
        subjects = max(1, BATCH_BYTES * len(fields) // fields.nbytes)
        batches = chunked(fields, (subjects, *fields.shape[1:]))
        derived = batches.map_blocks(
            partial(derive_channels, channels=self.channels, space=self.space),
            chunks=(batches.chunks[0], *self.input_shape),
            meta=np.empty((0,) * 6, np.float32),
        )
        coords = {"subject": fields["subject"].values, "direction": self.directions}
        return xr.DataArray(derived, dims=DIMS, coords=coords)

    def weights(self, pooled: xr.DataArray) -> np.ndarray | None:
        """(direction, region, voxel): each region's weights on a layer's pooled map."""
        if not self.regional:
            return None
        return region_weights(self._regions, pooled)[[channel.phase for channel in self.channels]]

    def gather(self, *arrays: Table) -> tuple[np.ndarray, ...]:
        if isinstance(arrays[0], np.ndarray):
            return cast(tuple[np.ndarray, ...], arrays)
        return compute(*arrays, description="Saab layers", task_bytes=self.task_bytes)

    @property
    def _regions(self) -> np.ndarray:
        return np.stack(list(self.space.coarse.regions.values()), axis=1)

    def _fit_by_region(self, fields: xr.DataArray) -> Iterable[da.Array]:
        """The channels are kept, and not their maps, which are larger and quick to make again."""
        inputs = self.inputs(fields)
        (kept,) = keep(inputs.data, description="Deriving channels", task_bytes=self.task_bytes)
        inputs = inputs.copy(data=kept)
        self.saab.fit(inputs, stamps=subject_stamps(fields, self.space, self.derived, __version__))
        rows = self._lazy_rows(inputs)
        return self.split(keep(rows, description="Saab layers", task_bytes=self.task_bytes)[0])

    def _fit_by_voxel(self, fields: xr.DataArray) -> Iterable[da.Array]:
        maps = self.saab.fit_transform(fields)
        # Letting go of each map in turn frees its memory or scratch space.
        return (_by_voxel(maps.pop(0).data, shape) for shape in self.table_shapes)

    def _lazy_rows(self, inputs: xr.DataArray) -> da.Array:
        """One task takes a batch through every layer, so that no map waits in memory."""
        weights = [self.weights(pooled) for pooled in self.saab.transform(inputs[:1])]
        batches = cut(
            as_dask(inputs),
            inputs["subject"].values,
            window=inputs.shape[2:5],  # So that no subject is tiled.
            growth=self.layers[0].growth,
        )
        shape = (len(inputs), 1, 1, 1, 1, sum(map(prod, self.table_shapes)))
        rows = batches.map_to_array(_rows, self.layers, self.saab.anchors_, weights, shape=shape)
        return rows[:, 0, 0, 0, 0]


def as_table(maps: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    table = maps.reshape(*maps.shape[:2], -1, maps.shape[-1])
    return table if weights is None else region_statistics(table, weights)


def _by_voxel(pooled: da.Array, shape: tuple[int, ...]) -> da.Array:
    whole = pooled.rechunk(dict.fromkeys(range(1, 6), -1), method="tasks")
    chunks, meta = (whole.chunks[0], *shape), np.empty((0,) * 4, np.float32)
    return whole.map_blocks(as_table, drop_axis=(3, 4), chunks=chunks, meta=meta)


def _rows(batch: np.ndarray, layers: list[Layer], anchors: list, weights: list) -> np.ndarray:
    tables = []
    for layer, its_anchors, its_weights in zip(layers, anchors, weights, strict=True):
        batch = pooled_map(batch, layer, its_anchors)
        tables.append(as_table(batch, its_weights).reshape(len(batch), 1, 1, 1, 1, -1))
    return np.concatenate(tables, axis=-1)


def _by_layer(values: Sequence[int], layers: int) -> tuple[int, ...]:
    return tuple(values[min(layer, len(values) - 1)] for layer in range(layers))
