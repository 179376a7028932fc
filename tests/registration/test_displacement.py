import numpy as np
import pytest
from scipy import ndimage

from ssl_dask.grid import Grid
from ssl_dask.registration import (
    compose,
    invert,
    jacobian_determinant,
    resample_field,
    unfold,
    warp,
)
from ssl_dask.registration.filters import get_filter
from tests.registration.shapes import GRID, reference_jacobian, reference_warp, smooth_field

INSIDE = np.s_[:, 8:-8, 8:-8, 3:-3]


def random_case(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(2, 12, 3).tolist())
    return rng, shape, tuple(rng.uniform(0.5, 7, 3).tolist())


@pytest.mark.parametrize("seed", range(20))
def test_kernels_equal_their_references(seed):
    rng, shape, spacing = random_case(seed)
    volumes, u = rng.normal(size=(2, *shape)), rng.normal(size=(3, *shape))
    far = 10 * u
    assert np.allclose(
        warp(volumes, far, spacing), reference_warp(volumes, far, spacing), atol=1e-4
    )
    assert np.allclose(jacobian_determinant(u, spacing), reference_jacobian(u, spacing), atol=1e-3)


@pytest.mark.parametrize("shape", [(130, 5, 7), (4, 101, 3), (3, 4, 150)])
def test_blocked_filters_equal_a_gaussian(shape):
    volumes = np.random.default_rng(0).normal(size=(2, *shape)).astype(np.float32)
    grid = Grid(shape, (1.0, 2.0, 1.5))
    expected = ndimage.gaussian_filter(volumes, (0, 3, 1.5, 2), mode="nearest", truncate=3)
    assert np.allclose(get_filter(grid, grid, 3.0)(volumes), expected, atol=1e-5)


@pytest.mark.parametrize("wild", [np.nan, np.inf, -np.inf, 1e30])
def test_a_wild_displacement_reads_nothing_outside(wild):
    warped = warp(np.ones((1, *GRID.shape)), np.full((3, *GRID.shape), wild), GRID.spacing)
    assert np.all((warped == 1) | np.isnan(warped))


def test_a_field_of_another_shape_is_refused():
    with pytest.raises(ValueError, match="cannot warp"):
        warp(np.ones((1, 4, 4, 4)), np.ones((3, 4, 4, 5)), (1, 1, 1))


def test_composing_is_warping_twice():
    u, v, spacing = smooth_field(0), smooth_field(1), GRID.spacing
    twice = warp(warp(GRID.points, u, spacing), v, spacing)
    assert np.allclose((GRID.points + compose(u, v, spacing))[INSIDE], twice[INSIDE], atol=0.01)


@pytest.mark.parametrize("u", [smooth_field(2), 0.8 * GRID.points, -0.6 * GRID.points])
def test_the_inverse_undoes_the_field(u):
    assert np.abs(compose(u, invert(u, GRID.spacing), GRID.spacing)).max() < 0.05


def test_resampling_keeps_a_linear_field():
    target = GRID.with_shape((100, 100, 64))
    assert np.allclose(
        resample_field(0.2 * GRID.points, GRID, target), 0.2 * target.points, 0, 1e-4
    )


@pytest.mark.parametrize("seed", range(10))
def test_no_resampled_field_folds(seed):
    rng, shape, spacing = random_case(seed)
    source = Grid(shape, spacing)
    target = source.with_shape((20, 21, 16))
    u = resample_field(rng.normal(size=(3, *shape)) * 10 ** rng.uniform(0, 2), source, target)
    assert reference_jacobian(u, target.spacing).min() > 0


def test_unfolding_changes_only_the_neighbourhood_of_a_fold():
    u = smooth_field(3, 1.0)
    assert unfold(u, GRID.spacing) is u
    u[0, 10, 10, 6] += 6
    mended = unfold(u, GRID.spacing)
    assert reference_jacobian(u, GRID.spacing).min() < 0
    assert reference_jacobian(mended, GRID.spacing).min() > 0
    assert np.array_equal(mended[:, 25:], u[:, 25:])
