"""Labels as class codes, and the weights that make every class count the same."""

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from sklearn.utils.multiclass import check_classification_targets

from ..errors import InputError


def encode_classes(y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each subject's position among them."""
    labels = np.array(np.asarray(y).tolist())  # Objects become plain strings or numbers.
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise InputError(
            f"Fitting needs labelled subjects of two classes or more, and found {classes.tolist()}."
        )
    check_classification_targets(np.repeat(classes, 3))
    return classes, codes


def balanced_weights(codes: np.ndarray) -> np.ndarray:
    """A weight for each subject, 1 on average, with the same total in every class."""
    weights = 1 / np.bincount(codes)[codes]
    return weights / weights.mean()


def calibration_folds(codes: np.ndarray, count: int = 5) -> list[np.ndarray]:
    """Masks of the subjects to hold out in turn. Equal classes stay equal in every fold."""
    folds = pd.Series(codes).groupby(codes).cumcount().to_numpy() % count
    spare = np.bincount(codes)[codes] > 1  # A class's only subject always trains.
    return [spare & (folds == fold) for fold in np.unique(folds[spare])]


def read_labels(fields: xr.DataArray, y: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    """The labels that there are, and which subjects have one. None, NaN and "" are no label."""
    if y is None:
        if "label" not in fields.coords:
            raise InputError("These fields have no `label` coordinate. Give the labels as y.")
        y = fields["label"].values
    labels = np.asarray(y, dtype=object)
    if labels.shape != (len(fields),):
        raise InputError(f"There are {len(fields)} subjects, and labels of shape {labels.shape}.")
    labelled = pd.notna(labels)
    labelled[labelled] = labels[labelled] != ""
    return labels[labelled], labelled
