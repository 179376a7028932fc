"""The grid and atlas that a classifier was fitted on, and the anatomy that they imply."""

import operator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import product
from typing import Self

import numpy as np
import xarray as xr
from scipy import ndimage

from ..cohort.scan import LV, MYOCARDIUM, RV
from ..errors import InputError
from ..fields.schema import TISSUE_DIMS, grid_of
from ..grid import Grid
from ..presets import DEFAULT
from ..storage import storable

MARGIN_MM = (7.0, 7.0, 0.0)


@storable("field-space")
@dataclass(frozen=True, eq=False)
class FieldSpace:
    grid: Grid
    directions: tuple[str, ...]
    phases: tuple[str, ...]
    atlas: str | None
    """The atlas's fingerprint."""
    tissue: np.ndarray | None
    """The atlas's outline, (x, y, z, phase)."""

    @classmethod
    def of(cls, fields: xr.DataArray) -> Self:
        directions, phases = (tuple(map(str, fields[dim].values)) for dim in ("direction", "phase"))
        tissue = None
        if "tissue" in fields.coords and fields["tissue"].ndim == 4 and len(phases) == 2:
            outline = fields["tissue"].transpose(*TISSUE_DIMS).values
            if len(directions) == 3 and (outline == MYOCARDIUM).any(axis=(0, 1, 2)).all():
                tissue = outline
        return cls(grid_of(fields), directions, phases, fields.attrs.get("atlas") or None, tissue)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.directions), *self.grid.shape, len(self.phases))

    def check(self, fields: xr.DataArray) -> None:
        """Refuse fields that mean something else than those that were learned from."""
        atlas, grid = fields.attrs.get("atlas") or None, grid_of(fields)
        if atlas != self.atlas:
            raise InputError(
                f"These fields come from {_name(atlas)}, and the classifier was fitted on fields "
                f"from {_name(self.atlas)}. Register the subjects to the classifier's own atlas."
            )
        same_place = np.allclose(grid.affine, self.grid.affine, atol=1e-3)
        if fields.shape[1:] != self.shape or not same_place:
            raise InputError(
                f"These fields have the shape {fields.shape[1:]} on {grid}, and the classifier was "
                f"fitted on {self.shape} on {self.grid}. Compute them on the classifier's grid."
            )

    @cached_property
    def coarse(self) -> Self:
        """The space that channels are derived in. Finer detail than this is not in a scan."""
        x, y, z = (-(-n // step) for n, step in zip(self.grid.shape, self._steps, strict=True))
        dx, dy, dz = np.multiply(self.grid.spacing, self._steps).tolist()
        tissue = self.tissue
        if tissue is not None:
            blocks = (self._members(axis, step // 2) for axis, step in enumerate(self._steps))
            tissue = tissue[np.ix_(*blocks)]
        return replace(self, grid=Grid((x, y, z), (dx, dy, dz), self.grid.origin), tissue=tissue)

    def coarsen(self, values: np.ndarray) -> np.ndarray:
        """(..., x, y, z, phase) averaged onto the coarse grid."""
        for axis, step in enumerate(self._steps):
            if step > 1:
                members = (values.take(self._members(axis, n), axis - 4) for n in range(step))
                values = reduce(operator.iadd, members) / step
        return values

    def share_out(self, values: np.ndarray) -> np.ndarray:
        """(x, y, z, phase) on the coarse grid, divided evenly among the voxels of this one."""
        for axis, step in enumerate(self._steps):
            owners = np.arange(self.grid.shape[axis]) // step
            values = (values.swapaxes(axis, -1) / np.bincount(owners))[..., owners].swapaxes(
                axis, -1
            )
        return values

    @property
    def _steps(self) -> list[int]:
        return np.maximum(np.floor_divide(self.grid.shape, DEFAULT.field_shape), 1).tolist()

    def _members(self, axis: int, number: int) -> np.ndarray:
        size = self.grid.shape[axis]
        return np.minimum(np.arange(0, size, self._steps[axis]) + number, size - 1)

    @cached_property
    def box(self) -> tuple[slice, ...]:
        """The part of the grid that holds the heart."""
        if self.tissue is None:
            return (slice(None),) * 3
        (tight,) = ndimage.find_objects(self.tissue.any(axis=3).view(np.uint8))
        margins = np.ceil(np.divide(MARGIN_MM, np.abs(self.grid.spacing))).astype(int).tolist()
        return tuple(
            slice(max(span.start - margin, 0), span.stop + margin)
            for span, margin in zip(tight, margins, strict=True)
        )

    @cached_property
    def regions(self) -> dict[str, np.ndarray]:
        """Weights (phase, x, y, z) in the box. Without an outline: everything, and its octants."""
        if self.tissue is not None:
            wall = self._outline == MYOCARDIUM
            masks = {"rv": self._outline == RV, "lv": self._outline == LV}
            base, apex = self._extents.T[..., None]
            thirds = (3 * (np.arange(wall.shape[-1]) - base + 0.5)) // (apex - base + 1)
            for third, name in enumerate(("basal_wall", "mid_wall", "apical_wall")):
                masks[name] = wall & (thirds == third)[:, None, None]
            # A region's edge mixes tissues, and is where outlines err.
            return {
                name: mask * ndimage.uniform_filter(mask.astype(np.float32), (1, 3, 3, 1)) ** 8
                for name, mask in masks.items()
            }
        everything = np.ones((len(self.phases), *self.grid.shape), bool)
        regions = {"all": everything}
        halves = ([slice(None, -(-n // 2)), slice(n // 2, None)] for n in self.grid.shape)
        for number, octant in enumerate(product(*halves), 1):
            regions[f"octant{number}"] = mask = ~everything
            mask[:, *octant] = True
        return regions

    @cached_property
    def outwards(self) -> np.ndarray:
        """(phase, 2, x, y, 1): unit vectors away from the LV's long axis."""
        angles = np.angle(self._offsets)
        return np.stack([np.cos(angles), np.sin(angles)], axis=1)[..., None].astype(np.float32)

    @cached_property
    def systolic_voxels(self) -> np.ndarray:
        """For each voxel of the box at ED, the flat index of the same tissue at ES.

        It lies on the same ray from the long axis, at the same depth in the cavity or the wall.
        """
        dx, dy, _ = self.grid.spacing
        inside = np.array([self._outline == LV, self._outline >= MYOCARDIUM]).sum(axis=(2, 3))
        radii = np.sqrt(inside * abs(dx * dy) / np.pi)  # (surface, phase, z)
        ed, es = self._offsets
        shape = self._outline.shape[1:]
        voxels = np.empty(shape, np.intp)
        for z in range(shape[2]):
            later = round(np.interp(z, *self._extents))
            before, after = (
                [0, *rings, rings[1] + 1e3] for rings in (radii[:, 0, z], radii[:, 1, later])
            )
            moved = np.interp(np.abs(ed), before, after) * np.exp(1j * np.angle(ed)) - es[0, 0]
            x, y = np.rint([moved.real / dx, moved.imag / dy]).astype(int)
            voxels[..., z] = np.ravel_multi_index((x, y, later), shape, mode="clip")
        return voxels

    @cached_property
    def _outline(self) -> np.ndarray:
        assert self.tissue is not None
        return np.moveaxis(self.tissue[self.box], -1, 0)

    @cached_property
    def _extents(self) -> np.ndarray:
        """(phase, 2): the LV's first and last slice."""
        filled = (self._outline >= MYOCARDIUM).sum(axis=(1, 2))
        return np.array([np.flatnonzero(slices)[[0, -1]] for slices in filled])

    @cached_property
    def _offsets(self) -> np.ndarray:
        """(phase, x, y): each position from the LV's long axis, as x + iy in mm."""
        x, y = (axis[span] for axis, span in zip(self.grid.axes[:2], self.box, strict=False))
        positions = x[:, None] + 1j * y
        ventricle = (self._outline >= MYOCARDIUM).sum(axis=3)
        return np.array([positions - np.average(positions, weights=mass) for mass in ventricle])


def _name(atlas: str | None) -> str:
    return f"atlas {atlas[:8]}" if atlas else "no atlas"
