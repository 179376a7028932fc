"""The unsupervised half: from fields to a table (subject, direction, voxel, channel) a layer.

With regional pooling, "direction" runs over the derived channels, and "voxel" over the regions'
statistics.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import dask.array as da
import numpy as np
import xarray as xr

from ..execution import compute, keep
from ..fields.schema import DIMS, chunked
from ..presets import Preset
from ..storage import storable
from ..subspace import DirectionalSaab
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
            tables = extractor._tabulate(saab.fit_transform(inputs))
            # Letting go of each map in turn frees its memory or scratch space.
            ready = [keep_in_slabs(tables.pop(0)) for _ in range(preset.layers)]
            # In the order in which they load, so that a saved model rounds alike.
            anchors = map(np.ascontiguousarray, saab.anchors_)
            return list(zip(anchors, saab.energies_, ready, strict=True))

        layers = memo.layers(fields, extractor.settings, fit_layers, lambda layer: layer[2].nbytes)
        saab.anchors_, saab.energies_, tables = map(list, zip(*layers, strict=True))
        saab.field_shape_ = inputs.shape[1:]
        return extractor, tables

    def tables(self, fields: xr.DataArray, memo: Memo) -> list[Table]:
        """Small tables are computed, and large ones are lazy, in chunks of whole subjects."""
        self.space.check(fields)

        def make() -> list:
            tables = self._tabulate(self.saab.transform(self.inputs(fields)))
            size = sum(table.nbytes for table in tables)
            if size <= SMALL_BYTES:
                return self.gather(tables)
            return _keep_together(tables, self.task_bytes) if size <= memo.room else tables

        settings = list(zip(self.settings, self.saab.anchors_, strict=True))
        return memo.layers(fields, settings, make, lambda table: table.nbytes)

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
        return COPIES * max(2 * BATCH_BYTES, 4 * int(np.prod(self.space.shape)))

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

    def weights(self, pooled: xr.DataArray) -> np.ndarray:
        """(direction, region, voxel): each region's weights on a layer's pooled map."""
        by_phase = region_weights(self._regions, pooled)
        return by_phase[[channel.phase for channel in self.channels]]

    def gather(self, tables: list) -> list[np.ndarray]:
        if isinstance(tables[0], np.ndarray):
            return tables
        return list(compute(*tables, description="Saab layers", task_bytes=self.task_bytes))

    @property
    def _regions(self) -> np.ndarray:
        return np.stack(list(self.space.coarse.regions.values()), axis=1)

    def _tabulate(self, maps: list[xr.DataArray]) -> list[da.Array]:
        tables = []
        for pooled in maps:
            whole = pooled.data.rechunk(dict.fromkeys(range(1, 6), -1), method="tasks")
            _, directions, *space, channels = whole.shape
            weights = self.weights(pooled) if self.regional else None
            rows = len(self.statistics) if self.regional else int(np.prod(space))
            tables.append(
                whole.map_blocks(
                    partial(as_table, weights=weights),
                    drop_axis=(3, 4),
                    chunks=(whole.chunks[0], directions, rows, channels),
                    meta=np.empty((0,) * 4, np.float32),
                )
            )
        return tables


def as_table(maps: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    table = maps.reshape(*maps.shape[:2], -1, maps.shape[-1])
    return table if weights is None else region_statistics(table, weights)


def _keep_together(tables: list[da.Array], task_bytes: int) -> list[da.Array]:
    """Kept one by one, each layer would compute the layers before it again."""
    rows = [table.rechunk({0: tables[0].chunks[0]}).reshape(len(table), -1) for table in tables]
    (kept,) = keep(da.hstack(rows), description="Saab layers", task_bytes=task_bytes)
    return [kept.blocks[:, layer].reshape(table.shape) for layer, table in enumerate(tables)]


def _whole_subjects(fields: xr.DataArray) -> da.Array:
    subjects = max(1, BATCH_BYTES * len(fields) // fields.nbytes)
    return chunked(fields, (subjects, *fields.shape[1:]))


def _by_layer(values: Sequence[int], layers: int) -> tuple[int, ...]:
    return tuple(values[min(layer, len(values) - 1)] for layer in range(layers))
