"""CE-FS: keep the channels whose entropy, summed over the classes, is lowest."""

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import xlogy
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ..errors import InputError
from ..storage import storable
from .classes import balanced_weights, encode_classes
from .slabs import Table, TableT, sum_slabs

BINS = 8
KEPT_SHARE = 0.5


def departure_sums(slab: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Σa and Σ a·log a over the voxels, by class and channel, for Equation 3.

    Features are signed, so `a` is how far a class's mean lies from the mean of all the classes.
    """
    members = np.eye(codes.max() + 1)[codes].T
    means = np.tensordot(members / members.sum(axis=1, keepdims=True), slab, axes=1)
    departure = np.abs(means - means.mean(axis=0))
    return np.array([departure.sum(axis=1), xlogy(departure, departure).sum(axis=1)])


def voxel_entropy(table: Table, codes: np.ndarray) -> np.ndarray:
    """The paper's Equation 3 for each channel, with p = a / Σa."""
    total, weighted_logs = sum_slabs(departure_sums, table, codes, description="Selecting channels")
    with np.errstate(divide="ignore", invalid="ignore"):
        entropy = np.log(total) - weighted_logs / total
    return np.where(total > 0, entropy, np.log(table.shape[1])).sum(axis=0)


def binned_sums(slab: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The cross-entropy of the labels given each feature's bin, summed over the voxels."""
    low, span = slab.min(axis=0), np.ptp(slab, axis=0)
    bins = np.minimum((slab - low) * (BINS / np.where(span > 0, span, 1)), BINS - 1).astype("u1")
    shares = np.eye(codes.max() + 1)[codes].T * balanced_weights(codes) / len(codes)
    total = np.zeros(slab.shape[2])
    for index in range(BINS):
        joint = np.tensordot(shares, bins == index, axes=1)
        filled = joint.sum(axis=0)
        total += (xlogy(filled, filled) - xlogy(joint, joint).sum(axis=0)).sum(axis=0)
    return total


def binned_entropy(table: Table, codes: np.ndarray) -> np.ndarray:
    """PixelHop++'s form: each channel's mean cross-entropy of the labels given the bin."""
    return sum_slabs(binned_sums, table, codes, description="Selecting channels") / table.shape[1]


ENTROPIES = {"entropy": voxel_entropy, "binned": binned_entropy}


@storable("entropy-selector")
class EntropySelector(TransformerMixin, BaseEstimator):
    """From (subject, voxel, channel), in NumPy or dask, to (subject, feature).

    Parameters
    ----------
    method : "entropy" (the paper's Equation 3), "binned" (PixelHop++'s) or "none" (keep all).
    keep : the share of the channels to keep, rounded up.
    """

    def __init__(self, method: str = "entropy", keep: float = KEPT_SHARE) -> None:
        self.method = method
        self.keep = keep

    def fit(self, X: Table, y: ArrayLike) -> Self:
        if self.method not in (*ENTROPIES, "none"):
            raise InputError(f"selection must be entropy, binned or none, not {self.method!r}.")
        self.channels_ = np.arange(X.shape[2])
        if self.method in ENTROPIES:
            self.entropy_ = ENTROPIES[self.method](X, encode_classes(y)[1])
            ranked = np.argsort(self.entropy_, kind="stable")
            self.channels_ = np.sort(ranked[: math.ceil(self.keep * len(ranked))])
        return self

    def transform(self, X: TableT) -> TableT:
        check_is_fitted(self)
        if isinstance(X, np.ndarray):
            return X.take(self.channels_, axis=2).reshape(len(X), -1)
        columns = tuple(voxels * len(self.channels_) for voxels in X.chunks[1])
        return X.rechunk({2: -1}).map_blocks(
            self.transform,
            drop_axis=2,
            chunks=(X.chunks[0], columns),
            meta=np.empty((0, 0), X.dtype),
        )
