import numpy as np
import pytest
from scipy import ndimage

import ssl_dask as sd
from ssl_dask.anatomy.generated import generate_heart
from ssl_dask.anatomy.indices import measure_indices, tissue_volumes
from ssl_dask.anatomy.pose import HEART_GRID, pose_scan
from tests.anatomy.scans import EXACT_CHANGES


@pytest.fixture(scope="module")
def scan():
    return generate_heart("DCM", 3).scan


def posed(scan):
    return pose_scan(scan)[2]


@pytest.mark.parametrize("change", EXACT_CHANGES)
def test_a_heart_is_posed_alike_however_it_was_stored(scan, change):
    np.testing.assert_allclose(posed(EXACT_CHANGES[change](scan)), posed(scan), atol=1e-3)


def test_the_pose_keeps_volumes_and_puts_the_rv_at_minus_x(scan):
    tissues = posed(scan)
    volumes = tissues.sum(axis=(2, 3, 4)).T * np.prod(HEART_GRID.spacing) / 1000
    np.testing.assert_allclose(volumes, tissue_volumes(scan.masks, scan.spacing), rtol=0.03)
    rv, lv = ([np.average(p, weights=tissues[0, k]) for p in HEART_GRID.points] for k in (0, 2))
    assert rv[0] < -25 and abs(rv[1]) < 6
    assert np.hypot(*lv[:2]) < 3


def test_points_map_back_to_the_voxels_that_they_were_read_from(scan):
    changed = EXACT_CHANGES["reversed"](EXACT_CHANGES["flipped"](scan))
    pose = pose_scan(changed)[0]
    read = ndimage.map_coordinates(changed.masks[0], pose.to_scan(HEART_GRID.points), order=0)
    assert np.mean(read[posed(changed)[0, 2] > 0.9] == 3) > 0.99


def test_indices_of_a_cylinder():
    x, y = np.mgrid[-60:60:0.8, -60:60:1.2]
    labels = np.zeros((2, *x.shape, 5), np.uint8)
    for phase, (cavity, wall) in enumerate([(25, 8), (15, 13)]):
        labels[phase][np.hypot(x, y) < cavity + wall] = 2
        labels[phase][np.hypot(x, y) < cavity] = 3
        labels[phase][(x < -41 - 9.6 * phase)] = 1
    indices = measure_indices(labels, (0.8, 1.2, 10))
    expected = {
        "lv_edv_ml": np.pi * 25**2 * 0.05,
        "lv_ef": 1 - (15 / 25) ** 2,
        "rv_ef": 0.5,
        "lv_mass_g": np.pi * (33**2 - 25**2) * 0.05 * 1.05,
        "ed_wall_mean_mm": 8,
        "thickening_mean_mm": 5,
    }
    assert {name: indices[name] for name in expected} == pytest.approx(expected, rel=0.04)
    assert indices["es_wall_spread_mm"] < 0.5


def test_every_acdc_heart_is_found_base_first_and_unmirrored(acdc):
    poses = [pose_scan(subject.load())[0] for subject in sd.read_cohort(acdc)]
    assert len({(pose.marks.towards_apex, pose.mirrored) for pose in poses}) == 1
