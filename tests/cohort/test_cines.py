import numpy as np
import pytest

from ssl_dask.errors import SubjectError
from tests.cohort.phantoms import (
    ED,
    ES,
    FRAMES,
    IMAGES,
    MASKS,
    PAIR,
    PAIR_MASKS,
    save_nifti,
    subject_of,
)


@pytest.fixture
def cine(tmp_path):
    return save_nifti(tmp_path / "cine.nii.gz", IMAGES)


@pytest.mark.parametrize("shift", range(FRAMES))
def test_frames_are_found_wherever_the_cycle_starts(tmp_path, shift):
    images = np.roll(IMAGES, shift, axis=0)
    scan = subject_of(cine=save_nifti(tmp_path / "cine.nii", images)).load()
    assert scan.frames == tuple((frame - 1 + shift) % FRAMES + 1 for frame in (ED, ES))
    np.testing.assert_array_equal(scan.images, PAIR)
    np.testing.assert_array_equal(scan.cine, images)


@pytest.mark.parametrize(("es", "frames"), [(6, (2, 6)), (None, (2, ES))])
def test_given_frames_are_never_open_to_revision(cine, es, frames):
    scan = subject_of(cine=cine, ed_frame=2, es_frame=es).load()
    assert scan.frames == frames and scan.cine is None
    np.testing.assert_array_equal(scan.images, IMAGES[np.subtract(frames, 1)])


def test_the_frames_drawn_on_are_ed_and_es(tmp_path, cine):
    drawn = MASKS * np.isin(np.arange(1, FRAMES + 1), (ED, ES))[:, None, None, None]
    mask = save_nifti(tmp_path / "gt.nii", drawn)
    scan = subject_of(cine=cine, ed_mask=mask, es_mask=mask).load()
    assert scan.frames == (ED, ES) and scan.cine is None
    np.testing.assert_array_equal(scan.masks, PAIR_MASKS)


def test_faults(tmp_path, cine):
    mask = save_nifti(tmp_path / "gt.nii", MASKS[0])
    frames = {"ed_frame": ED, "es_frame": ES}
    for columns, cause in [
        ({"ed_frame": 0}, "counted from 1"),
        ({"ed_frame": 11}, "10 frames, too few for frame 11"),
        ({"ed_frame": 4, "es_frame": 4}, "images are the same"),
        ({"cine": mask, **frames}, "is no cine"),
        ({"ed_mask": mask, **frames}, "Only one of"),
        ({"ed_mask": mask, "es_mask": mask, **frames}, "mask of both"),
        ({"ed_mask": mask, "es_mask": mask}, "Give ed_frame and es_frame"),
    ]:
        with pytest.raises(SubjectError, match=cause):
            subject_of(**{"cine": cine, **columns}).load()
