"""Another tool's template, as the atlas of the warps that were made against it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from ..anatomy.atlas import Atlas
from ..anatomy.pose import HEART_GRID, pose_scan, resample_scan
from ..cohort import Cohort, Scan, Warps
from ..cohort.geometry import Stack, require_same_grid
from ..cohort.images import read_image
from ..cohort.masks import settle_labels
from ..errors import InputError
from ..grid import Grid
from ..presets import get_preset
from ..storage import storable
from .warp_files import read_warp

Phases = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
"""One file for both phases, or one for ED and one for ES."""

MARGIN_MM = 15.0


@storable("template")
@dataclass(frozen=True, eq=False, repr=False)
class Template(Atlas):
    placement: np.ndarray = field(default_factory=lambda: np.eye(4))
    """4×4 and rigid, from the grid's millimetres to the template's LPS millimetres."""


def atlas_from_template(
    cohort: Cohort,
    template: Phases | None = None,
    template_mask: Phases | None = None,
    preset: str = "default",
) -> Template:
    """The atlas for a cohort of warps.

    A mask of the RV, myocardium and LV puts the fields in the heart frame, with regions and
    clinical indices. A mask with one label only crops them. With no mask they cover the whole
    template, and with no template the first warp's grid.
    """
    if template_mask and not template:
        raise InputError("A template's mask needs its template. Give --template too.")
    stack = _read_phases(template) if template else _blank_template(cohort)
    mask = _read_phases(template_mask) if template_mask else None
    if mask:
        require_same_grid(mask, stack)
    if mask and len(np.unique(mask.voxels)) > 2:
        grid, to_voxels, images, tissues = _around_heart(stack, mask)
    else:
        grid, to_voxels = _around_box(stack, mask)
        points = apply_affine(to_voxels, grid.points)
        images = np.array([sample(image, points) for image in stack.voxels])
        images, tissues = (images - images.min()) / (np.ptp(images) or 1), None
    return Template(
        grid,
        grid.with_shape(get_preset(preset).field_shape),
        images,
        tissues,
        guided=False,
        tissue_model=None,
        preset=preset,
        placement=stack.affine @ to_voxels,
    )


def apply_affine(affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Carry points (3, x, y, z) through a 4×4 matrix."""
    return np.tensordot(affine[:3, :3], points, 1) + affine[:3, 3, None, None, None]


def sample(volume: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Interpolate linearly. Edge values continue outside."""
    return ndimage.map_coordinates(volume.astype(np.float32), indices, order=1, mode="nearest")


def within(shape: tuple[int, ...], indices: np.ndarray) -> np.ndarray:
    """Which voxel indices (3, x, y, z) lie in a volume, whose voxels reach half a step out."""
    ends = np.reshape(shape, (3, 1, 1, 1)) - 0.5
    return ((indices >= -0.5) & (indices < ends)).all(axis=0)


def _read_phases(paths: Phases) -> Stack:
    names = [paths] if isinstance(paths, str | os.PathLike) else paths
    stacks = [read_image(Path(name).expanduser()) for name in names]
    frames = [frame for stack in stacks for frame in stack.voxels]
    if len(frames) > 2:
        raise InputError(
            f"{stacks[0].name} makes {len(frames)} template frames. Give one, or ED and then ES."
        )
    require_same_grid(stacks[-1], stacks[0])
    return replace(stacks[0], voxels=np.array([frames[0], frames[-1]], np.float32))


def _blank_template(cohort: Cohort) -> Stack:
    """An empty image on the grid of the first warp that can be read."""
    errors = []
    for subject in sorted(cohort, key=lambda subject: subject.id):
        if isinstance(subject.source, Warps):
            try:
                warp = read_warp(subject.source.ed)
            except InputError as error:
                errors.append(f"{subject.id}: {error}")
            else:
                return replace(warp, voxels=np.zeros((2, *warp.shape), np.float32))
    raise InputError(f"The cohort has no warp that can be read. {' '.join(errors[:1])}")


def _around_heart(stack: Stack, mask: Stack) -> tuple[Grid, np.ndarray, np.ndarray, np.ndarray]:
    labels = settle_labels(*(replace(mask, voxels=phase[None]) for phase in mask.voxels))
    scan = Scan(stack.voxels, stack.affine, labels)
    pose = pose_scan(scan)[0]
    # A template has no breath-hold shifts, and its placement has to be rigid.
    centres = pose.marks.centres
    centres = np.broadcast_to(centres[round(pose.marks.middle)], centres.shape)
    pose = replace(pose, marks=replace(pose.marks, centres=centres))
    to_voxels = np.eye(4)
    to_voxels[:3, 3] = pose.to_scan(np.zeros(3))
    to_voxels[:3, :3] = pose.to_scan(np.eye(3)) - to_voxels[:3, 3:]
    return HEART_GRID, to_voxels, *resample_scan(scan, pose, HEART_GRID)


def _around_box(stack: Stack, mask: Stack | None) -> tuple[Grid, np.ndarray]:
    first, last = np.zeros(3), np.subtract(stack.shape, 1.0)
    if mask:
        drawn = np.argwhere(mask.voxels.any(axis=0))
        if not len(drawn):
            raise InputError(f"The mask {mask.name} is empty. Correct it, or leave it out.")
        margin = MARGIN_MM / stack.spacing
        first = np.maximum(drawn.min(axis=0) - margin, first)
        last = np.minimum(drawn.max(axis=0) + margin, last)
    extent = (last - first) * stack.spacing
    corners = Grid((2, 2, 2), tuple(extent.tolist()), tuple((-extent / 2).tolist()))
    to_voxels = np.diag([*1 / stack.spacing, 1])
    to_voxels[:3, 3] = (first + last) / 2
    return corners.with_shape(HEART_GRID.shape), to_voxels
