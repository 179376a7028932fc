from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest

import ssl_dask as sd
from ssl_dask import report
from ssl_dask.anatomy.generated import generate_heart
from ssl_dask.anatomy.indices import INDICES
from ssl_dask.errors import InputError
from ssl_dask.report.terms import NAMES, readings


def test_the_report_has_every_part(pages):
    page = (pages / "subject.html").read_text(encoding="utf-8")
    for part in ("Probabilities", "end-systole (ES)", "Thickness", "Thickening", "Evidence"):
        assert f'{part}" width' in page
    assert "LV ejection fraction" in page
    assert "not a medical device" in page
    assert 'role="alert"' not in page


def test_a_refused_subject_gets_the_cause_and_no_diagnosis(pages):
    page = (pages / "lost.html").read_text(encoding="utf-8")
    assert "Its image is missing." in page
    assert "<img" not in page


def as_subject(scan, folder, stored):
    row = {"subject": "infarct"}
    for name, voxels in zip(
        ("ed", "es", "ed_mask", "es_mask"), (*scan.images, *scan.masks), strict=True
    ):
        row[name] = str(folder / f"{name}.nii")
        nibabel.save(nibabel.Nifti1Image(stored(voxels), scan.affine), row[name])
    return sd.read_cohort(pd.DataFrame([row]))[0]


@pytest.mark.parametrize(
    "stored", [np.asarray, lambda v: v.swapaxes(0, 1), lambda v: v[::-1, :, ::-1]]
)
def test_an_inferolateral_infarct_shows_there_however_the_scan_is_stored(model, tmp_path, stored):
    scan = generate_heart("MINF", 1, lesion_angle=35).scan
    case = report.examine(model, as_subject(scan, tmp_path, stored))
    assert case.segments.set_index("name")["ed_mm"].iloc[6:12].idxmin() == "mid inferolateral"
    rv, wall, lv = case.slices.tissues[0].astype(float).swapaxes(0, 1)
    assert lv[1].sum() > lv[-2].sum()
    assert np.nonzero(rv > 0.5)[1].mean() < np.nonzero(lv > 0.5)[1].mean()
    image = case.slices.values[0].astype(float)
    assert image[lv > 0.5].mean() > 1.5 * image[wall > 0.5].mean()


def test_a_warning_is_shown_and_the_phases_are_put_right(model, tested):
    source = tested[1].source
    swapped = replace(
        source, ed=source.es, es=source.ed, ed_mask=source.es_mask, es_mask=source.ed_mask
    )
    case = report.examine(model, replace(tested[1], source=swapped))
    ed, es = case.slices.tissues[:, :, -1].astype(float).sum(axis=(1, 2, 3))
    assert ed > es
    assert "exchanged" in case._repr_html_()
    bars = report.plot_contributions(case.explanation).axes[0].patches
    assert sum(bar.get_width() for bar in bars) == pytest.approx(case.explanation.score)


@pytest.mark.filterwarnings("error")
def test_ids_cannot_steer_or_share_a_file(bare_fields, tmp_path):
    fields = bare_fields(ids=["../<i>up", str(tmp_path / "root"), "a", "A", *"bcdefghi"])
    model = sd.CardiacClassifier().fit(fields)
    table = report.write_subject_reports(model, fields[:4], tmp_path / "reports")
    pd.testing.assert_frame_equal(table, model.diagnose(fields[:4]))
    written = list(tmp_path.rglob("*.html"))
    assert {path.parent for path in written} == {tmp_path / "reports"}
    assert len({path.name.lower() for path in written}) == 4
    for page in map(Path.read_bytes, written):
        assert b'alt="Evidence"' in page
        assert b"<script" not in page
        assert b"<i>" not in page


def test_only_our_own_reports_are_replaced(model, tested, tmp_path):
    for _ in range(2):
        report.write_subject_reports(model, tested[:1], tmp_path)
    (tmp_path / "lost.html").write_text("My notes")
    with pytest.raises(InputError, match="not one of our reports"):
        report.write_subject_reports(model, tested[:1], tmp_path)
    assert (tmp_path / "lost.html").read_text() == "My notes"


def test_indices_are_flagged_as_they_are_printed():
    assert tuple(NAMES) == INDICES
    reference = pd.DataFrame({"low": {"lv_ef": 0.55, "rv_ef": 0.5}, "high": 0.7})
    measured = pd.Series({"lv_ef": 0.548, "rv_ef": 0.3, "lv_mass_g": 120.2, "lv_edv_ml": np.nan})
    shown = [(row.value, row.controls, row.flag) for row in readings(measured, reference)]
    assert shown == [("55%", "55 to 70", ""), ("30%", "50 to 70", "low"), ("120 g", "", "")]


def test_a_plain_array_with_numbers_for_labels_gets_reports(bare_fields, tmp_path):
    array = bare_fields().values
    model = sd.CardiacClassifier().fit(array, [0, 1] * 6)
    report.write_subject_reports(model, array[:1], tmp_path)
    assert "<h2>Why 0</h2>" in (tmp_path / "0.html").read_text(encoding="utf-8")
