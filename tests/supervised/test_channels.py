import numpy as np
import pytest
import xarray as xr

from ssl_dask.supervised.channels import derive_channels, name_channels
from ssl_dask.supervised.regions import region_statistics, region_weights
from ssl_dask.supervised.space import FieldSpace

from .toys import X, Y, Z, hearts

SPACE = FieldSpace.of(hearts(["NOR"], 0))
WALL = np.moveaxis(SPACE.tissue[SPACE.box], -1, 0) == 2


def derive(ed, es, *names):
    batch = np.stack([ed, es], axis=-1)[None].astype("f4")
    return derive_channels(batch, name_channels(names, SPACE), SPACE)[0, ..., 0]


def test_a_uniform_stretch_gives_its_logarithms_whatever_the_rotation_and_shift():
    moved = (X + 1j * Y) * np.exp(0.4j) + 5
    ed, es = (np.array([(k * moved).real - X, (k * moved).imag - Y, 0.1 * Z]) for k in (1.2, 0.9))
    expected = {
        "ed_volume": 1.2**2 * 1.1,
        "ed_radial": 1.2,
        "es_circumferential": 0.9,
        "motion_radial": 0.9 / 1.2,
    }
    for values, ratio in zip(derive(ed, es, *expected), expected.values(), strict=True):
        np.testing.assert_allclose(values, np.log(ratio), atol=1e-5)


def test_pushing_the_wall_outwards_stretches_it_only_round_the_ring():
    radius = np.maximum(np.hypot(X, Y), 1)
    push = np.array([4 * X / radius, 4 * Y / radius, 0 * Z])
    radial, around = derive(push, push, "ed_radial", "ed_circumferential")
    wall = WALL[0]
    np.testing.assert_allclose(radial[wall], 0, atol=0.01)
    np.testing.assert_allclose(around[wall], np.log1p(4 / radius[SPACE.box][wall]), atol=0.01)


def test_the_wall_at_ed_is_matched_with_the_wall_at_es():
    ed, es = WALL
    assert es[ed].mean() < 0.6
    assert es.take(SPACE.systolic_voxels)[ed].mean() > 0.85


def test_region_statistics_ignore_where_a_lesion_is():
    masks = np.zeros((1, 1, 8, 4, 1))
    masks[..., :6, :, :] = 1
    pooled = xr.DataArray(masks[0, 0], {"x": range(8), "y": range(4), "z": [0]})
    values = np.full((2, 8, 4, 1), 1000, "f4")
    values[0, 1, 1], values[1, 4, 2], values[:, 7] = 1003, 1003, 990
    found = region_statistics(values.reshape(2, 1, -1, 1), region_weights(masks, pooled))
    for statistics in found:
        inside = values[0, :6].astype(float)
        assert statistics.ravel() == pytest.approx([inside.mean(), inside.std()], abs=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_region_statistics_equal_plain_weighted_ones(seed):
    rng = np.random.default_rng(seed)
    maps = rng.normal(10.0**seed, 1, (2, 3, 50, seed + 1)).astype("f4")
    weights = rng.random((3, 4, 50)) * (rng.random((3, 4, 50)) < 0.4)
    weights = (weights / weights.sum(axis=2, keepdims=True)).astype("f4")
    weights[:, -1] = 0
    found = region_statistics(maps, weights).reshape(2, 3, 2, 4, -1)
    assert not found[:, :, :, -1].any()
    for subject, direction, region in np.ndindex(2, 3, 3):
        values, shares = maps[subject, direction].astype(float), weights[direction, region]
        mean = np.average(values, 0, shares.astype(float))
        spread = np.sqrt(np.average((values - mean) ** 2, 0, shares.astype(float)))
        np.testing.assert_allclose(found[subject, direction, :, region], [mean, spread], rtol=1e-5)
