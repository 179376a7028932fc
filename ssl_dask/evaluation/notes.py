"""What a reader must be told beside the figures."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from ..cohort.collection import listing
from .folds import Fold


def counted(names: Any) -> str:
    return f"{len(names):,} ({listing(list(names))})"


def common_notes(metrics: dict[str, Any], rows: pd.DataFrame) -> Iterator[str]:
    used, tested = metrics["masks_used"], metrics["subjects"]
    if used:
        yield f"The masks of {used:,} of the {tested:,} tested subjects were used."
    else:
        yield "No tested subject's mask was used."
    if refused := metrics["refused"]:
        yield f"Subjects with no diagnosis, which count as wrong: {counted(refused)}."
    if others := sorted(set(metrics["failures"]) - set(refused)):
        yield f"Subjects that failed, and were left out of fitting or scoring: {counted(others)}."
    flagged = rows["subject"][rows["predicted"].notna() & (rows["warning"] != "")].unique()
    if len(flagged):
        yield f"Subjects diagnosed with a warning, which predictions.csv gives: {counted(flagged)}."
    if untested := sorted(set(metrics["classes"]) - set(rows["label"])):
        yield f"No subject of class {listing(untested)} was tested: the figures do not cover it."


def fold_notes(table: pd.DataFrame, folds: list[Fold]) -> Iterator[str]:
    labelled = table[table["label"] != ""]
    if (table["fold"] != "").any():
        yield f"The `fold` column gave the {len(folds)} folds."
        tested = {name for fold in folds for name in fold.test}
        unplaced = labelled.index[~labelled["train_only"] & ~labelled.index.isin(tested)]
        if len(unplaced):
            yield f"Subjects with no fold, which only trained: {counted(unplaced)}."
    if len(unlabelled := table.index[table["label"] == ""]):
        yield f"Subjects with no label, which were not tested: {counted(unlabelled)}."
    if len(builders := table.index[table["train_only"]]):
        yield (
            "Subjects that built the atlas or its tissue model, or are related to one that did, "
            f"only ever trained: {counted(builders)}."
        )
    for label, train_only in labelled.groupby("label")["train_only"]:
        if train_only.all():
            yield (
                f"That is all of class {label}. To test it, evaluate the scans themselves without "
                "--anatomy, which rebuilds the atlas in each fold, or register them with the "
                "--anatomy of a model fitted on other subjects."
            )
    for fold in folds:
        if unseen := sorted(set(table["label"][fold.test]) - set(table["label"][fold.train])):
            yield f"Fold {fold.name} tests class {listing(unseen)}, which no other fold holds."
    copies = table[(table["scan"] != "") & table.duplicated("scan", keep=False)]
    if sets := [" = ".join(same.index) for _, same in copies.groupby("scan", sort=False)]:
        yield f"Copies of one scan were kept in one fold: {listing(sets)}."


def model_notes(metrics: dict[str, Any], rows: pd.DataFrame, checked: bool) -> Iterator[str]:
    if overlap := metrics["overlap"]:
        yield (
            "Subjects that overlap with the model's training scans, and are in no figure: "
            f"{counted(overlap)}."
        )
    elif checked:
        yield "There is no overlap with the model's training scans."
    else:
        yield "Overlap with the model's training set could not be checked: fields name no scans."
    if unmapped := [f"{label} ({count:,})" for label, count in metrics["unmapped"].items()]:
        yield (
            f"Unmapped classes, which the model lacks and which are in no figure: "
            f"{listing(unmapped)}. Map one to the model's class with --label-map OLD=NEW."
        )
    if len(unlabelled := rows["subject"][rows["label"] == ""]):
        yield f"Subjects with no label, which are in no figure: {counted(unlabelled)}."
