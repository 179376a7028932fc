"""A class-weighted SVM for each pair of classes, with calibrated probabilities."""

from collections.abc import Iterable
from copy import copy
from itertools import combinations
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, logsumexp
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, LinearSVC
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted

from ..errors import InputError
from ..storage import storable
from .classes import balanced_weights, calibration_folds, encode_classes

KERNELS = ("linear", "rbf")
KERNEL_ROWS = 256  # At a time: the whole kernel would be subjects × subjects.

Trial = tuple[np.ndarray, np.ndarray]


def log_probabilities(margins: np.ndarray) -> np.ndarray:
    """Couple the pairs' log-odds (subject, class, rival), as Price et al. (1995) do."""
    return log_softmax(-logsumexp(-margins, axis=2), axis=1)


def majority_bias(margins: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """How far each pair's boundary lies from midway between its classes' held-out subjects.

    Weights cannot move the boundary between classes that are separable, and it hugs the smaller
    one. The estimate is noisy, so it counts in proportion to the imbalance.
    """
    classes = margins.shape[1]
    counts = np.bincount(codes, minlength=classes)[:, None]
    typical = np.zeros((classes, classes))
    for code in np.unique(codes):
        typical[code] = np.median(margins[codes == code, code], axis=0)
    imbalance = np.abs(counts - counts.T) / np.maximum(counts + counts.T, 1)
    return (typical - typical.T) / 2 * imbalance * (counts * counts.T > 0)


def fit_sharpness(margins: np.ndarray, codes: np.ndarray) -> float:
    """The factor from margins to log-odds that best predicts held-out subjects."""
    if not margins.any():
        return 1.0
    count, classes, _ = margins.shape
    # A few subjects who were all classified rightly do not prove that nobody is ever misjudged.
    doubt = 2 / (count + 2)
    targets = (1 - doubt) * np.eye(classes)[codes] + doubt / classes
    targets *= balanced_weights(codes)[:, None]
    unit = 1 / np.sqrt(np.mean(margins**2))

    def loss(log_factor: float) -> float:
        return -np.sum(targets * log_probabilities(unit * np.exp(log_factor) * margins))

    return float(unit * np.exp(minimize_scalar(loss, bounds=(-6, 4), method="bounded").x))


@storable("pairwise-svm")
class PairwiseSVM(ClassifierMixin, BaseEstimator):
    """One SVM for each pair of classes. Every class weighs the same, however rare it is.

    The fitted model is plain arrays, and the predicted class is the most probable one.

    Parameters
    ----------
    kernel : "linear" (squared hinge loss, linear in the subjects) or "rbf".
    C : the cost of a margin violation. Smaller values regularise more.
    standardize : whether to scale each feature to unit variance.
    """

    def __init__(self, kernel: str = "rbf", C: float = 1.0, standardize: bool = True) -> None:
        self.kernel = kernel
        self.C = C
        self.standardize = standardize

    def fit(self, X: ArrayLike, y: ArrayLike, trials: Iterable[Trial] | None = None) -> Self:
        """`trials` calibrate the probabilities, and are needed if `X` was made with the labels.

        Each is a mask of subjects to test, and what `X` would be had their labels been unknown.
        """
        if self.kernel not in KERNELS:
            raise InputError(f"kernel must be one of {KERNELS}, not {self.kernel!r}.")
        X = np.asarray(X, dtype=float)
        self.classes_, codes = encode_classes(y)
        balance = balanced_weights(codes)
        self.mean_ = np.average(X, axis=0, weights=balance)
        spread = np.sqrt(np.average((X - self.mean_) ** 2, axis=0, weights=balance))
        self.scale_ = np.where(self.standardize & (spread > 1e-9), spread, 1.0)
        self._fit_pairs(X, codes, self.C)
        self._calibrate(trials or [(tested, X) for tested in calibration_folds(codes)], codes)
        return self

    def margins(self, X: ArrayLike) -> np.ndarray:
        """(subject, class, rival): positive where the class beats the rival."""
        check_is_fitted(self)
        basis = self._scaled(X)
        if self.support_ is None:
            return self._by_rival(basis @ self.weights_.T + self.intercepts_)
        blocks = (basis[rows] for rows in gen_batches(len(basis), KERNEL_ROWS))
        by_pair = np.vstack([rbf_kernel(rows, self.support_) @ self.weights_.T for rows in blocks])
        return self._by_rival(by_pair + self.intercepts_)

    def gradients(self, X: ArrayLike) -> np.ndarray:
        """(subject, feature, class, rival): the derivatives of `margins`."""
        scaled = self._scaled(X)
        if self.support_ is None:
            slopes = np.broadcast_to(self.weights_.T, (len(scaled), *self.weights_.T.shape))
        else:
            pulls = rbf_kernel(scaled, self.support_)[:, :, None] * self.weights_.T
            slopes = self.support_.T @ pulls - scaled[:, :, None] * pulls.sum(1, keepdims=True)
            slopes *= 2 / scaled.shape[1]
        return self._by_rival(slopes / self.scale_[:, None])

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return np.exp(log_probabilities(self.margins(X) * self.sharpness_))

    def predict(self, X: ArrayLike) -> np.ndarray:
        most_probable = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_probable]

    @property
    def parameters_(self) -> int:
        support = 0 if self.support_ is None else self.support_.size
        scaling = self.mean_.size * (1 + self.standardize)
        return self.weights_.size + self.intercepts_.size + support + scaling + 1

    def _scaled(self, X: ArrayLike) -> np.ndarray:
        return (np.asarray(X, dtype=float) - self.mean_) / self.scale_

    def _by_rival(self, by_pair: np.ndarray) -> np.ndarray:
        classes = len(self.classes_)
        first, second = np.triu_indices(classes, 1)
        table = np.zeros((*by_pair.shape[:-1], classes, classes))
        table[..., first, second] = by_pair
        table[..., second, first] = -by_pair
        return table

    def _fit_pairs(self, X: np.ndarray, codes: np.ndarray, C: float) -> None:
        X = self._scaled(X)
        costs = C * balanced_weights(codes)
        fit_pair = _fit_linear if self.kernel == "linear" else _fit_rbf
        weights, intercepts = zip(
            *(
                fit_pair(X, np.isin(codes, pair), codes == pair[0], costs)
                for pair in combinations(range(len(self.classes_)), 2)
            ),
            strict=True,
        )
        self.weights_, self.intercepts_ = np.array(weights), np.array(intercepts)
        self.support_ = None
        if self.kernel == "rbf":
            supports = self.weights_.any(axis=0)
            self.support_, self.weights_ = X[supports], self.weights_[:, supports]

    def _calibrate(self, trials: Iterable[Trial], codes: np.ndarray) -> None:
        classes = len(self.classes_)
        margins, scored = np.zeros((len(codes), classes, classes)), np.zeros(len(codes), bool)
        for tested, X in trials:
            if not tested.any() or len(np.unique(codes[~tested])) < classes:
                continue
            # Standardising again would blow up a seed's output that hardly varies in this fold.
            inner = copy(self)
            if not self.standardize:
                inner.mean_, inner.scale_ = np.zeros(X.shape[1]), np.ones(X.shape[1])
            # The same total cost keeps the margins on the scale of the final model's.
            inner._fit_pairs(X[~tested], codes[~tested], self.C / np.mean(~tested))
            margins[tested] = inner.margins(X[tested])
            scored |= tested
        bias = majority_bias(margins[scored], codes[scored])
        self.intercepts_ -= bias[np.triu_indices(classes, 1)]
        self.sharpness_ = fit_sharpness(margins[scored] - bias, codes[scored])


def _fit_linear(
    X: np.ndarray, rows: np.ndarray, positive: np.ndarray, costs: np.ndarray
) -> tuple[np.ndarray, float]:
    # liblinear shrinks the intercept too, so put the origin midway between the two classes.
    middle = np.average(X[rows], axis=0, weights=costs[rows])
    svm = LinearSVC(dual=False, tol=1e-6).fit(X[rows] - middle, positive[rows], costs[rows])
    return svm.coef_[0], svm.intercept_[0] - svm.coef_[0] @ middle


def _fit_rbf(
    X: np.ndarray, rows: np.ndarray, positive: np.ndarray, costs: np.ndarray
) -> tuple[np.ndarray, float]:
    svm = SVC(gamma="auto").fit(X[rows], positive[rows], costs[rows])
    weights = np.zeros(len(X))
    weights[np.flatnonzero(rows)[svm.support_]] = svm.dual_coef_[0]
    return weights, svm.intercept_[0]
