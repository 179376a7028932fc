"""Whatever the bytes, the outcome is a result or an InputError."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ssl_dask.cohort import read_cohort
from ssl_dask.cohort.cells import tidy
from ssl_dask.cohort.manifest import write_manifest
from ssl_dask.errors import InputError
from tests.cohort.phantoms import IMAGES, save_acdc, save_dicom, save_pair
from tests.cohort.test_images import save_itk

pytestmark = pytest.mark.filterwarnings("ignore")

fuzz = settings(max_examples=100, derandomize=True, deadline=None, database=None)
fuzz = settings(fuzz, suppress_health_check=list(HealthCheck))
PIECES = st.binary(min_size=1, max_size=4) | st.sampled_from(
    [b'"', b",", b"\n", b"\0", b"-1", b"nan", b"9999", b"\xff\xff\xff\x7f", b"\0\0\0\0", b"~"]
)
EDITS = st.lists(st.tuples(st.integers(0, 1000), PIECES), min_size=1, max_size=4)


def survives(root, path, reach=None):
    """Overwrite a few places in the first `reach` bytes of `path`, then read and load `root`."""
    original = path.read_bytes()

    @fuzz
    @given(EDITS)
    def attempt(edits):
        content = bytearray(original)
        for place, piece in edits:
            start = place * (reach or len(original)) // 1000
            content[start : start + len(piece)] = piece
        path.write_bytes(content)
        with suppress(InputError):
            for subject in read_cohort(root):
                assert subject.id and subject.stamp
                scan = subject.load()
                assert np.isfinite(scan.images).all() and np.linalg.det(scan.affine) > 0

    assert read_cohort(root)[0].load().images.any()
    attempt()


def with_manifest(folder, suffix=".nii", table="manifest.csv"):
    files = save_pair(folder, save=save_itk, suffix=suffix)
    names = {column: path.name for column, path in files.items()}
    frame = pd.DataFrame([{"subject": "a", **names, "height": 170, "ed_frame": 1, "group": "g"}])
    (frame.to_csv if table.endswith("csv") else frame.to_excel)(folder / table, index=False)
    return files


@pytest.mark.parametrize("table", ["manifest.csv", "manifest.xlsx"])
def test_manifests(tmp_path, table):
    with_manifest(tmp_path, table=table)
    survives(tmp_path, tmp_path / table)


def test_info(tmp_path):
    survives(tmp_path, save_acdc(tmp_path / "p") / "Info.cfg")


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".mha"])
def test_image_headers(tmp_path, suffix):
    survives(tmp_path, with_manifest(tmp_path, suffix)["ed"], 352)


def test_dicom_headers(tmp_path):
    path = save_dicom(tmp_path, IMAGES[:3, :, :, :4])[3, 2]
    survives(tmp_path, path, path.stat().st_size - IMAGES[0, :, :, 0].nbytes)


TEXT = st.text("=+-@';,|\"\\ #01aé€ނ心")
TEXT = TEXT.map(tidy).filter(bool)


@fuzz
@given(TEXT, TEXT, TEXT)
def test_any_text_comes_back_from_a_written_manifest(tmp_path_factory, name, label, note):
    row = {"subject": name, "label": label, "cine": "/scans/a.nii", "note": note}
    cohort = read_cohort(pd.DataFrame([row]))
    path = tmp_path_factory.mktemp("written") / "found.csv"
    write_manifest(cohort, path)
    assert read_cohort(path) == cohort
