from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest

import ssl_dask as sd
from ssl_dask.evaluation import reproduce
from ssl_dask.evaluation.folds import Fold
from ssl_dask.evaluation.paper import bench, reproduction
from ssl_dask.evaluation.paper.experiments import GUIDED, sample_evenly
from ssl_dask.evaluation.paper.fields import SharedFields
from ssl_dask.evaluation.sample import read_sample
from ssl_dask.model.folds import fold_fields
from tests.evaluation.toys import toy_fields


@pytest.fixture
def no_torch(monkeypatch):
    monkeypatch.setattr(reproduction, "find_spec", lambda name: None)


def test_subsets_are_nested_and_even_by_class_and_fold():
    labels = pd.Series(np.repeat(list("ABCDE"), 20), [f"s{n}" for n in range(100)])
    folds = [Fold(0, n, [], list(labels.index[n::5])) for n in range(5)]
    half, most, everyone = (sample_evenly(labels, folds, share, 0) for share in (0.5, 0.75, 1))
    assert half < most < everyone == set(labels.index)
    for subset, each in ((half, 2), (most, 3)):
        for fold in folds:
            assert labels[[*subset & set(fold.test)]].value_counts().tolist() == [each] * 5


def test_table2_has_every_method_on_the_same_folds(tmp_path):
    pytest.importorskip("torch")
    fields = toy_fields((8, 8))
    fields[1] = fields[0].values
    reproduce(fields, tmp_path, only=["table2", "figure2"], folds=2, epochs=1, grid=(6, 6, 4))
    table = pd.read_csv(tmp_path / "table2.csv")
    assert list(table.columns[:4]) == ["method", "fraction", "accuracy", "parameters"]
    table = table.set_index(["method", "fraction"])
    published = table["paper_accuracy"].dropna()
    assert len(published) == 16 and published["SSL w/o IC", 0.75] == 0.87
    assert table["subjects"]["Default preset"].tolist() == [16, 12, 8]
    assert table["subjects"]["SSL, no duplicates", 1] == 15
    assert table["grid"]["ResNet 3D CNN", 1] == "6×6×4"
    assert table["parameters"]["SSL w/o CE-FS", 1] > table["parameters"]["SSL", 1]
    assert (table[["fit_cpu_seconds", "peak_mb"]] > 0).all(axis=None)

    rows = pd.read_csv(tmp_path / "table2_predictions.csv")
    assert (rows.groupby("subject")["fold"].nunique() == 1).all()
    right = (rows["label"] == rows["predicted"]).groupby([rows["method"], rows["fraction"]]).mean()
    assert table["accuracy"].to_dict() == pytest.approx(right.to_dict())
    assert "paper 0.95" in (tmp_path / "table2.md").read_text()
    assert pd.read_csv(tmp_path / "figure2.csv")["panel"].nunique() == 4
    assert (tmp_path / "figure2.png").read_bytes().startswith(b"\x89PNG")
    assert not (tmp_path / "table3.csv").exists()


def test_table3_shares_work_exactly_and_says_what_the_networks_need(tmp_path, no_torch):
    fields = toy_fields((6, 6), signal=0.05)
    result = reproduce(fields, tmp_path, only="table3", folds=2)
    table = result.tables["table3"]
    assert list(table.columns[:3]) == ["method", "layers", "accuracy"]
    assert table["layers"].tolist() == [3, 4, 5, 6, 7, 8]
    assert "pip install" in result.markdown
    shared = pd.read_csv(tmp_path / "table3_predictions.csv").query("layers == 4")
    alone = sd.evaluate(fields, folds=2, classifier=sd.SSLClassifier("paper", layers=4))
    np.testing.assert_allclose(shared.sort_values("subject")["p_A"], alone.predictions["p_A"], 1e-6)


def test_an_interrupted_run_repeats_only_the_unfinished_fit(tmp_path, no_torch, monkeypatch):
    calls, run_trial = [], bench.run_trial

    def fail_fourth(*arguments):
        calls.append(None)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return run_trial(*arguments)

    monkeypatch.setattr(bench, "run_trial", fail_fourth)
    fields = toy_fields((8, 8))
    with pytest.raises(KeyboardInterrupt):
        reproduce(fields, tmp_path / "out", only="figure2", folds=2)
    reproduce(fields, tmp_path / "out", only="figure2", folds=2)
    assert len(calls) == 3 * 2 + 1


def test_guided_fields_from_the_default_presets_equal_a_registration_of_their_own(hearts):
    train, test = hearts[:1], hearts[1:2]
    template = sd.CardiacClassifier("paper")
    with ExitStack() as stores, fold_fields(template, train, test) as (_, _, expected, _):
        shared = SharedFields(read_sample(train + test), "NOR", (4, 4, 4), stores)
        fields = shared.get(GUIDED, Fold(0, 0, train.ids, test.ids)).test
        np.testing.assert_array_equal(fields, expected)
        assert fields["label"].values.tolist() == test.labels
