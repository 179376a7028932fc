from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from ssl_dask.anatomy.generated import generate_heart
from ssl_dask.anatomy.indices import measure_indices
from ssl_dask.anatomy.outline import outline_subject
from ssl_dask.anatomy.tissue.calibration import UNEVENNESS
from ssl_dask.anatomy.tissue.distortion import distorted
from ssl_dask.cohort.scan import LV, MYOCARDIUM, RV
from tests.anatomy.scans import subject_of


@pytest.fixture(scope="module")
def scan():
    return generate_heart("NOR", 5001, rotation=0).scan


class Answering:
    """A tissue model that is sure of the masks it was given."""

    def __init__(self, masks):
        self.masks = masks

    def outline(self, scan):
        return self.masks, 0.99

    def calibrated(self, indices):
        return indices


def warnings_for(masks, scan, folder):
    subject = subject_of(replace(scan, masks=None), folder, "s")
    # Loading turns the axes, so take the masks through it too.
    masks = subject_of(replace(scan, images=masks + np.float32(0)), folder, "m").load(False).images
    return " ".join(outline_subject(subject, Answering(masks.astype("u1")), False).warnings)


def test_a_sound_outline_has_no_warning(scan, tmp_path):
    assert warnings_for(scan.masks, scan, tmp_path) == ""


def test_a_wall_that_is_open_in_half_of_the_slices_is_flagged(scan, tmp_path):
    masks = scan.masks.copy()
    lateral = masks[1, int(np.argwhere(masks[1] == LV)[:, 0].mean()) :, :, ::2]
    lateral[lateral == MYOCARDIUM] = 0
    assert "outline is uncertain" in warnings_for(masks, scan, tmp_path)


def test_an_rv_that_fills_as_the_lv_empties_is_flagged(scan, tmp_path):
    masks = scan.masks.copy()
    masks[0, ..., 2:][masks[0, ..., 2:] == RV] = 0
    assert "RV is larger at ES" in warnings_for(masks, scan, tmp_path)


def test_calibration_takes_the_bias_out_of_predicted_walls_only(fitted, hearts):
    model, ratios = fitted.atlas_.tissue_model, []
    for subject in hearts:
        drawn, predicted = (outline_subject(subject, model, use) for use in (True, False))
        ratios.append([drawn.measured[name] / predicted.measured[name] for name in UNEVENNESS])
    np.testing.assert_allclose(np.median(ratios, axis=0), 1)
    assert max(model.gains.values()) > 1.01
    for outline, names in ((drawn, UNEVENNESS), (predicted, ["lv_edv_ml", "lv_ef"])):
        plain = measure_indices(outline.scan.masks, outline.scan.spacing)
        assert all(outline.measured[name] == plain[name] for name in names)


@pytest.mark.parametrize("seed", range(3))
def test_a_distorted_scan_keeps_its_masks_on_its_tissues(scan, seed):
    ringed = replace(scan, images=(scan.masks == MYOCARDIUM).astype(np.float32))
    other = distorted(ringed, seed)
    wall = other.masks == MYOCARDIUM
    assert np.mean(wall != (scan.masks == MYOCARDIUM)) > 0.2 * wall.mean()
    assert other.images[wall].mean() > 0.8
    assert other.images[~ndimage.binary_dilation(wall)].mean() < 0.001
    assert not np.allclose(other.spacing, scan.spacing)
