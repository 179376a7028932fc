import dask.array as da
import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.linear_model import Ridge

from ssl_dask.supervised import LabelAssistedRegression
from ssl_dask.supervised.classes import balanced_weights
from ssl_dask.supervised.lag import cluster_targets


def table(codes, features, seed=0):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=(len(codes), features)) + codes[:, None] / 2).astype("f4")


def plain_lag(train, codes, test, clusters):
    """PixelHop's LAG, on the features themselves."""
    train, test = train.astype(float), test.astype(float)
    targets = np.zeros((len(train), clusters * (codes.max() + 1)))
    for code in np.unique(codes):
        own = train[codes == code]
        seeds = KMeans(clusters, n_init=3, random_state=0).fit(own).cluster_centers_
        distances = np.linalg.norm(own[:, None] - seeds, axis=2)
        near = np.exp(-5 * distances / (distances.min(axis=1, keepdims=True) + 1e-5))
        columns = np.arange(clusters) + code * clusters
        targets[np.ix_(codes == code, columns)] = near / near.sum(axis=1, keepdims=True)
    mean = train.mean(axis=0)
    coefficients = np.linalg.lstsq(train - mean, targets - targets.mean(axis=0), rcond=1e-8)[0]
    return (test - mean) @ coefficients + targets.mean(axis=0)


@pytest.mark.parametrize(
    ("features", "chunks", "offset"),
    [(6, None, 0), (5000, None, 0), (5000, (7, 900), 0), (300, (1, 300), 100)],
)
def test_equals_kmeans_and_least_squares_on_the_features(features, chunks, offset):
    codes = np.repeat([0, 1, 2], 12)
    train, test = table(codes, features) + offset, table(codes, features, 1) + offset
    given = da.from_array(train, chunks) if chunks else train
    lag = LabelAssistedRegression(clusters=3).fit(given, codes)
    np.testing.assert_allclose(lag.transform(test), plain_lag(train, codes, test, 3), atol=2e-4)


@pytest.mark.parametrize("features", [5, 60])
@pytest.mark.parametrize("ridge", [0.0, 0.2])
def test_held_out_outputs_equal_refitting_without_each_subject(features, ridge):
    codes = np.repeat([0, 1, 2], [12, 6, 3])
    X, weights, targets = (
        table(codes, features).astype(float),
        balanced_weights(codes),
        np.eye(3)[codes],
    )
    lag = LabelAssistedRegression(1, ridge)
    fitted, held_out = lag.fit_outputs(X, codes)
    np.testing.assert_allclose(fitted, lag.transform(X), atol=1e-5)
    penalty = ridge * weights @ np.sum((X - np.average(X, 0, weights)) ** 2, axis=1) + 1e-7
    for one in range(len(X)):
        rest = np.arange(len(X)) != one
        refit = Ridge(penalty, solver="svd").fit(X[rest], targets[rest], weights[rest])
        departure = refit.predict(X[[one]])[0] - np.average(targets[rest], 0, weights[rest])
        np.testing.assert_allclose(held_out[one], departure + 1 / 3, atol=1e-5)


def test_held_out_outputs_do_not_give_the_label_away():
    codes = np.repeat([0, 1], 5)
    _, held_out = LabelAssistedRegression(1, 1e9).fit_outputs(table(codes, 20), codes)
    np.testing.assert_allclose(held_out, 0.5, atol=1e-6)


def test_automatic_ridge_shrinks_noise_more_than_signal():
    codes = np.repeat([0, 1], 40)
    signal = LabelAssistedRegression(1, "auto").fit(table(4 * codes, 30), codes)
    noise = LabelAssistedRegression(1, "auto").fit(table(0 * codes, 30), codes)
    assert noise.ridge_ > 5 * signal.ridge_


def test_rare_classes_get_fewer_clusters():
    codes = np.repeat([0, 1, 2], [85, 30, 5])
    targets = cluster_targets(table(codes, 4), codes, 5)
    assert [targets[codes == code].any(axis=0).sum() for code in range(3)] == [5, 2, 1]
    np.testing.assert_allclose(targets.sum(axis=1), 1, rtol=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("standardize", [False, True])
def test_copies_and_constant_features_are_harmless(standardize):
    codes = np.repeat([0, 1], 4)
    copies = np.repeat(table(codes, 50)[::2], 2, axis=0)
    lag = LabelAssistedRegression(standardize=standardize)
    assert lag.fit(copies, codes).transform(copies).shape == (8, 4)
    assert np.abs(lag.coef_).max() < 1
    np.testing.assert_allclose(lag.fit(copies * 0 + 3, codes).transform(copies), 0.5)
