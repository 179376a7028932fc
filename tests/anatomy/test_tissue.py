from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from ssl_dask.anatomy.generated import generate_heart
from ssl_dask.anatomy.tissue import generic_tissue_model
from ssl_dask.anatomy.tissue.cleanup import ventricles_only
from ssl_dask.anatomy.tissue.network import Network, _gradients, pack, train_network
from ssl_dask.anatomy.tissue.view import level_axes
from ssl_dask.anatomy.tissue.windows import AROUND, Places, Window
from tests.anatomy.scans import EXACT_CHANGES, dice


@pytest.fixture(scope="module")
def scan():
    return generate_heart("NOR", 5001).scan


def test_windows_equal_plain_interpolation():
    random = np.random.default_rng(0)
    stack = random.random((3, 2, 4, 40, 40), np.float32)
    points = random.uniform(-140, 140, (2, 50)).astype(np.float32)
    frames = random.normal(size=(50, 4)).astype(np.float32)
    places = Places(random.integers(0, 8, 50), points, frames, random.integers(0, 8, (8, 4)))
    window = Window(2, AROUND, 3, 2, 1.5)
    rows = np.zeros((50, 2 + 3 * window.width), np.float32)
    assert window.read(stack, places, rows, 2) == rows.shape[1]

    for row, plane, point, frame in zip(rows, places.planes, points.T, frames, strict=True):
        taps = [r * frame[:2] + t * frame[2:] for t in (-0.75, 0.75) for r in (-1.5, 0, 1.5)]
        pixels = (point / 6.4 + 19.5 + taps).T
        expected = [
            ndimage.map_coordinates(channel[neighbour], pixels, order=1, mode="nearest")
            for channel in stack.reshape(3, 8, 40, 40)
            for neighbour in places.neighbours[plane, 1:]
        ]
        np.testing.assert_allclose(row, [0, 0, *np.ravel(expected)], atol=2e-3)


def test_gradients_equal_finite_differences():
    random = np.random.default_rng(0)
    weights = [random.normal(size=shape).astype(np.float32) for shape in [(5, 6), (6, 4)]]
    biases = [random.normal(size=size).astype(np.float32) for size in (6, 4)]
    features, labels = random.normal(size=(30, 5)).astype(np.float32) / 3, random.integers(0, 4, 30)
    gradients = _gradients(Network(tuple(weights), tuple(biases)), features, labels)

    def loss(w0, w1, b0, b1):
        scores = np.maximum(features @ w0 + b0, 0) @ w1 + b1
        return np.mean(np.log(np.exp(scores).sum(axis=1)) - scores[np.arange(30), labels])

    values = [array.astype(float) for array in weights + biases]
    for index, gradient in enumerate(gradients):
        step = random.normal(size=gradient.shape) * 1e-7
        moved = [array + step if i == index else array for i, array in enumerate(values)]
        assert loss(*moved) - loss(*values) == pytest.approx((gradient * step).sum(), rel=1e-2)


def test_a_network_learns_a_rule_that_no_line_can():
    features = np.random.default_rng(0).uniform(-1, 1, (20_000, 3)).astype(np.float32)
    labels = (features[:, 0] * features[:, 1] > 0).astype(np.uint8)
    network = train_network([(pack(features + 1), labels)])
    assert np.mean(network.activations(features + 1)[-1].argmax(axis=1) == labels) > 0.95


def test_the_shipped_model_outlines_a_new_generated_heart(scan):
    assert dice(generic_tissue_model().outline(scan)[0], scan.masks).min() > 0.75


def test_a_learned_model_outlines_a_new_heart(scan, fitted):
    assert dice(fitted.atlas_.tissue_model.outline(scan)[0], scan.masks).min() > 0.75


@pytest.mark.parametrize("change", EXACT_CHANGES)
def test_the_outline_follows_the_scan(scan, change):
    model = generic_tissue_model()
    expected = EXACT_CHANGES[change](replace(scan, masks=model.outline(scan)[0]))
    assert dice(model.outline(expected)[0], expected.masks).min() > 0.99


def test_thin_slices_are_outlined_as_well_as_thick_ones(scan):
    images, masks = (voxels.repeat(5, axis=-1) for voxels in (scan.images, scan.masks))
    thin = replace(scan, images=images, affine=scan.affine @ np.diag([1, 1, 0.2, 1]))
    assert dice(generic_tissue_model().outline(thin)[0], masks).min() > 0.7


def test_an_atrium_and_a_stray_blob_are_dropped():
    x, y = level_axes(0)
    radius = np.hypot(x[:, None], y)
    tissues = np.zeros((3, 2, 6, *radius.shape), np.float32)
    for z, (cavity, wall) in enumerate([(25, 2), (25, 8), (24, 8), (21, 8), (16, 8), (8, 8)]):
        tissues[2, :, z] = radius < cavity
        tissues[1, :, z] = (radius >= cavity) & (radius < cavity + wall)
    tissues[0, :, 3, :8, :8] = 1
    kept = ventricles_only(tissues)
    assert not kept[:, 0].any()
    np.testing.assert_array_equal(kept[:, 1:], tissues[1:, :, 1:].sum(axis=0) > 0)
