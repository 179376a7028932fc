"""All that is known of one diagnosed subject."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from ..anatomy.atlas import Atlas
from ..anatomy.outline import outline_subject
from ..anatomy.pose import pose_scan, resample_scan
from ..cohort import Cohort, Subject, Warps, subject_bytes
from ..cohort.scan import PHASES
from ..errors import InputError
from ..execution import map_items
from ..grid import Grid
from ..model.diagnoses import diagnosis_table
from ..model.inputs import cohort_or_fields
from ..supervised import Explanation
from .segments import measure_segments
from .tiles import Tiles

if TYPE_CHECKING:
    from ..model.cardiac import CardiacClassifier

MOST_SLICES = 10
PICTURE_PIXELS = 140
SUBJECTS_AT_ONCE = 16


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """What the subject report shows. A part is None if it needs scans or a diagnosis."""

    model: "CardiacClassifier"
    diagnosis: pd.Series
    """The subject's row of `model.diagnose`."""
    explanation: Explanation | None = None
    slices: Tiles | None = None
    segments: pd.DataFrame | None = None
    """As `measure_segments` gives them."""

    @property
    def subject(self) -> str:
        return str(self.diagnosis.name)

    @property
    def probabilities(self) -> pd.Series:
        classes = self.model.classes_
        values = self.diagnosis[[f"p_{label}" for label in classes]]
        return pd.Series(values.to_numpy(float), classes)

    def __repr__(self) -> str:
        verdict = self.diagnosis["predicted"] if self.explanation else "refused"
        return f"<Case {self.subject}: {verdict}>"

    def _repr_html_(self) -> str:
        from .pages import framed, subject_report

        return framed(subject_report(self), self.subject)


def examine(model: "CardiacClassifier", subject: Any, masks: str | None = None) -> Case:
    """Diagnose, explain and measure one subject, given as scans or as fields."""
    data = cohort_or_fields(subject)
    if len(data) != 1:
        raise InputError(f"examine takes one subject, not {len(data)}.")
    with model.registered(data, masks) as (fields, failures):
        table = diagnosis_table(model.classifier_, fields, failures)
        return next(cases(model, data, fields, table))


def cases(
    model: "CardiacClassifier",
    data: Cohort | xr.DataArray,
    fields: xr.DataArray,
    table: pd.DataFrame,
) -> Iterator[Case]:
    """A case for each row of a `diagnosis_table`. Only a few subjects' pictures are held."""
    for start in range(0, len(table), SUBJECTS_AT_ONCE):
        rows = table.iloc[start : start + SUBJECTS_AT_ONCE]
        pictures: list[Any] = [None] * len(rows)
        if isinstance(data, Cohort):
            pictures = map_items(
                _picture,
                zip(data[rows.index], rows["mask_used"], rows["predicted"].notna(), strict=True),
                model.atlas_,
                description=f"Reports from {start + 1:,} of {len(table):,}",
                task_bytes=subject_bytes(data[rows.index]),
            )
        for position, picture in enumerate(pictures, start):
            row = table.iloc[position]
            if pd.isna(row["predicted"]):
                yield Case(model, row)
                continue
            explanation = model.classifier_.explain(fields[[position]], row["predicted"])
            yield Case(model, row, explanation, *(picture if isinstance(picture, tuple) else ()))


def _picture(item: tuple[Subject, bool, bool], atlas: Atlas) -> tuple[Tiles, pd.DataFrame] | None:
    """The scan's own slices through the heart, turned to the standard view, and its segments."""
    subject, use_mask, diagnosed = item
    if not diagnosed or isinstance(subject.source, Warps):
        return None
    scan = outline_subject(subject, atlas.tissue_model, use_mask).scan
    pose, _, _ = pose_scan(scan)
    assert scan.masks is not None
    step, gap = pose.marks.towards_apex, float(scan.spacing[2])
    order = np.arange(scan.masks.shape[-1])[::step]
    plane = atlas.grid.with_shape((PICTURE_PIXELS, PICTURE_PIXELS, 2))
    grid = Grid(
        (*plane.shape[:2], len(order)),
        (*plane.spacing[:2], gap),
        (*plane.origin[:2], float(step * (order[0] - pose.marks.middle) * gap)),
    )
    images, tissues = resample_scan(scan, pose, grid)
    masks = scan.masks[:, :, :: -1 if pose.mirrored else 1, ::step]
    held = np.flatnonzero(masks.any(axis=(0, 1, 2)))
    shown = held[np.unique(np.linspace(0, len(held) - 1, MOST_SLICES).round().astype(int))]
    tiles = Tiles(
        np.moveaxis(images[..., shown], -1, 1).astype(np.float16),
        np.moveaxis(tissues[..., shown], -1, 1).astype(np.float16),
        list(PHASES),
        [f"Slice {index + 1}" for index in order[shown]],
        grid.spacing[:2],
    )
    return tiles, measure_segments(masks, scan.spacing)
