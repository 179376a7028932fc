import nibabel
import numpy as np
import pytest

import ssl_dask as sd
from ssl_dask.cohort import Subject, subject_bytes
from ssl_dask.cohort.sources import Cine, Pair


def subject(path, shape):
    nibabel.save(nibabel.Nifti1Image(np.zeros(shape, np.uint8), np.eye(4)), path)
    return Subject(path.name, Pair(path, path))


def test_a_scan_too_large_for_the_limit_is_refused_before_it_is_read(tmp_path):
    small = subject(tmp_path / "small.nii.gz", (64, 64, 8))
    large = subject(tmp_path / "large.nii.gz", (512, 512, 400))
    assert subject_bytes([small]) < 100e6 < 5e9 < subject_bytes([small, large])
    with sd.resources(memory_limit="4GB"), pytest.raises(sd.InputError, match="needs about"):
        sd.check(sd.Cohort([small, large]))


def test_faulty_files_are_left_for_loading_to_report(tmp_path):
    broken, lost = (subject(tmp_path / name, (64, 64, 8)) for name in ("a.nii", "b.nii"))
    broken.source.ed.write_bytes(b"not an image" * 100)
    lost.source.ed.unlink()
    assert subject_bytes([broken, lost]) == subject_bytes([])


def test_a_dicom_folder_is_not_opened_as_an_image(tmp_path, capfd):
    assert subject_bytes([Subject("study", Cine(tmp_path))]) > 300e6
    assert capfd.readouterr().err == ""
