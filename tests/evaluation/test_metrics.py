import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics as reference

from ssl_dask.evaluation.metrics import calibration, compare, confusion, score

CLASSES = ["A", "B", "C"]


def predictions(count, seed=0):
    """Labels drawn from the probabilities themselves, which are rounded so that scores tie."""
    rng = np.random.default_rng(seed)
    chances = rng.multinomial(20, rng.dirichlet([1.5, 0.8, 0.5], count)) / 20
    return pd.DataFrame(
        {
            "subject": np.arange(count),
            "label": [rng.choice(CLASSES, p=row) for row in chances],
            "predicted": np.array(CLASSES)[chances.argmax(axis=1)],
            **{f"p_{name}": column for name, column in zip(CLASSES, chances.T, strict=True)},
        }
    )


def scored(rows):
    return score(rows, CLASSES, rows["subject"].to_numpy(), seed=0)


def test_figures_equal_scikit_learns():
    rows = predictions(200)
    found, truth, said = scored(rows), rows["label"], rows["predicted"]
    assert found["accuracy"] == pytest.approx(reference.accuracy_score(truth, said))
    assert found["balanced_accuracy"] == pytest.approx(
        reference.balanced_accuracy_score(truth, said)
    )
    assert found["majority_baseline"] == (truth == "A").mean()
    for name in CLASSES:
        expected = {
            "auc": reference.roc_auc_score(truth == name, rows[f"p_{name}"]),
            "sensitivity": reference.recall_score(truth == name, said == name),
            "specificity": reference.recall_score(truth != name, said != name),
        }
        assert {key: found[key][name] for key in expected} == pytest.approx(expected)
    counts = pd.DataFrame(confusion(rows, CLASSES)).T
    np.testing.assert_array_equal(counts, reference.confusion_matrix(truth, said))


def test_a_refused_subject_counts_as_wrong_and_an_untested_class_has_no_figure():
    rows = pd.DataFrame(
        {
            "subject": range(4),
            "label": list("AABB"),
            "predicted": ["A", None, "B", "B"],
            "p_A": [0.9, np.nan, 0.2, 0.1],
            "p_B": [0.1, np.nan, 0.8, 0.9],
            "p_C": [0, np.nan, 0, 0],
        }
    )
    found = scored(rows)
    assert found["accuracy"] == found["balanced_accuracy"] == 0.75
    assert found["sensitivity"] == {"A": 0.5, "B": 1, "C": None}
    assert found["specificity"]["B"] == 0.5
    assert found["auc"] == {"A": 1, "B": 1, "C": None}
    assert confusion(rows, CLASSES)["A"] == {"A": 1, "B": 0, "C": 0, "refused": 1}


def test_intervals_have_the_binomial_width_and_repeats_do_not_narrow_them():
    rows = predictions(300)
    once, fivefold = scored(rows), scored(pd.concat([rows] * 5))
    exact = stats.binomtest(round(once["accuracy"] * 300), 300).proportion_ci()
    assert once["intervals"]["accuracy"] == pytest.approx(exact, abs=0.006)
    for name in CLASSES:
        assert fivefold["intervals"]["auc"][name] == pytest.approx(
            once["intervals"]["auc"][name], abs=0.01
        )


def test_a_perfect_score_on_few_subjects_keeps_its_doubt():
    rows = predictions(10).assign(label=lambda rows: rows["predicted"])
    expected = stats.binomtest(10, 10).proportion_ci(method="wilson")
    assert scored(rows)["intervals"]["accuracy"] == pytest.approx(expected)


def test_the_paired_test_is_mcnemars_when_units_are_single_subjects():
    ours = np.repeat([True, False, True, False], [12, 4, 70, 14])
    theirs = np.repeat([False, True, True, False], [12, 4, 70, 14])
    found = compare(ours, theirs, np.arange(100), seed=0)
    assert found["difference"] == pytest.approx(0.08)
    assert found["p_value"] == pytest.approx(stats.binomtest(12, 16).pvalue, abs=0.01)
    assert compare(ours, ours, np.arange(100), 0) == {
        "difference": 0,
        "interval": [0, 0],
        "p_value": 1,
    }


def test_calibration_tells_honest_probabilities_from_overconfident_ones():
    rows = predictions(2000)
    honest = calibration(rows, CLASSES)
    chances = rows[[f"p_{name}" for name in CLASSES]].to_numpy()
    assert honest["log_loss"] == pytest.approx(reference.log_loss(rows["label"], chances))
    assert honest["brier"] == pytest.approx(reference.brier_score_loss(rows["label"], chances))
    sure = rows.assign(**{f"p_{name}": 1.0 * (rows["predicted"] == name) for name in CLASSES})
    assert honest["expected_error"] < 0.04 < 0.25 < calibration(sure, CLASSES)["expected_error"]
