"""The unsupervised half: from fields to a table (subject, direction, voxel, channel) a layer.

With regional pooling, "direction" runs over the derived channels, and "voxel" over the regions'
statistics.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from math import prod
from typing import Any, Self, cast

import dask.array as da
import numpy as np
import xarray as xr

from ..execution import compute, keep
from ..fields.schema import DIMS, chunked
from ..presets import Preset
from ..storage import storable
from ..subspace import DirectionalSaab
from ..subspace.layers import Layer, plan_layers, pooled_map
from ..subspace.pieces import _naming_subjects
from .channels import Channel, derive_channels, name_channels
from .regions import STATISTICS, region_statistics, region_weights
from .reuse import Memo
from .slabs import Table, keep_in_slabs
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
    def fit(cls, fields: xr.DataArray, preset: Preset, memo: Memo) -> tuple[Self, list[Table]]:
        saab = DirectionalSaab(
            _by_layer(preset.filters, preset.layers), preset.windows, preset.interlace, preset.pool
        )
        extractor = cls(FieldSpace.of(fields), preset.channels, saab)
        inputs = extractor.inputs(fields)

        def fit_layers() -> list[tuple[np.ndarray, np.ndarray, Table]]:
            maps = saab.fit_transform(inputs)
            # Letting go of each map in turn frees its memory or scratch space.
            ready = [
                keep_in_slabs(extractor._tabulate(maps.pop(0), shape))
                for shape in extractor.table_shapes
            ]
            # In the order in which they load, so that a saved model rounds alike.
            anchors = map(np.ascontiguousarray, saab.anchors_)
            return list(zip(anchors, saab.energies_, ready, strict=True))

        layers = memo.layers(fields, extractor.settings, fit_layers, lambda layer: layer[2].nbytes)
        saab.anchors_, saab.energies_, tables = map(list, zip(*layers, strict=True))
        saab.field_shape_ = inputs.shape[1:]
        return extractor, tables

    def rows(self, fields: xr.DataArray, memo: Memo) -> Table:
        """A row for each subject, which `split` turns into tables. Lazy, if they are large."""
        self.space.check(fields)

        def make() -> list[Table]:
            rows: Any = self._lazy_rows(fields)
            if rows.nbytes <= SMALL_BYTES:
                rows = self.gather(rows)[0]
            elif rows.nbytes <= memo.room:
                rows = keep(rows, description="Saab layers", task_bytes=self.task_bytes)[0]
            return [rows] * len(self.layers)

        settings = list(zip(self.settings, self.saab.anchors_, strict=True))
        return memo.layers(fields, settings, make, lambda rows: rows.nbytes // len(settings))[-1]

    def split(self, rows: np.ndarray) -> list[np.ndarray]:
        """Each layer's table. The rows may go on to deeper layers."""
        parts = np.split(rows, np.cumsum([prod(shape) for shape in self.table_shapes]), axis=1)
        return [
            part.reshape(-1, *shape) for part, shape in zip(parts, self.table_shapes, strict=False)
        ]

    @cached_property
    def layers(self) -> list[Layer]:
        saab = self.saab
        return plan_layers(saab.field_shape_, saab.filters, saab.windows, saab.pool, saab.interlace)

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
        shape = self._regions.shape[2:]
        batches = _whole_subjects(fields)
        derived = batches.map_blocks(
            partial(derive_channels, channels=self.channels, space=self.space),
            chunks=(batches.chunks[0], len(self.channels), *shape, 1),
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

    def _lazy_rows(self, fields: xr.DataArray) -> da.Array:
        """One task takes a batch through every layer, so that no map waits in memory."""
        weights = [self.weights(pooled) for pooled in self.saab.transform(self.inputs(fields[:1]))]
        inputs = self.inputs(fields).data if self.regional else _whole_subjects(fields)
        subjects = da.from_array(fields["subject"].values.astype(str), inputs.chunks[:1])
        return da.blockwise(
            partial(_rows, layers=self.layers, anchors=self.saab.anchors_, weights=weights),
            "sf",
            *(inputs, "sdxyzp", subjects, "s"),
            new_axes={"f": sum(map(prod, self.table_shapes))},
            concatenate=True,
            meta=np.empty((0, 0), np.float32),
        )

    def _tabulate(self, pooled: xr.DataArray, shape: tuple[int, ...]) -> da.Array:
        whole = pooled.data.rechunk(dict.fromkeys(range(1, 6), -1), method="tasks")
        return whole.map_blocks(
            partial(as_table, weights=self.weights(pooled)),
            drop_axis=(3, 4),
            chunks=(whole.chunks[0], *shape),
            meta=np.empty((0,) * 4, np.float32),
        )


def as_table(maps: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    table = maps.reshape(*maps.shape[:2], -1, maps.shape[-1])
    return table if weights is None else region_statistics(table, weights)


def _rows(
    batch: np.ndarray, subjects: np.ndarray, layers: list[Layer], anchors: list, weights: list
) -> np.ndarray:
    batch, tables = np.ascontiguousarray(batch), []
    for layer, its_anchors, its_weights in zip(layers, anchors, weights, strict=True):
        batch = _naming_subjects(subjects.tolist(), pooled_map, batch, layer, its_anchors)
        tables.append(as_table(batch, its_weights).reshape(len(batch), -1))
    return np.hstack(tables)


def _whole_subjects(fields: xr.DataArray) -> da.Array:
    subjects = max(1, BATCH_BYTES * len(fields) // fields.nbytes)
    return chunked(fields, (subjects, *fields.shape[1:]))


def _by_layer(values: Sequence[int], layers: int) -> tuple[int, ...]:
    return tuple(values[min(layer, len(values) - 1)] for layer in range(layers))
