"""A subject's warps from another tool, as fields on the template's grid."""

from pathlib import Path

import numpy as np
from scipy.linalg import polar

from ..anatomy.atlas import Atlas
from ..anatomy.indices import measure_indices
from ..anatomy.slices import most_probable
from ..cohort import Subject, Warps, subject_fingerprint
from ..errors import InputError, SubjectError
from ..registration import invert, jacobian_determinant, unfold, warp
from .template import Template, apply_affine, sample, within
from .warp_files import read_affine, read_warp

LEAST_COVERED = 0.9
MOST_FOLDED = 0.01


def import_warps(subject: Subject, atlas: Atlas) -> tuple[np.ndarray, dict]:
    """The displacement (3, x, y, z, phase) on `atlas.grid`, and what was measured from it."""
    source = subject.source
    if not isinstance(source, Warps):
        subject.load(masks=False)  # A fault in the subject's own description comes first.
        raise SubjectError(
            subject.id, "It has images, but this atlas is a template for warps. Give its warps."
        )
    if not isinstance(atlas, Template):
        raise SubjectError(
            subject.id, "It has warps, but this atlas was built from scans. Give its images."
        )
    if bool(source.ed_affine) != bool(source.es_affine):
        raise SubjectError(subject.id, "It has an affine for one phase. Give both, or neither.")
    shape, spacing = (2, *atlas.grid.shape), atlas.grid.spacing
    hearts = np.ones(shape) if atlas.tissues is None else atlas.tissues.sum(axis=1)
    try:
        fields = [
            _import_phase(source.ed, source.ed_affine, atlas, hearts[0]),
            _import_phase(source.es, source.es_affine, atlas, hearts[1]),
        ]
    except InputError as error:
        raise SubjectError(subject.id, str(error)) from error

    measured: dict = {"scan": subject_fingerprint(subject), "mask_used": False}
    folded = np.average([jacobian_determinant(u, spacing) <= 0 for u in fields], weights=hearts)
    if folded > MOST_FOLDED:
        measured["warning"] = f"Its warps fold in {folded:.0%} of the voxels, and were smoothed."
    fields = [unfold(u, spacing) for u in fields]
    if atlas.tissues is not None:
        carried = [
            most_probable(warp(tissues, invert(u, spacing), spacing))
            for tissues, u in zip(atlas.tissues, fields, strict=True)
        ]
        measured |= measure_indices(np.array(carried), spacing)
    return np.stack(fields, axis=-1), measured


def _import_phase(
    warp_path: Path, affine_path: Path | None, atlas: Template, heart: np.ndarray
) -> np.ndarray:
    field = read_warp(warp_path)
    points = atlas.grid.points
    placed = apply_affine(atlas.placement, points)
    indices = apply_affine(np.linalg.inv(field.affine), placed)
    covered = np.average(within(field.shape, indices), weights=heart)
    if covered < LEAST_COVERED:
        raise InputError(
            f"{warp_path} covers only {covered:.0%} of the template. Give the forward warp, from a "
            "registration with this template as the fixed image."
        )
    # As in antsApplyTransforms -t warp -t affine, a point meets the warp first.
    moved = placed + [sample(component, indices) for component in field.voxels]
    if affine_path:
        moved = apply_affine(read_affine(affine_path), moved)
    moved = apply_affine(np.linalg.inv(atlas.placement), moved)
    return (_without_rigid_part(points, moved, heart) - points).astype(np.float32)


def _without_rigid_part(points: np.ndarray, moved: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Undo the shift and the turn of the best affine fit from `points` to `moved`."""
    weights = weights.ravel() / weights.sum(dtype=float)
    before, after = points.reshape(3, -1), moved.reshape(3, -1)
    centre = (before @ weights)[:, None]
    before, after = before - centre, after - (after @ weights)[:, None]
    linear = (after * weights) @ before.T @ np.linalg.inv((before * weights) @ before.T)
    turn = polar(linear)[0]
    return (turn.T @ after + centre).reshape(points.shape)
