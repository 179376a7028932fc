import numpy as np
import pytest

from ssl_dask.subspace import moments
from ssl_dask.subspace.anchors import solve_anchors
from ssl_dask.subspace.moments import merge_moments, union_moments
from ssl_dask.subspace.pooling import pooled_responses
from tests.subspace import reference


def random_case(seed):
    """A batch of any shape, down to one voxel, and a window that fits in it."""
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, [9, 20, 40] if seed % 2 else [9, 40, 5])
    window = tuple(rng.integers(1, np.minimum(shape, [3, 4, 6]) + 1).tolist())
    subjects, directions, channels = rng.integers(1, [4, 3, 5])
    batch = rng.normal(size=(subjects, directions, *shape, channels))
    batch += rng.normal(size=(subjects, directions, 1, 1, 1, channels))
    return rng, batch.astype(np.float32), window


@pytest.fixture(params=["lags", "windows"])
def either_route(request, monkeypatch):
    monkeypatch.setattr(moments, "lag_cycles", lambda *_: 0 if request.param == "lags" else np.inf)


def assert_moments(found, batch, window):
    mean, scatter = reference.mean_and_scatter(batch, window)
    np.testing.assert_allclose(found.mean, mean, rtol=1e-10, atol=1e-10)
    np.testing.assert_allclose(found.scatter, scatter, rtol=0, atol=1e-6 * found.unions)


@pytest.mark.usefixtures("either_route")
@pytest.mark.parametrize("offset", [0, 1e5])
def test_moments_equal_the_reference(offset):
    for seed in range(40):
        _, batch, window = random_case(seed)
        assert_moments(union_moments(batch + offset, window), batch + offset, window)


@pytest.mark.usefixtures("either_route")
def test_moments_of_a_region_with_many_runs_of_lines():
    batch = reference.smooth_fields((1, 1, 24, 23, 33, 2))
    assert_moments(union_moments(batch, (3, 3, 3)), batch, (3, 3, 3))


@pytest.mark.parametrize("seed", range(4))
def test_any_tree_of_merges_gives_the_same_moments(seed):
    rng = np.random.default_rng(seed)
    batch = reference.smooth_fields((12, 2, 6, 7, 8, 2), seed) + 1e4
    parts = [union_moments(part, (2, 3, 2)) for part in np.split(batch, [1, 2, 5, 6, 7, 9, 10])]
    while len(parts) > 1:
        rng.shuffle(order := np.arange(len(parts)))
        parts, count = [parts[index] for index in order], rng.integers(2, 5)
        parts = [merge_moments(*parts[:count]), *parts[count:]]
    assert parts[0].unions == 12 * 5 * 5 * 7
    assert_moments(parts[0], batch, (2, 3, 2))


@pytest.mark.parametrize("offset", [0, 1e5])
def test_pooled_responses_equal_the_reference(offset):
    for seed in range(40):
        rng, batch, window = random_case(seed)
        pool = tuple(rng.integers(1, 4, 3).tolist()) if seed % 3 else (2, 2, 2)
        size = np.prod(window) * batch.shape[-1]
        anchors = rng.normal(size=(batch.shape[1], rng.integers(1, 13), size)) / np.sqrt(size)
        anchors[:, 1:] -= anchors[:, 1:].mean(axis=2, keepdims=True)
        np.testing.assert_allclose(
            pooled_responses(batch + offset, anchors, window, pool),
            reference.pooled(batch + offset, anchors, window, pool),
            rtol=1e-6,
            atol=1e-5,
        )


@pytest.mark.parametrize("filters", [1, 2, 7, 12])
def test_anchors_equal_the_reference(filters):
    rows = np.random.default_rng(0).normal(size=(50, 12))
    scatter = rows.T @ rows
    anchors, energies = solve_anchors(scatter, filters)
    np.testing.assert_allclose(anchors, reference.anchors(scatter, filters), atol=1e-10)
    np.testing.assert_allclose(energies, ((rows @ anchors.T) ** 2).sum(axis=0) / (rows**2).sum())


@pytest.mark.parametrize("rank", [0, 3])
def test_rounding_does_not_choose_the_anchors_that_the_data_leave_open(rank):
    rows = np.random.default_rng(0).normal(size=(rank, 20))
    anchors, _ = solve_anchors(rows.T @ rows, 8)
    np.testing.assert_allclose(anchors @ anchors.T, np.eye(8), atol=1e-12)
    np.testing.assert_allclose(solve_anchors(3.3 * rows.T @ rows, 8)[0], anchors, atol=1e-10)
