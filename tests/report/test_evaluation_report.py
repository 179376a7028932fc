import base64
import re
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import ssl_dask as sd
from ssl_dask import report, storage
from ssl_dask.anatomy.generated import generate_heart
from ssl_dask.errors import InputError
from tests.anatomy.scans import subject_of


def titles(page):
    return set(re.findall(r'alt="([^"]+)"', page))


def test_the_report_has_every_figure_and_names_the_refused(pages, result):
    page = (pages / "evaluation.html").read_text(encoding="utf-8")
    assert titles(page) == {
        "Confusion matrix",
        "ROC curves",
        "Calibration",
        "SSL beside the clinical indices",
        "Atlas",
        "Mean deformation",
        "Mean evidence",
        "First-layer Saab filters",
        "Energy",
        "Similarity",
        "Worst registrations",
    }
    assert f"<b>{result.accuracy:.3f}</b>" in page
    assert "Its image is missing." in page
    assert "not a medical device" in page


def test_figures_belong_to_no_pyplot_window_and_show_the_metrics(result):
    figure = report.plot_confusion(result)
    assert isinstance(figure, Figure)
    assert figure.canvas.manager is None
    counts = [str(n) for row in result.metrics["confusion"].values() for n in row.values()]
    assert [text.get_text() for text in figure.axes[0].texts] == counts
    legend = report.plot_roc(result).axes[0].get_legend()
    expected = [f"AUC {area:.3f}, {name}" for name, area in result.metrics["auc"].items()]
    assert [text.get_text() for text in legend.texts] == expected


def test_a_dilated_class_moves_outwards_from_the_atlas(result):
    tiles = result.exhibits.deformation
    column = tiles.columns.index("DCM")
    wall = tiles.tissues[1, column, 1]
    outwards = np.argwhere(wall) - np.argwhere(wall).mean(axis=0)
    assert np.mean(np.sum(tiles.arrows[1, column][:, wall].T * outwards, axis=1) > 0) > 0.9


def test_the_least_similar_subjects_are_the_ones_pictured(result):
    ranked = result.subjects.dropna(subset="similarity").sort_values("similarity")
    worst = result.exhibits.worst
    assert [tiles.rows[0] for _, tiles in worst] == ranked["subject"].tolist()
    np.testing.assert_allclose([value for value, _ in worst], ranked["similarity"], atol=1e-4)
    merged = result.exhibits.with_worst([(0.0, worst[0][1]), (1.0, worst[0][1])]).worst
    assert [value for value, _ in merged] == [0.0, worst[0][0], worst[1][0]]


def test_exhibits_survive_a_checkpoint(result, tmp_path):
    storage.save(result.exhibits, tmp_path / "saved", "model")
    saved = storage.load(tmp_path / "saved", "model")
    np.testing.assert_array_equal(saved.evidence.values, result.exhibits.evidence.values)


def test_ten_thousand_subjects_make_a_page_of_much_the_same_size(result, pages):
    rng = np.random.default_rng(0)
    ids = [f"subject{number}" for number in range(10_000)]
    rows = result.scored.dropna(subset="predicted").sample(len(ids), replace=True, random_state=0)
    chances = {f"p_{name}": rng.random(len(ids)) for name in result.metrics["classes"]}
    rows = rows.assign(subject=ids, label=rng.permutation(rows["label"]), **chances)
    subjects = rows.assign(similarity=rng.random(len(ids)), warning="A warning.")
    large = replace(result, predictions=rows.reset_index(drop=True), subjects=subjects)
    page = report.evaluation_report(large)
    assert len(page) < (pages / "evaluation.html").stat().st_size + 100_000 < 1_500_000
    assert "And 9,981 more" in page


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("shape", "preset"), [((3, 10, 9, 4, 2), "paper"), ((2, 140, 6, 1, 2), "default")]
)
def test_bare_fields_with_awkward_names_get_a_report(bare_fields, shape, preset):
    result = sd.evaluate(bare_fields(shape), folds=2, preset=preset)
    with matplotlib.rc_context({"text.usetex": True}):
        page = report.evaluation_report(result)
    assert {"Confusion matrix", "Mean deformation", "Mean evidence"} <= titles(page)
    assert not {"Atlas", "Similarity"} & titles(page)
    assert "<script" not in page
    assert "<i>" not in page
    assert "&lt;script&gt;alert(1)" in page
    confusion = base64.b64decode(re.search(r"svg\+xml;base64,([^\"]+)", page)[1])
    assert r"$\bad{$ 心" in "".join(ElementTree.fromstring(confusion).itertext())
    with pytest.raises(InputError, match="no atlas"):
        report.plot_atlas(result.exhibits)


def test_a_cohort_that_is_refused_whole_still_gets_a_report(model, tested, tmp_path):
    with pytest.raises(InputError, match="lost: Its image is missing"):
        sd.evaluate(tested[:1], model=model)
    tiny = replace(generate_heart("NOR", 77).scan, affine=np.diag([0.3, 0.3, 3, 1]))
    result = sd.evaluate([subject_of(tiny, tmp_path, "tiny", label="NOR")], model=model)
    assert pd.isna(result.predictions["predicted"]).all()
    assert "No heart was found" in report.evaluation_report(result)


def test_notebooks_show_atlases_and_models(model):
    assert "data:image/webp" in model.atlas_._repr_html_()
    assert "DCM, HCM, NOR" in model._repr_mimebundle_(include=None, exclude=None)["text/html"]
    unfitted = sd.CardiacClassifier(controls="<u>")._repr_html_()
    assert "not yet fitted" in unfitted
    assert "<u>" not in unfitted


def test_matplotlib_is_imported_only_to_draw():
    code = "import sys, ssl_dask.report.pages; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
