"""The subjects of an evaluation, whether they come as scans or as ready-made fields."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from ..anatomy.atlas import Atlas
from ..cohort import Cohort, subject_bytes, subject_fingerprint
from ..cohort.collection import listing
from ..errors import InputError, SubjectError
from ..execution import compute, map_items
from ..model.inputs import Subjects
from ..storage import fingerprint
from .folds import find_units

logger = logging.getLogger(__name__)


MOST_SUBGROUPS = 200


@dataclass(frozen=True, eq=False)
class Sample:
    subjects: Subjects
    table: pd.DataFrame
    """By id: `label`, `group`, `fold` and `scan` as text, the independent `unit`, `train_only`."""
    unreadable: dict[str, str]
    stamp: str
    """Changes with any subject's files, values or columns."""

    def select(self, ids: list[str]) -> Subjects:
        """These subjects, less any that cannot be read."""
        ids = [name for name in ids if name not in self.unreadable]
        if isinstance(self.subjects, Cohort):
            return self.subjects[ids]
        return self.subjects.sel(subject=ids)


def columns_of(subjects: Subjects) -> pd.DataFrame:
    """What is known of each subject, by id, as text that is empty where unknown."""
    if isinstance(subjects, Cohort):
        table = subjects.table
    else:
        columns = {
            name: values.values
            for name, values in subjects.coords.items()
            if values.dims == ("subject",)
        }
        table = pd.DataFrame({name: column.tolist() for name, column in columns.items()})
        table = table.set_index(table.pop("subject").astype(str))
        if not table.index.is_unique:
            repeated = table.index[table.index.duplicated()].unique()
            raise InputError(f"More than one subject is called {listing(repeated)}.")
    blanks = {name: "" for name in ("label", "group", "fold", "scan") if name not in table}
    return table.astype(str).where(table.notna(), "").assign(**blanks)


def relabel(subjects: Subjects, label_map: Mapping[str, str]) -> Subjects:
    """The cohort or fields with ids and labels as text, and the labels renamed in any case."""
    labels = columns_of(subjects)["label"]
    present = sorted(set(labels) - {""})
    if not present:
        raise InputError("No subject has a label. Give each one's class in the `label` column.")
    renamed = {str(old).casefold(): str(new) for old, new in label_map.items()}
    folded = {label.casefold() for label in present}
    if unknown := [str(old) for old in label_map if str(old).casefold() not in folded]:
        raise InputError(
            f"The label map names {listing(unknown)}, but the labels are {listing(present, 20)}."
        )
    new = [renamed.get(label.casefold(), label) for label in labels]
    if isinstance(subjects, Cohort):
        pairs = zip(subjects, new, strict=True)
        return Cohort(replace(subject, label=label or None) for subject, label in pairs)
    return subjects.assign_coords(subject=labels.index.to_numpy(), label=("subject", new))


def read_sample(subjects: Subjects, atlas: Atlas | None = None, masks: str = "use") -> Sample:
    """Read every subject once, to find copies, and those that a ready-made `atlas` learned from."""
    table = columns_of(subjects)
    unreadable = {}
    if isinstance(subjects, Cohort):
        stamps = [subject.stamp for subject in subjects]
        masked = [masks == "use" and subject.has_masks for subject in subjects]
        scans = map_items(
            subject_fingerprint,
            list(subjects),
            description="Looking for copies",
            task_bytes=subject_bytes(subjects),
        )
        unreadable = {scan.subject: scan.cause for scan in scans if isinstance(scan, SubjectError)}
        for name, cause in unreadable.items():
            logger.warning("Cannot read %s: %s", name, cause)
        if len(unreadable) == len(subjects):
            raise InputError(f"No subject can be read. {scans[0]}")
        table["scan"] = ["" if isinstance(scan, SubjectError) else scan for scan in scans]
    else:
        masked = table.get("mask_used") == "True"
        digests = field_digests(subjects)
        table["scan"] = table["scan"].where(table["scan"] != "", digests)
        layout = {name: values.values for name, values in subjects.coords.items()}
        stamps = [*digests, fingerprint(layout, subjects.attrs)]
    stamp = fingerprint(stamps, table.index.tolist(), table.to_dict("list"))

    built = table["scan"].isin(atlas.scans if atlas else ()) | (table.get("built_atlas") == "True")
    if atlas and atlas.tissue_model:
        built |= table["scan"].isin(atlas.tissue_model.scans) & np.logical_not(masked)
    table = table[["label", "group", "fold", "scan"]].assign(unit=find_units)
    table["train_only"] = built.groupby(table["unit"]).transform("any")
    return Sample(subjects, table, unreadable, stamp)


def field_digests(fields: xr.DataArray) -> list[str]:
    """A fingerprint of each subject's values, chunk by chunk."""
    array = fields.data
    if not isinstance(array, da.Array):
        return [fingerprint(field) for field in array]
    chunks = (array.chunks[0], *((1,) * count for count in array.numblocks[1:]))
    (parts,) = compute(
        array.map_blocks(_block_digests, chunks=chunks, meta=np.empty((0,) * array.ndim, "U32")),
        description="Looking for copies",
        task_bytes=3 * array.dtype.itemsize * int(np.prod(array.chunksize)),
    )
    return [fingerprint(subject) for subject in parts]


def _block_digests(block: np.ndarray) -> np.ndarray:
    return np.array([fingerprint(part) for part in block]).reshape(-1, *(1,) * (block.ndim - 1))


def subgroups(subjects: Subjects, by: str | None) -> pd.Series | None:
    """Each subject's value in the column `by`, whose name may be in any case."""
    if by is None:
        return None
    columns = {str(name): column for name, column in columns_of(subjects).items() if any(column)}
    names = [name for name in columns if name.casefold() == by.strip().casefold()]
    if not names:
        raise InputError(f"There is no column {by} to give figures by: {listing([*columns], 30)}.")
    column = columns[names[0]]
    if column.nunique() > MOST_SUBGROUPS:
        raise InputError(
            f"The column {by} has {column.nunique():,} values, and figures are given for at most "
            f"{MOST_SUBGROUPS}. Choose a column of categories, such as the site."
        )
    return column
