import numpy as np
import pytest

import ssl_dask as sd
from ssl_dask.anatomy.pose import HEART_GRID, pose_scan
from ssl_dask.registration import GUIDED, Settings, groupwise, register_volumes, warp
from ssl_dask.registration.forces import forces
from tests.registration.shapes import GRID, reference_jacobian, ring, smooth_field, texture

INSIDE = np.s_[:, 6:-6, 6:-6, 2:-2]


def guided(fixed, moving, spacing=GRID.spacing):
    return register_volumes(
        fixed[0], moving[0], spacing, fixed_maps=fixed[1], moving_maps=moving[1], settings=GUIDED
    )


def dice(a, b):
    a, b = a > 0.5, b > 0.5
    return 2 * (a & b).sum(axis=(1, 2, 3)) / (a.sum(axis=(1, 2, 3)) + b.sum(axis=(1, 2, 3)))


def test_forces_equal_their_reference():
    fixed, warped = np.random.default_rng(0).normal(size=(2, 3, 7, 6, 5)).astype(np.float32)
    spacing = np.array([1, 2, 3], np.float32)
    slopes = np.array(np.gradient((fixed + warped) / 2, *spacing, axis=(1, 2, 3)))
    error = fixed - warped
    curvature = np.sum(slopes**2, axis=(0, 1)) + np.sum(error**2, axis=0) / (2 * 1.5) ** 2 + 0.1
    expected = np.sum(error * slopes, axis=1) / curvature
    found = forces(fixed, warped, spacing, 1.5, 0.1)
    assert np.allclose(found[:, 1:-1, 1:-1, 1:-1], expected[:, 1:-1, 1:-1, 1:-1], atol=1e-5)
    assert np.linalg.norm(found, axis=0).max() <= 1.5


@pytest.mark.parametrize("seed", range(3))
def test_a_known_field_is_found_despite_shading(seed):
    moving, true = texture(seed), smooth_field(seed)
    fixed = warp(moving[None], true, GRID.spacing)[0] * (300 + 2 * GRID.points[0]) + 1000
    error = register_volumes(fixed, moving, GRID.spacing) - true
    assert np.abs(error[INSIDE]).mean() < 0.25 * np.abs(true[INSIDE]).mean()


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_the_intensity_scale_does_not_matter(scale):
    fixed, moving = ring(18, 26)[0], ring(22, 28)[0]
    plain = register_volumes(fixed, moving, GRID.spacing)
    assert np.allclose(register_volumes(fixed * scale, moving, GRID.spacing), plain, atol=0.05)


@pytest.mark.parametrize("image", [texture(0), np.ones(GRID.shape)])
def test_a_volume_matches_itself_with_no_displacement(image):
    assert np.abs(register_volumes(image, image, GRID.spacing)).max() < 0.01


def test_an_initial_field_is_the_start():
    start = smooth_field(0)
    settings = Settings(iterations=(0, 1))
    blank = np.zeros(GRID.shape)
    u = register_volumes(blank, blank, GRID.spacing, settings=settings, initial=start)
    assert np.allclose(u[INSIDE], start[INSIDE], atol=0.1)


@pytest.mark.parametrize("seed", range(12))
def test_unrelated_noise_of_any_shape_never_folds(seed):
    rng = np.random.default_rng(seed)
    shape, spacing = rng.integers(2, 30, 3), rng.uniform(0.5, 8, 3)
    fixed, moving = ((rng.normal(size=shape), rng.random((2, *shape)).round()) for _ in range(2))
    assert reference_jacobian(guided(fixed, moving, spacing), spacing).min() > 0


# A smooth field blurs the jump in the Jacobian at a wall that is half or 2.5 times as thick.
@pytest.mark.parametrize(
    ("inner", "outer", "tolerance"), [(28, 33, 0.12), (18, 22, 0.2), (8, 28, 0.3)]
)
def test_guided_jacobians_track_the_true_volumes(inner, outer, tolerance):
    fixed, moving = ring(18, 26), ring(inner, outer)
    u = guided(fixed, moving)
    carried = np.sum(fixed[1] * reference_jacobian(u, GRID.spacing), axis=(1, 2, 3))
    assert carried == pytest.approx(moving[1].sum(axis=(1, 2, 3)), rel=tolerance)
    assert dice(fixed[1], warp(moving[1], u, GRID.spacing)).mean() > 0.9


def test_maps_on_one_side_only_are_refused():
    image, maps = ring(18, 26)
    with pytest.raises(ValueError, match="images and maps"):
        register_volumes(image, image, GRID.spacing, fixed_maps=maps)


def test_the_template_is_sharp_and_of_the_mean_size():
    images, maps = zip(*(ring(inner, inner + 8) for inner in (14, 16, 24)), strict=True)
    _, mean = groupwise(images, maps, GRID.spacing, GUIDED)
    assert dice(mean, ring(18, 26)[1]).min() > 0.9


def test_an_unguided_template_does_not_follow_its_maps():
    images, maps = zip(*(ring(inner, inner + 8) for inner in (14, 22)), strict=True)
    alone, none = groupwise(images, None, GRID.spacing)
    carrying, _ = groupwise(images, maps, GRID.spacing, guided=False)
    assert none is None
    assert np.array_equal(alone, carrying)


def test_real_hearts_of_each_disease_match_a_healthy_one(acdc):
    cohort = sd.read_cohort(acdc)
    ids = ["patient062", "patient002", "patient022", "patient082"]
    healthy, *others = (pose_scan(cohort[name].load())[1:] for name in ids)
    for other in others:
        for phase in range(2):
            fixed, moving = ([layers[phase] for layers in heart] for heart in (healthy, other))
            u = guided(fixed, moving, HEART_GRID.spacing)
            assert dice(fixed[1], warp(moving[1], u, HEART_GRID.spacing)).mean() > 0.85
            assert reference_jacobian(u, HEART_GRID.spacing).min() > 0
