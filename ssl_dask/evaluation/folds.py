"""Who is tested when: stratified, seeded folds that never part related subjects.

Each function takes the table of a `Sample`: a row a subject, indexed by id.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..cohort.collection import listing
from ..errors import InputError


@dataclass(frozen=True, eq=False)
class Fold:
    repeat: int
    name: int | str
    train: list[str]
    test: list[str]


def find_units(table: pd.DataFrame) -> np.ndarray:
    """Number the independent units: subjects joined by any chain of shared groups and scans."""
    rows = np.arange(len(table))
    firsts = []
    for column in ("group", "scan"):
        keys = table[column].to_numpy()
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        firsts.append(np.where(keys == "", rows, first[inverse]))
    links = (np.tile(rows, 2), np.concatenate(firsts))
    graph = coo_array((np.ones(2 * len(rows)), links), shape=(len(rows), len(rows)))
    return connected_components(graph, directed=False)[1]


def make_folds(table: pd.DataFrame, folds: int, repeats: int, seed: int) -> list[Fold]:
    """The folds that the `fold` column gives, or else seeded, stratified ones.

    Subjects with no label, and those marked `train_only`, are never tested.
    """
    classes = sorted(set(table["label"]) - {""})
    if len(classes) < 2:
        raise InputError(
            "Evaluating needs two classes or more, and the labels hold "
            f"{listing(classes) or 'none'}. Give each subject's class in the `label` column."
        )
    testable = (table["label"] != "") & ~table["train_only"]
    if not testable.any():
        raise InputError(
            "Every labelled subject helped to build the atlas, so none can be tested. Evaluate "
            "the scans themselves without --anatomy, which rebuilds the atlas in each fold."
        )
    if (table["fold"] != "").any():
        placements = [given_placement(table, repeats)]
    else:
        check_class_sizes(table, folds)
        placements = [
            stratified_placement(table[testable], folds, np.random.default_rng([seed, repeat]))
            for repeat in range(repeats)
        ]

    made = []
    for repeat, placement in enumerate(placements):
        place = table["unit"].map(placement)
        for name in placement.drop_duplicates().sort_values().tolist():
            held_out = (place == name) & ~table["train_only"]
            train, test = table.index[~held_out], table.index[held_out & testable]
            if len(set(table["label"][train]) - {""}) < 2:
                raise InputError(
                    f"Without fold {name} ({listing(test)}), fewer than two classes are left to "
                    "train on. Spread the classes over two folds or more."
                )
            if len(test):
                made.append(Fold(repeat, name, train.tolist(), test.tolist()))
    return made


def check_class_sizes(table: pd.DataFrame, folds: int) -> None:
    for label, members in table[table["label"] != ""].groupby("label"):
        count = members["unit"].nunique()
        if count < folds:
            fewer = f"use --folds {count}, " if count >= 2 else ""
            raise InputError(
                f"Class {label} is too small for {folds} folds: its subjects "
                f"({listing(members.index)}) count as {count}, since copies of a scan or members "
                f"of a group count once. Add subjects to it, {fewer}or leave it out."
            )


def given_placement(table: pd.DataFrame, repeats: int) -> pd.Series:
    """Each unit's fold, from the `fold` column."""
    if repeats > 1:
        raise InputError(
            "The `fold` column fixes the folds, so repeats would all be the same. "
            "Drop --repeats or the column."
        )
    placed = table[table["fold"] != ""]
    parted = placed[placed.groupby("unit")["fold"].transform("nunique") > 1].sort_values("unit")
    if places := [f"{name} (fold {fold})" for name, fold in parted["fold"].items()]:
        raise InputError(
            "The `fold` column parts subjects that share a group or are copies of one scan, "
            "which would test a model on what it was trained on: "
            f"{listing(places)}. Give related subjects the same fold."
        )
    return placed.groupby("unit")["fold"].first()


def stratified_placement(table: pd.DataFrame, folds: int, rng: np.random.Generator) -> pd.Series:
    """Each unit's fold: the largest go first, each to the fold with the least of its classes."""
    # Units are drawn in the order of their ids, so that reordering a manifest changes nothing.
    units, names = pd.factorize(table["unit"].sort_index())
    labels, classes = pd.factorize(table["label"].sort_index())
    members = np.zeros((len(names), len(classes)), int)
    np.add.at(members, (units, labels), 1)

    order = rng.permutation(len(names))
    order = order[np.argsort(-members[order].sum(axis=1), kind="stable")]
    filled = np.zeros((folds, len(classes)), int)
    placement = np.empty(len(names), int)
    for unit in order:
        placement[unit] = np.lexsort((filled.sum(axis=1), filled @ members[unit]))[0]
        filled[placement[unit]] += members[unit]
    return pd.Series(placement, index=names)
