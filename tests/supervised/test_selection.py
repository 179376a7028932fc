import dask.array as da
import numpy as np
import pytest
from scipy.stats import entropy

from ssl_dask.supervised import EntropySelector

CODES = np.repeat([0, 1, 2], [20, 12, 8])


def maps():
    """Noise, in which channel 3 tells the classes apart in a few voxels."""
    values = np.random.default_rng(0).normal(size=(len(CODES), 600, 5)).astype("f4")
    values[:, :40, 3] += 6 * CODES[:, None]
    return values


def equation_3(values):
    means = np.array([values[code == CODES].mean(axis=0) for code in range(3)], float)
    return entropy(np.abs(means - means.mean(axis=0)), axis=1).sum(axis=0)


def binned(values):
    weights = 1 / np.bincount(CODES)[CODES] / 3
    scores = np.zeros(values.shape[1:])
    for place in np.ndindex(scores.shape):
        joint = np.histogram2d(values[:, *place], CODES, (8, 3), weights=weights)[0]
        scores[place] = entropy(joint.ravel()) - entropy(joint.sum(axis=1))
    return scores.mean(axis=0)


@pytest.mark.parametrize(("method", "reference"), [("entropy", equation_3), ("binned", binned)])
def test_entropies_equal_the_plain_formula_for_any_chunks(method, reference):
    values, lazy = maps(), da.from_array(maps(), (9, 170, 2))
    expected = reference(values)
    for given in (values, lazy, values + 100):
        selector = EntropySelector(method).fit(given, CODES)
        np.testing.assert_allclose(selector.entropy_, expected, rtol=1e-4)
    assert selector.entropy_.argmin() == 3
    assert sorted(selector.channels_) == sorted(np.argsort(expected)[:3])
    kept = values[:, :, selector.channels_].reshape(len(values), -1)
    np.testing.assert_array_equal(selector.transform(lazy), kept)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["entropy", "binned"])
def test_a_constant_channel_ranks_last(method):
    values = maps()
    values[..., 0] = 0
    assert EntropySelector(method).fit(values, CODES).entropy_.argmax() == 0
