import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import ssl_dask as sd
from ssl_dask.evaluation import trials
from tests.evaluation.toys import toy_fields


@pytest.fixture
def fits(monkeypatch):
    """The subjects and the atlas of every model that is fitted."""
    seen, fit_fields = [], sd.CardiacClassifier.fit_fields

    def spy(self, fields, atlas, *others):
        seen.append((set(fields["subject"].values), atlas))
        return fit_fields(self, fields, atlas, *others)

    monkeypatch.setattr(sd.CardiacClassifier, "fit_fields", spy)
    return seen


@pytest.fixture(scope="module")
def model():
    return sd.CardiacClassifier().fit(toy_fields(scan=[f"t{n}" for n in range(30)]))


def test_the_files_hold_the_result(tmp_path):
    fields = toy_fields(site=["north", "=south"] * 15)
    result = sd.evaluate(fields, folds=3, repeats=2, by="Site", out=tmp_path / "run")
    table = pd.read_csv(tmp_path / "run/predictions.csv")
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert ",".join(table.columns).startswith(
        "subject,repeat,fold,label,predicted,p_A,p_B,p_C,mask_used,predicted_ssl,predicted_indices"
    )
    assert table["subject"].tolist() == 2 * fields["subject"].values.tolist()
    assert metrics["accuracy"] == result.accuracy == (table["label"] == table["predicted"]).mean()
    assert result.accuracy > 0.9
    assert {site: part["subjects"] for site, part in metrics["by"].items()} == {
        "north": 15,
        "=south": 15,
    }
    assert metrics["parameters"] == metrics["parameter_counts"]["total"] > 0
    assert "No tested subject's mask was used." in result.summary()
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_shuffled_labels_give_chance():
    fields = toy_fields((20, 20, 20))
    shuffled = np.random.default_rng(0).permutation(fields["label"].values)
    result = sd.evaluate(fields.assign_coords(label=("subject", shuffled)), folds=3)
    assert result.accuracy < 1 / 3 + 3 * np.sqrt(2 / 9 / 60)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_held_out_subject_has_no_say_in_its_fold_mates_diagnoses(preset):
    fields = toy_fields((6, 6), signal=0.05, fold=[0, 1] * 6)
    changed = fields.copy(deep=True)
    changed[0] *= 50
    changed["label"].values[0] = "B"
    before, after = (sd.evaluate(f, preset=preset).predictions for f in (fields, changed))
    np.testing.assert_allclose(before["p_A"][2::2], after["p_A"][2::2], atol=1e-9)
    assert not np.allclose(before["p_A"][1::2], after["p_A"][1::2], atol=1e-3)


def test_copied_fields_stay_in_one_fold_whatever_their_chunks():
    fields = toy_fields((8, 8))
    fields[1] = fields[0].values
    result = sd.evaluate(fields.chunk(subject=3, x=5), folds=2, repeats=3)
    folds = result.predictions.pivot(index="subject", columns="repeat", values="fold")
    assert folds.iloc[0].equals(folds.iloc[1])
    assert "Copies of one scan were kept in one fold: s0-00 = s0-01." in result.notes


def test_the_atlas_subjects_only_train_and_the_result_says_so(fits):
    built = np.arange(30) < 10
    fields = toy_fields(built_atlas=built, group=["g", *[""] * 28, "g"])
    result = sd.evaluate(fields, folds=3)
    train_only = {*fields["subject"].values[built], "s0-29"}
    assert set(result.metrics["train_only"]) == train_only
    assert len(result.predictions) == 19 and not train_only & set(result.predictions["subject"])
    assert all(train_only <= subjects for subjects, _ in fits)
    assert result.metrics["sensitivity"]["A"] is None
    assert "all of class A. To test it, evaluate the scans" in result.summary()
    assert "only ever trained" in result._repr_html_()


def test_numbers_serve_as_ids_and_labels():
    fields = toy_fields((6, 6), label=[0] * 6 + [10] * 6).drop_vars("subject")
    assert sd.evaluate(fields, folds=2).metrics["sensitivity"] == {"0": 1, "10": 1}


def test_a_class_that_one_site_alone_holds_is_scored_and_noted():
    fields = toy_fields((6, 6, 2), fold=[*"xy" * 6, "x", "x"])
    result = sd.evaluate(fields)
    assert result.metrics["sensitivity"]["C"] == 0
    assert result.predictions.filter(like="p_").sum(axis=1).to_numpy() == pytest.approx(1)
    assert "Fold x tests class C, which no other fold holds." in result.notes


def test_an_interrupted_run_goes_on_but_not_from_stale_work(tmp_path, fits, monkeypatch):
    fields, run_trial = toy_fields(signal=0.05), trials.run_trial

    def interrupt(out):
        def fail_third(*arguments):
            if len(fits) == 3:
                raise KeyboardInterrupt
            return run_trial(*arguments)

        fits.clear()
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(trials, "run_trial", fail_third)
            sd.evaluate(fields, folds=3, out=out)
        assert not out.exists()
        fits.clear()

    unbroken = sd.evaluate(fields, folds=3)
    interrupt(tmp_path / "a")
    resumed = sd.evaluate(fields, folds=3, out=tmp_path / "a")
    assert len(fits) == 1
    assert resumed.metrics == unbroken.metrics
    assert resumed.predictions.to_csv() == unbroken.predictions.to_csv()
    for name, change in {"b": {"cohort": fields * 2}, "c": {"controls": "A"}}.items():
        interrupt(tmp_path / name)
        sd.evaluate(**{"cohort": fields} | change, folds=3, out=tmp_path / name)
        assert len(fits) == 3


def test_a_model_is_scored_without_overlap_or_unmapped_classes(model):
    labels = ["a"] * 4 + ["Bee"] * 4 + ["C"] * 2 + ["other", ""]
    scans = ["t3", *(f"n{n}" for n in range(11))]
    groups = ["g", "g", *[""] * 10]
    fields = toy_fields((4, 4, 4), seed=1, label=labels, scan=scans, group=groups)
    result = sd.evaluate(fields, model=model, label_map={"bee": "b"})
    assert result.metrics["overlap"] == ["s1-00", "s1-01"]
    assert result.metrics["unmapped"] == {"other": 1}
    assert result.scored["label"].tolist() == list("AABBBBCC")
    assert (result.accuracy, result.metrics["subjects"], len(result.predictions)) == (1, 8, 12)
    assert "overlap with the model's training scans" in result.summary()


def test_overlap_that_cannot_be_checked_is_not_called_absent(model):
    assert "could not be checked" in sd.evaluate(toy_fields(seed=1), model=model).summary()


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"scan": [f"t{n}" for n in range(30)]}, {}, "30 overlap"),
        ({"label": "XY" * 15}, {}, "--label-map X=A"),
        ({}, {"label_map": {"A": "Z"}}, "leads to Z"),
        ({}, {"label_map": {"Z": "A"}}, "names Z"),
        ({}, {"repeats": 3}, "do not apply"),
        ({}, {"by": "site"}, "no column site"),
        ({}, {"seed": -1}, "seed must be"),
        ({"mask_used": [True] * 30}, {"masks": "ignore"}, "made with their subjects' masks"),
    ],
)
def test_bad_requests_are_refused(model, columns, options, message):
    with pytest.raises(sd.InputError, match=message):
        sd.evaluate(toy_fields(**columns), model=model, **options)


def test_someone_elses_files_are_never_replaced(tmp_path, fits):
    (tmp_path / "metrics.json").write_text('{"accuracy": 1}')
    with pytest.raises(sd.InputError, match=r"already holds metrics\.json"):
        sd.evaluate(toy_fields(), out=tmp_path)
    assert not fits
    (tmp_path / "metrics.json").rename(tmp_path / "mine.json")
    result = sd.evaluate(toy_fields(), folds=2, out=tmp_path)
    result.save(tmp_path)
    assert (tmp_path / "mine.json").read_text() == '{"accuracy": 1}'


def test_on_scans_each_fold_has_its_own_atlas_and_a_failure_counts(hearts, fits, tmp_path):
    cohort = hearts[np.isin(hearts.labels, ["NOR", "DCM"])]
    copy = replace(cohort[0], id="copy")
    lost = replace(cohort[1], id="lost", source=replace(cohort[1].source, ed=tmp_path / "no.nii"))
    result = sd.evaluate(sd.Cohort([*cohort, copy, lost]), folds=3)
    rows = result.predictions.set_index("subject")
    for fold, (trained, atlas) in enumerate(fits):
        tested = set(rows.index[rows["fold"] == fold])
        assert not tested & trained
        assert set(atlas.subjects) == trained & set(rows.index[rows["label"] == "NOR"])
    assert rows["fold"]["copy"] == rows["fold"][cohort[0].id]
    assert "no.nii" in result.failures["lost"] and "no.nii" in rows["warning"]["lost"]
    assert result.metrics["refused"] == ["lost"]
    assert result.accuracy == (rows["label"] == rows["predicted"]).sum() / 8
    assert result.metrics["masks_used"] == 7


def test_a_borrowed_atlas_is_not_tested_on_those_it_learned_from(hearts, fitted):
    with pytest.raises(sd.InputError, match="none can be tested"):
        sd.evaluate(hearts, folds=3, anatomy=fitted, masks="train")
    result = sd.evaluate(hearts, folds=3, anatomy=fitted)
    assert result.metrics["train_only"] == list(fitted.atlas_.subjects)
    assert result.metrics["subjects"] == 12


def test_a_fold_or_a_cohort_of_unreadable_subjects(hearts, tmp_path):
    missing = replace(hearts[0].source, ed=tmp_path / "no.nii")
    lost = replace(hearts[0], id="lost", source=missing, fold="x")
    result = sd.evaluate(hearts[:2] + sd.Cohort([lost]))
    assert (result.accuracy, result.metrics["refused"]) == (0, ["lost"])
    result.save(tmp_path / "run")
    with pytest.raises(sd.InputError, match=r"No subject can be read\. lost: "):
        sd.evaluate(sd.Cohort([lost]))
