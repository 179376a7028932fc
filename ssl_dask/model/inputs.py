"""What a model is given: a cohort, fields, or the path of either."""

import os
from typing import Any

import pandas as pd
import xarray as xr

from ..cohort import Cohort, Subject, read_cohort
from ..errors import InputError
from ..fields.compute import reads_masks
from ..fields.schema import as_fields
from ..fields.store import is_field_store, missing_subjects, open_fields

Subjects = Cohort | xr.DataArray


def cohort_or_fields(X: Any) -> Subjects:
    if isinstance(X, str | os.PathLike):
        return open_fields(X) if is_field_store(X) else read_cohort(X)
    if isinstance(X, pd.DataFrame):
        return read_cohort(X)
    if isinstance(X, Subject):
        return Cohort([X])
    # scikit-learn's splitters hand over a list.
    if isinstance(X, Cohort | list | tuple) and all(isinstance(item, Subject) for item in X):
        if not X:
            raise InputError("The cohort has no subjects.")
        return Cohort(X)
    return as_fields(X)


def check_masks(subjects: Subjects, masks: str | None, training: bool = False) -> None:
    """Ready-made fields cannot be made again without the masks that guided them."""
    if reads_masks(masks or "use", training) or isinstance(subjects, Cohort):
        return
    if "mask_used" in subjects.coords and any(subjects["mask_used"] == 1):
        raise InputError(
            f"These fields were made with their subjects' masks, so --masks {masks} cannot hold. "
            "Give the scans themselves, or a store made with --masks ignore."
        )


def default_masks(fitted_with: str) -> str:
    """A model that has seen only rough outlines would misread drawn ones. Any other uses them."""
    return "ignore" if fitted_with == "ignore" else "use"


def absent_from(source: Any) -> dict[str, str]:
    """The subjects that a store or `compute_fields` was given but has no field for, and why."""
    if isinstance(source, xr.DataArray):
        return dict(source.attrs.get("failures", {}))
    return missing_subjects(source) if is_field_store(source) else {}
