import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from ssl_dask.supervised import PairwiseSVM

pytestmark = pytest.mark.filterwarnings("error")
KERNELS = pytest.mark.parametrize("kernel", ["linear", "rbf"])


def blobs(counts, distance, seed):
    codes = np.repeat(np.arange(len(counts)), counts)
    return np.random.default_rng(seed).normal(size=(len(codes), 5)) + distance * np.eye(5)[
        codes
    ], codes


def test_rbf_margins_equal_scikit_learns():
    (X, y), (test, _) = blobs([20, 20, 8], 1.5, 0), blobs([5, 5, 5], 1.5, 1)
    svc = SVC(gamma="auto", class_weight="balanced", decision_function_shape="ovo")
    scaler = StandardScaler().fit(X, sample_weight=1 / np.bincount(y)[y])
    expected = svc.fit(scaler.transform(X), y).decision_function(scaler.transform(test))
    margins = PairwiseSVM().fit(X, y).margins(test)
    shifts = margins[:, *np.triu_indices(3, 1)] - expected
    np.testing.assert_allclose(shifts[:, 0], 0, atol=5e-3)  # Only unequal classes' boundaries move.
    np.testing.assert_allclose(shifts - shifts[0], 0, atol=5e-3)


@KERNELS
def test_gradients_equal_finite_differences(kernel):
    X, y = blobs([10, 10, 10], 2, 0)
    svm = PairwiseSVM(kernel).fit(3 * X, y)
    steps = 1e-5 * np.eye(5)
    slopes = (svm.margins(X[0] + steps) - svm.margins(X[0] - steps)) / 2e-5
    np.testing.assert_allclose(svm.gradients(X[:1])[0], slopes, atol=1e-6)


@KERNELS
@pytest.mark.parametrize("each", [2, 4, 30])
@pytest.mark.parametrize("distance", [0, 2, 4])
def test_confidence_matches_accuracy(kernel, each, distance):
    test, truth = blobs([200] * 3, distance, 100)
    gaps = []
    for seed in range(8):
        svm = PairwiseSVM(kernel).fit(*blobs([each] * 3, distance, seed))
        probabilities = svm.predict_proba(test)
        np.testing.assert_allclose(probabilities.sum(axis=1), 1)
        np.testing.assert_array_equal(svm.predict(test), probabilities.argmax(axis=1))
        gaps.append(probabilities.max(axis=1).mean() - svm.score(test, truth))
    # With a handful of subjects, doubt is the safe way to err.
    assert (-0.06 if each == 30 else -0.4) < np.mean(gaps) < 0.1


@KERNELS
def test_rare_classes_count_as_much(kernel):
    test, truth = blobs([200] * 3, 2.5, 1)
    svm = PairwiseSVM(kernel).fit(*blobs([170, 20, 10], 2.5, 0))
    assert balanced_accuracy_score(truth, svm.predict(test)) > 0.85


@KERNELS
@pytest.mark.parametrize("counts", [(1, 1), (6, 1), (4, 2, 1)])
def test_a_class_of_one_subject(kernel, counts):
    X, y = blobs(counts, 8, 0)
    assert PairwiseSVM(kernel).fit(X, y).score(X, y) == 1
