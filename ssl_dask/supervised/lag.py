"""LAG: label-assisted regression from features to soft memberships of each class's clusters."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.cluster import KMeans
from sklearn.utils.validation import check_is_fitted

from ..storage import storable
from .classes import balanced_weights, encode_classes
from .slabs import Table, map_slabs, sum_slabs

AUTO_RIDGES = np.logspace(-3, 1, 9)
NEGLIGIBLE = 1e-11
"""Directions that hold a smaller share of the variance are float32's rounding errors."""


def cluster_targets(points: np.ndarray, codes: np.ndarray, clusters: int) -> np.ndarray:
    """Each subject's soft membership of its own class's k-means seeds, as in PixelHop."""
    counts = np.bincount(codes)
    columns = []
    for code, count in enumerate(counts):
        own = points[codes == code]
        seeds = int(np.ceil(clusters * count / counts.max()))  # Rare classes get fewer.
        if seeds > 1:
            seeds = min(seeds, _distinct(own))
        column = np.zeros((len(points), seeds))
        column[codes == code] = _memberships(own, seeds) if seeds > 1 else 1
        columns.append(column)
    return np.hstack(columns)


def _distinct(points: np.ndarray) -> int:
    return len(np.unique(np.round(points / (np.abs(points).max(initial=0) or 1), 6), axis=0))


def _memberships(points: np.ndarray, seeds: int) -> np.ndarray:
    distances = KMeans(seeds, n_init=3, random_state=0).fit_transform(points)
    return softmax(-5 * distances / (distances.min(axis=1, keepdims=True) + 1e-5), axis=1)


def normalize(
    slab: np.ndarray, weights: np.ndarray, standardize: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The slab centred, scaled and weighted for least squares, with its means and scales."""
    values = slab.astype(float)
    mean = weights @ values / len(values)
    values -= mean
    values *= np.sqrt(weights)[:, None]
    scale = np.ones_like(mean)
    if standardize:
        spread = np.sqrt(np.einsum("ij,ij->j", values, values) / len(values))
        # Scaling up a feature that varies by rounding alone would turn it into noise.
        scale = np.where(spread > 1e-6 * np.abs(slab).max(), spread, np.inf)
        values /= scale
    return values, mean, scale


def gram_matrix(slab: np.ndarray, weights: np.ndarray, standardize: bool) -> np.ndarray:
    values, _, _ = normalize(slab, weights, standardize)
    return values @ values.T


def coefficients(
    slab: np.ndarray, weights: np.ndarray, standardize: bool, dual: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The slab's rows of the regression matrix, and its means."""
    values, mean, scale = normalize(slab, weights, standardize)
    return (dual.T @ values / scale).T.astype("f4", order="C"), mean.astype("f4")


def principal_axes(
    table: Table, weights: np.ndarray, standardize: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The normalised table's left singular vectors and squared singular values."""
    if isinstance(table, np.ndarray) and table.shape[1] < len(table):
        values, _, _ = normalize(table, weights, standardize)
        vectors, energies = _eigenpairs(values.T @ values)
        return values @ (vectors / np.sqrt(energies)), energies
    return _eigenpairs(
        sum_slabs(gram_matrix, table, weights, standardize, description="Comparing subjects")
    )


def _eigenpairs(products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    energies, vectors = np.linalg.eigh(products)
    real = energies > NEGLIGIBLE * energies.sum()
    return vectors[:, real], energies[real]


def leave_one_out(
    axes: np.ndarray, energies: np.ndarray, targets: np.ndarray, weights: np.ndarray, ridge: float
) -> np.ndarray:
    """What a ridge regression fitted to the other subjects makes of each one's centred target."""
    roots = np.sqrt(weights)[:, None]
    share = weights[:, None] / len(weights)
    projected = axes.T @ (roots * targets)
    ridge = max(ridge, NEGLIGIBLE * energies.sum()) or 1.0
    unfitted = ridge / (energies + ridge)
    residuals = axes @ (unfitted[:, None] * projected)
    freedom = (axes**2 @ unfitted)[:, None]
    if len(energies) < len(axes) - 1:  # Otherwise these terms are nothing but rounding error.
        residuals += roots * targets - axes @ projected
        freedom += np.maximum(1 - share - np.sum(axes**2, axis=1, keepdims=True), 0)
    # The others' mean target lacks the subject's own, which would give its label away.
    return targets / (1 - share) - residuals / (roots * freedom)


@storable("label-assisted-regression")
class LabelAssistedRegression(TransformerMixin, BaseEstimator):
    """From (subject, feature) to a few outputs for each class. Every class weighs the same.

    A table with more features than subjects, in NumPy or dask, is solved exactly through the
    subjects' Gram matrix, which k-means uses too.

    Parameters
    ----------
    clusters : the seeds of the largest class.
    ridge : the penalty, as a share of the features' total variance. 0 is plain least squares,
        and "auto" takes the one with the least leave-one-out error.
    standardize : whether to scale each feature to unit variance first.
    """

    def __init__(
        self, clusters: int = 5, ridge: float | str = 0.0, standardize: bool = False
    ) -> None:
        self.clusters = clusters
        self.ridge = ridge
        self.standardize = standardize

    def fit(self, X: Table, y: ArrayLike) -> Self:
        self.fit_outputs(X, y)
        return self

    def fit_outputs(self, X: Table, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Fit, and return the subjects' outputs: as fitted, and with each one left out."""
        _, codes = encode_classes(y)
        weights = balanced_weights(codes)
        roots = np.sqrt(weights)[:, None]
        axes, energies = principal_axes(X, weights, self.standardize)

        targets = cluster_targets(axes * np.sqrt(energies) / roots, codes, self.clusters)
        self.intercept_ = weights @ targets / len(targets)
        targets -= self.intercept_

        def held_out(ridge: float) -> np.ndarray:
            return leave_one_out(axes, energies, targets, weights, ridge * energies.sum())

        def error(ridge: float) -> float:
            return weights @ np.sum((held_out(ridge) - targets) ** 2, axis=1)

        self.ridge_ = float(min(AUTO_RIDGES, key=error) if self.ridge == "auto" else self.ridge)
        shrunk = axes.T @ (roots * targets) / (energies + self.ridge_ * energies.sum())[:, None]
        parts = map_slabs(
            coefficients, X, weights, self.standardize, axes @ shrunk, description="Fitting LAG"
        )
        self.coef_, self.mean_ = (np.concatenate(part) for part in zip(*parts, strict=True))
        fitted = (axes * energies) @ shrunk / roots
        return fitted + self.intercept_, held_out(self.ridge_) + self.intercept_

    def transform(self, X: np.ndarray) -> np.ndarray:
        check_is_fitted(self)
        return (X - self.mean_) @ self.coef_ + self.intercept_

    @property
    def parameters_(self) -> int:
        return self.coef_.size + self.intercept_.size
