"""Slices chosen to be pictured: small arrays that can be kept when the volumes are gone."""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr
from scipy import ndimage

from ..anatomy.atlas import Atlas
from ..anatomy.slices import slices_first, tissue_maps
from ..cohort.scan import PHASES
from ..fields.schema import SPACE, grid_of
from ..storage import storable

LEVELS = ("Basal", "Mid", "Apical")
MOST_PIXELS = 128
MOST_PHASES = 4
EVIDENCE_BLUR = 1.5
"""In voxels. Max-pooling gives all of a window's evidence to one voxel, which reads as noise."""


@storable("report-tiles")
@dataclass(frozen=True, eq=False)
class Tiles:
    values: np.ndarray
    """(row, column, x, y)."""
    tissues: np.ndarray | None
    """(row, column, tissue, x, y), from 0 to 1."""
    rows: list[str]
    columns: list[str]
    pixel: tuple[float, ...]
    """Along x and y, in mm."""
    arrows: np.ndarray | None = None
    """(row, column, 2, x, y), in mm."""

    def cropped(self, wanted: np.ndarray) -> "Tiles":
        """Cut down to the box that holds the outlines and an (x, y) mask."""
        if self.tissues is None:
            return self
        wanted = wanted | (self.tissues > 0.5).any(axis=(0, 1, 2))
        boxes = ndimage.find_objects(ndimage.maximum_filter(wanted, 5).view(np.uint8))
        box = (..., *(boxes[0] if boxes else ()))
        arrows = None if self.arrows is None else self.arrows[box]
        return replace(self, values=self.values[box], tissues=self.tissues[box], arrows=arrows)


def thirds(tissues: np.ndarray | None, depth: int) -> list[np.ndarray]:
    """The slices in each third of the LV, from tissue maps (tissue, x, y, z); else of the stack."""
    slices = np.arange(depth)
    if tissues is not None:
        cavity = np.flatnonzero((tissues[-1] > 0.5).any(axis=(0, 1)))
        slices = cavity if len(cavity) >= len(LEVELS) else slices
    return np.array_split(slices, min(len(LEVELS), depth))


def middles(tissues: np.ndarray | None, depth: int) -> list[int]:
    return [int(third[len(third) // 2]) for third in thirds(tissues, depth)]


def atlas_tiles(atlas: Atlas) -> Tiles:
    images, outlines = [], []
    for phase, image in enumerate(atlas.images):
        tissues = None if atlas.tissues is None else atlas.tissues[phase]
        slices = middles(tissues, image.shape[-1])
        images.append(slices_first(image[..., slices]))
        if tissues is not None:
            outlines.append(np.moveaxis(tissues[..., slices], -1, 0))
    drawn = np.array(outlines) if outlines else None
    return Tiles(np.array(images), drawn, list(PHASES), list(LEVELS), atlas.grid.spacing[:2])


def phase_tissues(volume: xr.DataArray, phase: int) -> np.ndarray | None:
    """The atlas's outline that fields or evidence carry, as (tissue, x, y, z)."""
    if "tissue" not in volume.coords or volume["tissue"].ndim != 4:
        return None
    return tissue_maps(volume["tissue"].isel(phase=phase).transpose(*SPACE).values)


def thinned(volume: xr.DataArray) -> xr.DataArray:
    """No more pixels and phases than a picture has room for."""
    steps = {dim: slice(None, None, -(-volume.sizes[dim] // MOST_PIXELS)) for dim in "xy"}
    return volume.isel({**steps, "phase": slice(MOST_PHASES)})


def evidence_tiles(evidence: xr.DataArray) -> Tiles:
    """An (x, y, z, phase) map summed through each third, so that no slice's part is hidden."""
    evidence = thinned(evidence)
    depth, sums, outlines = evidence.sizes["z"], [], []
    for phase in range(evidence.sizes["phase"]):
        tissues = phase_tissues(evidence, phase)
        starts = [0, *(third[0] for third in thirds(tissues, depth)[1:])]
        summed = np.add.reduceat(evidence.values[..., phase], starts, axis=-1)
        sums.append(slices_first(ndimage.gaussian_filter(summed, EVIDENCE_BLUR, axes=(0, 1))))
        if tissues is not None:
            outlines.append(np.moveaxis(tissues[..., middles(tissues, depth)], -1, 0))
    count = len(sums[0])
    plain = [f"z part {part + 1}" for part in range(count)]
    return Tiles(
        np.array(sums, np.float32),
        np.array(outlines) if outlines else None,
        [str(phase) for phase in evidence["phase"].values],
        list(LEVELS[:count]) if outlines else plain,
        grid_of(evidence).spacing[:2],
    )
