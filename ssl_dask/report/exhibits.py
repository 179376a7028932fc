"""What the evaluation report pictures, gathered while one fold's model and fields exist."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from scipy import ndimage

from ..anatomy.atlas import Atlas
from ..anatomy.heart import register_heart
from ..cohort import Cohort, Subject, Warps, subject_bytes
from ..cohort.scan import PHASES
from ..errors import SubjectError
from ..execution import compute, keep_budget, map_items
from ..fields.schema import as_fields, grid_of
from ..registration import warp
from ..storage import storable
from ..supervised import SSLClassifier
from .tiles import Tiles, atlas_tiles, evidence_tiles, middles, phase_tissues, thinned

if TYPE_CHECKING:
    from ..model.cardiac import CardiacClassifier

MOST_CLASSES = 8
SUBJECTS_A_CLASS = 6
WORST_PICTURED = 3
# An explanation holds a subject's field about this many times over.
EXPLANATION_COPIES = 8


@storable("report-exhibits")
@dataclass(frozen=True, eq=False)
class Exhibits:
    """Its size does not depend on the cohort's."""

    atlas: Tiles | None
    directions: list[str]
    filters: np.ndarray
    """The first Saab layer's, as (direction, filter, x, y, z)."""
    energies: list[np.ndarray]
    """For each layer, (direction, filter)."""
    averaged: dict[str, int]
    """How many subjects of each class `deformation` and `evidence` are the mean of."""
    deformation: Tiles | None
    evidence: Tiles | None
    worst: list[tuple[float, Tiles]]
    """The least similar registrations, each one row that is named for its subject."""

    def with_worst(self, others: list[tuple[float, Tiles]]) -> "Exhibits":
        """With other folds' `worst_registrations` taken into account."""
        ranked = sorted([*self.worst, *others], key=lambda pictured: pictured[0])
        return replace(self, worst=ranked[:WORST_PICTURED])


def collect_exhibits(
    model: "CardiacClassifier",
    fields: xr.DataArray,
    cohort: Cohort | None = None,
    use_masks: bool = True,
) -> Exhibits:
    """From a fitted model, labelled fields that it did not train on, and their scans if any."""
    fields, classifier = as_fields(fields), model.classifier_
    saab = classifier.saab_
    members = _members(fields, classifier.classes_.tolist())
    explainable = EXPLANATION_COPIES * fields.nbytes <= keep_budget() * len(fields)
    return Exhibits(
        atlas=None if model.atlas_ is None else atlas_tiles(model.atlas_),
        directions=classifier.extractor_.directions,
        filters=saab.anchors_[0].reshape(*saab.anchors_[0].shape[:2], *saab.layers_[0].window),
        energies=list(saab.energies_),
        averaged={str(label): len(chosen) for label, chosen in members.items()},
        deformation=_mean_deformation(members) if members else None,
        evidence=_mean_evidence(classifier, members) if members and explainable else None,
        worst=worst_registrations(model.atlas_, fields, cohort, use_masks),
    )


def _members(fields: xr.DataArray, classes: list) -> dict[object, xr.DataArray]:
    """The first few subjects of each of the largest classes."""
    labels = pd.Series(fields["label"].values if "label" in fields.coords else [], dtype=str)
    largest = labels[labels.isin(list(map(str, classes)))].value_counts().index[:MOST_CLASSES]
    return {
        label: fields.isel(subject=np.flatnonzero(labels == str(label))[:SUBJECTS_A_CLASS])
        for label in classes
        if str(label) in largest
    }


def _mean_deformation(members: dict[object, xr.DataArray]) -> Tiles:
    """In the middle slice. With an outline, only in and just around the heart."""
    first = thinned(next(iter(members.values())))
    outlines = [phase_tissues(first, phase) for phase in range(first.sizes["phase"])]
    levels = [middles(tissues, first.sizes["z"]) for tissues in outlines]
    slices = [level[len(level) // 2] for level in levels]
    low, high = min(slices), max(slices) + 1
    slabs = compute(
        *(
            thinned(fields).isel(z=slice(low, high)).data.mean(axis=0)
            for fields in members.values()
        ),
        description="Averaging fields",
        task_bytes=3 * 4 * int(np.prod(da.asarray(first.data).chunksize)),
    )
    means = np.array([[slab[..., z - low, p] for slab in slabs] for p, z in enumerate(slices)])
    sizes, tissues = np.linalg.norm(means[:, :, :2], axis=2), None
    if outlines[0] is not None:
        drawn = np.array(outlines)
        tissues = np.array([[drawn[p, ..., z]] * len(members) for p, z in enumerate(slices)])
        near = ndimage.maximum_filter(tissues.any(axis=2), 3, axes=(2, 3))
        sizes[~near] = np.nan
    phases = [str(phase) for phase in first["phase"].values]
    arrows = means[:, :, :2] if means.shape[2] > 1 else None
    return Tiles(
        sizes, tissues, phases, list(map(str, members)), grid_of(first).spacing[:2], arrows
    )


def _mean_evidence(classifier: SSLClassifier, members: dict[object, xr.DataArray]) -> Tiles:
    """A row a class: the evidence for its members' own label."""
    rows = []
    for label, fields in members.items():
        each = [
            evidence_tiles(classifier.explain(fields[[index]], label).evidence)
            for index in range(len(fields))
        ]
        rows.append(np.concatenate(np.mean([tiles.values for tiles in each], axis=0)))
    one = each[0]
    return Tiles(
        np.array(rows),
        None if one.tissues is None else np.array([np.concatenate(one.tissues)] * len(rows)),
        list(map(str, members)),
        [f"{phase} {level.lower()}" for phase in one.rows for level in one.columns],
        one.pixel,
    )


def worst_registrations(
    atlas: Atlas | None, fields: xr.DataArray, cohort: Cohort | None, use_masks: bool
) -> list[tuple[float, Tiles]]:
    """The similarity and the picture of the subjects among `fields` that match the atlas least."""
    if atlas is None or cohort is None or "similarity" not in fields.coords:
        return []
    ids = fields["similarity"].to_series().dropna().nsmallest(WORST_PICTURED).index
    subjects = [subject for subject in cohort[ids] if not isinstance(subject.source, Warps)]
    pictured = map_items(
        _picture_registration,
        subjects,
        atlas,
        use_masks,
        description="Picturing registrations",
        task_bytes=subject_bytes(subjects),
    )
    return [picture for picture in pictured if not isinstance(picture, SubjectError)]


def _picture_registration(subject: Subject, atlas: Atlas, use_mask: bool) -> tuple[float, Tiles]:
    heart = register_heart(subject, atlas, use_mask)
    images, outlines = [], []
    for phase, (image, tissues) in enumerate(zip(heart.images, heart.tissues, strict=True)):
        target = np.zeros_like(tissues) if atlas.tissues is None else atlas.tissues[phase]
        field = np.ascontiguousarray(heart.displacement[..., phase])
        z = middles(target, image.shape[-1])[1]
        images += [image[..., z], warp(image[None], field, atlas.grid.spacing)[0, ..., z]]
        outlines += [tissues[..., z], target[..., z]]
    columns = [f"{phase} {kind}" for phase in PHASES for kind in ("scan", "on the atlas")]
    tiles = Tiles(
        np.array([images]), np.array([outlines]), [subject.id], columns, atlas.grid.spacing[:2]
    )
    return heart.measured["similarity"], tiles
