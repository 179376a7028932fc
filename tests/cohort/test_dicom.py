import hashlib
import pickle
import shutil

import numpy as np
import pandas as pd
import pydicom
import pytest
from scipy.spatial.transform import Rotation

from ssl_dask.cohort import check, read_cohort
from ssl_dask.errors import SubjectError
from tests.cohort.phantoms import (
    ED,
    ES,
    FRAMES,
    IMAGES,
    OBLIQUE,
    SPACING,
    STRAIGHT,
    dicom_header,
    save_dicom,
)

FEW = IMAGES[[ED - 1, ES - 1], :, :, :4]


def load(folder):
    (subject,) = read_cohort(folder)
    return subject.load()


def assert_phantom(scan, notes=""):
    np.testing.assert_array_equal(scan.cine, IMAGES)
    np.testing.assert_allclose(scan.affine, OBLIQUE, atol=1e-3)
    assert scan.frames == (ED, ES)
    assert " ".join(scan.notes) == notes


def test_the_short_axis_cine_is_picked_from_a_study(tmp_path):
    save_dicom(tmp_path / "sa")
    other = IMAGES[::-1]
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_euler("x", 90, degrees=True).as_matrix()
    save_dicom(tmp_path / "four-chamber", other, OBLIQUE @ turn, slices=[0], series=6)
    save_dicom(tmp_path / "axial", np.tile(other[:8], 2), STRAIGHT, range(7), series=7)
    save_dicom(tmp_path / "late", np.tile(other[:1], 2), series=8)
    save_dicom(tmp_path / "tags", other, series=9, SeriesDescription="SA tagging")
    save_dicom(tmp_path / "phase", other, series=10, ImageType=["ORIGINAL", "PRIMARY", "P"])
    save_dicom(tmp_path / "overlay", other, series=11, ImageType=["DERIVED", "SECONDARY"])
    (tmp_path / "sa" / "notes.txt").write_text("not DICOM")
    assert read_cohort(tmp_path).ids == [tmp_path.name]
    assert_phantom(load(tmp_path))


def test_slices_as_separate_series_each_with_its_own_centre(tmp_path):
    for z, series in enumerate([12, 7, 9, 8, 20, 3]):
        shift = 2 * (z == 3)
        affine = OBLIQUE.copy()
        affine[:, 3] += shift * OBLIQUE[:, 0]
        save_dicom(tmp_path / str(series), np.roll(IMAGES, -shift, 1), affine, [z], series)
    np.testing.assert_array_equal(load(tmp_path).cine[:, 2:], IMAGES[:, 2:])


@pytest.mark.parametrize("again", [{"series": 6}, {"first": 100}])
def test_the_last_take_of_a_repeated_slice_is_used(tmp_path, again):
    spoilt = IMAGES.copy()
    spoilt[..., 2] //= 2
    save_dicom(tmp_path, spoilt)
    save_dicom(tmp_path, slices=[2], **again)
    assert_phantom(load(tmp_path), "The last take was used of each repeated slice: 3.")


def test_a_stack_planned_again_replaces_the_first(tmp_path):
    earlier = OBLIQUE.copy()
    earlier[:, 3] += 0.3 * OBLIQUE[:, 2]
    save_dicom(tmp_path, IMAGES[::-1], earlier, series=4)
    save_dicom(tmp_path)
    assert_phantom(load(tmp_path))


def test_copied_compressed_and_bare_files(tmp_path):
    paths = save_dicom(tmp_path)
    shutil.copy(paths[1, 1], tmp_path / "copy")
    dataset = pydicom.dcmread(paths[2, 2])
    dataset.compress(pydicom.uid.RLELossless)
    dataset.save_as(paths[2, 2])
    dataset = pydicom.dcmread(paths[3, 3])
    dataset.preamble, dataset.file_meta = None, pydicom.dataset.FileMetaDataset()
    dataset.save_as(paths[3, 3], implicit_vr=True)
    assert_phantom(load(tmp_path))


def test_an_enhanced_file(tmp_path):
    def group(**macros):
        outer = pydicom.Dataset()
        for name, tags in macros.items():
            setattr(outer, f"{name}Sequence", [pydicom.Dataset()])
            outer[f"{name}Sequence"][0].update(tags)
        return outer

    planes = [(z, t) for t in range(FRAMES)[::-1] for z in range(6)]
    dataset = dicom_header(SOPClassUID=pydicom.uid.EnhancedMRImageStorage)
    orientation = (OBLIQUE[:3, :2] / SPACING[:2]).T.round(6).ravel().tolist()
    dataset.SharedFunctionalGroupsSequence = [
        group(
            PlaneOrientation={"ImageOrientationPatient": orientation},
            PixelMeasures={"PixelSpacing": [3, 3]},
            PixelValueTransformation={"RescaleSlope": 0.5, "RescaleIntercept": 0},
        )
    ]
    dataset.PerFrameFunctionalGroupsSequence = [
        group(
            PlanePosition={"ImagePositionPatient": (OBLIQUE @ [0, 0, z, 1])[:3].round(4).tolist()},
            CardiacSynchronization={"NominalCardiacTriggerDelayTime": 40.0 * t},
        )
        for z, t in planes
    ]
    dataset.set_pixel_data(
        np.array([2 * IMAGES[t, :, :, z].T for z, t in planes]), "MONOCHROME2", 16
    )
    dataset.save_as(tmp_path / "cine.dcm", enforce_file_format=True)
    assert_phantom(load(tmp_path))


def test_a_missing_slice_is_interpolated_and_named(tmp_path):
    save_dicom(tmp_path, slices=[0, 1, 3, 4, 5])
    scan = load(tmp_path)
    np.testing.assert_allclose(scan.affine, OBLIQUE, atol=1e-3)
    np.testing.assert_array_equal(scan.cine[..., 2], IMAGES[..., [1, 3]].mean(axis=-1))
    assert scan.notes == ("Slice 3 is missing, and was interpolated from its neighbours.",)


@pytest.mark.parametrize(
    ("slices", "spoil", "cause"),
    [
        ([0, 1, 4, 5], None, "missing 2 slices in a row, after slice 2"),
        ([2], None, "no cine of 3 or more"),
        (None, lambda path: path.unlink(), "9 frames in slice 2"),
        (None, lambda path: path.write_bytes(path.read_bytes()[:-99]), "series 5 is truncated"),
        (None, lambda path: save_dicom(path.parent, FEW, series=9, PatientID="B"), "mixes"),
    ],
)
def test_faults_are_named_and_the_patient_is_not(tmp_path, slices, spoil, cause):
    paths = save_dicom(tmp_path, slices=slices)
    if spoil:
        spoil(paths[1, 4])
    with pytest.raises(SubjectError, match=cause) as caught:
        load(tmp_path)
    assert "quixote" not in str(caught.value).lower()


def test_repeat_studies_share_a_group_that_tells_nothing(tmp_path):
    save_dicom(tmp_path / "a", FEW, PatientSize=1.8, PatientWeight=77)
    save_dicom(tmp_path / "b" / "2020", FEW, StudyInstanceUID="1.4", PatientID="OTHER")
    save_dicom(tmp_path / "b" / "2021", FEW, StudyInstanceUID="1.5", PatientID="OTHER")
    save_dicom(tmp_path / "c" / "sa", FEW, StudyInstanceUID="1.6")
    for name, study in (("d", "1.7"), ("e", "1.8")):
        blank = {"PatientID": "ANONYMOUS", "PatientName": "", "StudyInstanceUID": study}
        save_dicom(tmp_path / name, FEW, **blank)
    cohort = read_cohort(tmp_path)
    assert cohort.ids == ["a", "b_2020", "b_2021", "c", "d", "e"]
    assert [subject.group for subject in cohort] == ["a", "b_2020", "b_2020", "a", None, None]
    assert (cohort["a"].height, cohort["a"].weight) == (180, 77)

    findings = check(cohort)
    assert findings.ok
    findings.write_manifest(tmp_path / "found.csv")
    assert read_cohort(tmp_path / "found.csv") == cohort
    everything = (pickle.dumps(findings) + (tmp_path / "found.csv").read_bytes()).lower()
    for secret in (b"quixote", b"alonso", b"hosp4471", b"19470929"):
        assert secret not in everything
    assert hashlib.sha256(b"HOSP4471").hexdigest()[:8].encode() not in everything

    listed = read_cohort(
        pd.DataFrame({"subject": [1, 2], "cine": [tmp_path / "a", tmp_path / "c"]})
    )
    assert [subject.group for subject in listed] == ["1", "1"]


def test_copies_of_a_study_are_subjects_and_a_telling_id_is_flagged(tmp_path):
    save_dicom(tmp_path / "a", FEW)
    shutil.copytree(tmp_path / "a", tmp_path / "Quixote_A")
    findings = check(read_cohort(tmp_path))
    assert findings.duplicates == [["Quixote_A", "a"]]
    assert [line[:9] for line in findings.warnings if "names the patient" in line] == ["Quixote_A"]


@pytest.mark.filterwarnings("error")
def test_sunnybrook(sunnybrook):
    cohort = read_cohort(sunnybrook)
    assert cohort.ids == ["SCD0000101", "SCD0000301"]
    contoured = [((19, 8), 12, 10), ((20, 7), 10, 8)]
    for subject, (frames, slices, thickness) in zip(cohort, contoured, strict=True):
        scan = subject.load()
        assert scan.cine.shape == (20, 256, 256, slices) and not scan.notes
        assert scan.spacing[2] == pytest.approx(thickness, abs=0.01)
        assert np.abs(np.subtract(scan.frames, frames)).max() <= 1
