import numpy as np
import pandas as pd
import pytest

from ssl_dask import InputError
from ssl_dask.evaluation.folds import find_units, make_folds


def table_of(labels, **columns):
    blank = {"group": "", "scan": "", "fold": "", "train_only": False}
    ids = [f"s{number:03d}" for number in range(len(labels))]
    return pd.DataFrame({"label": list(labels)} | blank | columns, ids).assign(unit=find_units)


def held_out(folds):
    return [sorted(fold.test) for fold in folds]


def test_folds_are_stratified_and_test_everyone_once_a_repeat():
    table = table_of("A" * 85 + "B" * 10 + "C" * 5)
    folds = make_folds(table, 5, 2, seed=0)
    for fold in folds:
        assert table["label"][fold.test].value_counts().to_dict() == {"A": 17, "B": 2, "C": 1}
        assert sorted(fold.train + fold.test) == list(table.index)
    for repeat in (folds[:5], folds[5:]):
        assert sorted(name for fold in repeat for name in fold.test) == list(table.index)
    assert held_out(folds[:5]) != held_out(folds[5:])


def test_folds_depend_on_the_seed_and_not_on_the_order_of_rows():
    table = table_of("AB" * 20)
    backwards = table[::-1].assign(unit=find_units)
    assert held_out(make_folds(table, 4, 1, 3)) == held_out(make_folds(backwards, 4, 1, 3))
    assert held_out(make_folds(table, 4, 1, 3)) != held_out(make_folds(table, 4, 1, 4))


def test_a_chain_of_groups_and_copies_is_one_unit():
    table = table_of("AABBAB", group=["g", "g", "h", "h", "", ""], scan=["", "x", "x", "", "g", ""])
    assert table["unit"].tolist() == [0, 0, 0, 0, 1, 2]


@pytest.mark.parametrize("seed", range(10))
def test_related_subjects_are_never_on_both_sides(seed):
    rng = np.random.default_rng(seed)
    links = {
        name: np.where(rng.random(80) < 0.4, rng.integers(25, size=80).astype(str), "")
        for name in ("group", "scan")
    }
    table = table_of(rng.choice(["A", "B", ""], 80), **links)
    for fold in make_folds(table, 3, 2, seed):
        assert "" not in set(table["label"][fold.test])
        for name in links:
            assert set(table[name][fold.train]) & set(table[name][fold.test]) <= {""}


def test_a_fold_column_is_followed_and_its_blanks_only_train():
    table = table_of("ABABAB", fold=["x", "x", "y", "y", "", ""])
    folds = make_folds(table, 5, 1, 0)
    assert [(fold.name, fold.test) for fold in folds] == [
        ("x", ["s000", "s001"]),
        ("y", ["s002", "s003"]),
    ]
    assert all({"s004", "s005"} <= set(fold.train) for fold in folds)


@pytest.mark.parametrize(
    ("table", "repeats", "message"),
    [
        (table_of("AAAAAABB"), 1, r"Class B is too small for 3 folds.*s006, s007.*--folds 2"),
        (table_of("AAABBB", group=["", "", "", "g", "g", ""]), 1, "Class B .* count as 2"),
        (table_of("AAAA"), 1, "two classes"),
        (table_of("ABAB", fold=list("1122"), scan=list("wxxz")), 1, r"s001 \(fold 1\), s002"),
        (table_of("ABAB", fold=list("1122")), 2, "Drop --repeats"),
        (table_of("AABB", fold=list("1122")), 1, "Without fold 1"),
        (table_of("AAABBB", train_only=True), 1, "none can be tested"),
    ],
)
def test_impossible_folds_are_refused_with_the_cause(table, repeats, message):
    with pytest.raises(InputError, match=message):
        make_folds(table, 3, repeats, 0)
