"""From a cohort of scans to a store of fields."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from .. import storage
from ..anatomy.atlas import Atlas
from ..anatomy.building import for_preset, learn_atlas
from ..anatomy.heart import register_heart
from ..cohort import Cohort, Subject, Warps, subject_bytes
from ..errors import InputError, SubjectError, causes
from ..grid import Grid
from ..presets import get_preset
from ..registration import resample_field
from ..storage.files import Location
from .filling import Entry, fill_store
from .ledger import KIND
from .store import is_field_store, read_atlas
from .template import Phases, Template, atlas_from_template
from .warp_import import import_warps

logger = logging.getLogger(__name__)

MASK_SETTINGS = ("use", "train", "ignore")


def reads_masks(masks: str, training: bool) -> bool:
    if masks not in MASK_SETTINGS:
        raise InputError(f"masks must be one of {', '.join(MASK_SETTINGS)}, not {masks!r}.")
    return masks == "use" or (masks == "train" and training)


def build_atlas(
    cohort: Cohort,
    *,
    preset: str = "default",
    masks: str = "use",
    controls: str = "NOR",
    learn_tissues: bool = True,
    template: Phases | None = None,
    template_mask: Phases | None = None,
) -> Atlas:
    """The mean heart of the cohort's controls, and a tissue model learned from all its masks.

    `learn_tissues=False` saves the time of that learning when every subject will bring a mask.
    A cohort of warps has the `template` that they were made against as its atlas.
    """
    use_masks = reads_masks(masks, training=True)
    if template or template_mask or any(isinstance(subject.source, Warps) for subject in cohort):
        atlas = atlas_from_template(cohort, template, template_mask, preset)
        return replace(atlas, controls=controls, masks_ignored=not use_masks)
    return learn_atlas(cohort, get_preset(preset), controls, use_masks, learn_tissues)


def compute_fields(
    cohort: Cohort, atlas: Atlas, path: Location, *, masks: str = "use"
) -> xr.DataArray:
    """Register to the atlas each subject that the store lacks, and open the cohort's fields.

    A subject that cannot be registered is logged, left out, and named with its cause in
    `attrs["failures"]`. If none can be, that is an error.
    """
    fields, failures = register_subjects(cohort, atlas, path, reads_masks(masks, training=True))
    require_some(fields, failures)
    return fields.assign_attrs(failures=causes(failures))


def register_cohort(
    cohort: Cohort,
    path: Location,
    *,
    preset: str = "default",
    masks: str = "use",
    controls: str = "NOR",
    anatomy: Any = None,
    learn_tissues: bool = True,
) -> tuple[Atlas, xr.DataArray, list[SubjectError]]:
    """Fill a store, using the borrowed atlas, or else the store's own, or else a new one."""
    use_masks = reads_masks(masks, training=True)
    if anatomy is not None:
        atlas = for_preset(find_atlas(anatomy), get_preset(preset))
    elif is_field_store(path) and (atlas := read_atlas(path)):
        made = (atlas.preset, atlas.controls.casefold(), atlas.masks_ignored)
        if made != (preset, controls.casefold(), not use_masks):
            raise InputError(
                f"The store at {path} was made with --preset {atlas.preset} --controls "
                f"{atlas.controls} --masks {'ignore' if atlas.masks_ignored else 'use'}. "
                "Give the same settings to add to it, or choose another path."
            )
    else:
        storage.check_target(path, KIND)
        atlas = build_atlas(
            cohort, preset=preset, masks=masks, controls=controls, learn_tissues=learn_tissues
        )
    fields, failures = register_subjects(cohort, atlas, path, use_masks)
    require_some(fields, failures)
    return atlas, fields, failures


def find_atlas(anatomy: Any) -> Atlas:
    """An atlas, or that of a fitted model, or that of a model or a field store at a path."""
    if isinstance(anatomy, Atlas):
        return anatomy
    if hasattr(anatomy, "atlas_"):
        atlas = anatomy.atlas_
    elif is_field_store(anatomy):
        atlas = read_atlas(anatomy)
    else:
        atlas = storage.load(anatomy, "model").atlas_
    if atlas is None:
        raise InputError(
            f"{anatomy} has no atlas to register scans to: its fields were made elsewhere."
        )
    return atlas


def atlas_of(fields: xr.DataArray) -> Atlas | None:
    """The atlas in the store that these fields, or the ones they were selected from, came from."""
    source = fields.encoding.get("source", "")
    atlas = (
        read_atlas(source)
        if source and "atlas" in fields.attrs and is_field_store(source)
        else None
    )
    return atlas if atlas is not None and atlas.fingerprint == fields.attrs["atlas"] else None


def register_subjects(
    cohort: Cohort, atlas: Atlas, path: Location, use_masks: bool
) -> tuple[xr.DataArray, list[SubjectError]]:
    """The fields of the subjects that could be registered, and why the others could not."""
    table = cohort.table
    table = table.fillna({"label": "", "group": "", "fold": ""})
    entries = [
        Entry(subject.id, f"{subject.stamp}-{use_masks and subject.has_masks}", row, subject)
        for subject, row in zip(cohort, table.to_dict("records"), strict=True)
    ]
    fields, failures = fill_store(
        path,
        entries,
        _subject_fields,
        atlas,
        use_masks,
        grid=atlas.field_grid,
        atlas=atlas,
        attrs={"preset": atlas.preset},
        tissue=atlas.labels,
        task_bytes=subject_bytes(cohort),
    )
    for error in failures:
        logger.warning("Left out %s", error)
    return fields, failures


def require_some(fields: xr.DataArray, failures: list[SubjectError]) -> None:
    if not fields.sizes["subject"]:
        raise InputError(f"No subject could be registered. {failures[0] if failures else ''}")


def on_field_grid(displacement: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    """Resample (3, x, y, z, phase), a phase at a time."""
    phases = (np.ascontiguousarray(field) for field in np.moveaxis(displacement, -1, 0))
    return np.stack([resample_field(field, source, target) for field in phases], axis=-1)


def _subject_fields(subject: Subject, atlas: Atlas, use_mask: bool) -> tuple[np.ndarray, dict]:
    if isinstance(atlas, Template) or isinstance(subject.source, Warps):
        displacement, measured = import_warps(subject, atlas)
    else:
        heart = register_heart(subject, atlas, use_mask)
        displacement, measured = heart.displacement, heart.measured
    built_atlas = measured["scan"] in atlas.scans
    return on_field_grid(displacement, atlas.grid, atlas.field_grid), measured | {
        "built_atlas": built_atlas
    }
