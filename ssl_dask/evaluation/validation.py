"""`evaluate`: cross-validation, and external validation of a fitted model."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ..cohort import Cohort
from ..cohort.collection import listing
from ..errors import InputError
from ..execution import resumable
from ..fields.compute import atlas_of, find_atlas
from ..model.cardiac import CardiacClassifier, load_model
from ..model.inputs import Subjects, absent_from, check_masks, cohort_or_fields, default_masks
from ..presets import get_preset
from ..storage.files import Location
from .folds import make_folds
from .metrics import measure
from .notes import common_notes, fold_notes, model_notes
from .outputs import EVALUATION
from .result import Evaluation
from .sample import Sample, columns_of, read_sample, relabel, subgroups
from .trials import PARTS, Trial, cross_validate, prediction_rows, score_model


@dataclass(frozen=True)
class Request:
    """What the result needs, beside the diagnoses."""

    settings: dict[str, Any]
    by: pd.Series | None
    absent: dict[str, str]
    """The subjects that ready-made fields lack, and why."""


def evaluate(
    cohort: Any,
    folds: int = 5,
    repeats: int = 1,
    seed: int = 0,
    by: str | None = None,
    *,
    preset: str = "default",
    masks: str | None = None,
    controls: str = "NOR",
    anatomy: Any = None,
    classifier: Any = None,
    model: CardiacClassifier | Location | None = None,
    label_map: Mapping[str, str] | None = None,
    out: Location | None = None,
) -> Evaluation:
    """Cross-validate on a cohort or fields, with everything fitted in the fold, or score a model.

    Parameters
    ----------
    cohort: a cohort, fields, or the path of either.
    folds, repeats, seed: stratified folds, drawn anew each repeat. A `fold` column replaces them.
    by: a column, such as the site, to give figures for each value of.
    preset, masks, controls, anatomy, classifier: as for CardiacClassifier. By default masks are
        used, unless `model` was fitted ignoring them.
    model: a fitted model or its path, to score instead of cross-validating.
    label_map: new names for the cohort's labels, such as {"ARV": "RV"}.
    out: a folder for the result's files. With it, an interrupted run goes on where it stopped.
    """
    check_counts(folds=(folds, 2), repeats=(repeats, 1), seed=(seed, 0))
    get_preset(preset)
    if out is not None:
        EVALUATION.check(out)
    if model is not None:
        fitting = (folds, repeats, preset, controls, anatomy, classifier)
        if fitting != (5, 1, "default", "NOR", None, None):
            raise InputError(
                "--model scores a model as it was fitted, so --folds, --repeats, --preset, "
                "--controls and --anatomy do not apply. Leave them out."
            )
        model = model if isinstance(model, CardiacClassifier) else load_model(model)
    template = model or CardiacClassifier(preset, masks or "use", controls, anatomy, classifier)
    subjects = relabel(cohort_or_fields(cohort), label_map or {})
    check_masks(subjects, masks)
    settings = {
        "preset": template.preset,
        "masks": masks or default_masks(template.masks),
        "controls": template.controls,
        "seed": int(seed),
        "by": by,
        "label_map": ", ".join(f"{old}={new}" for old, new in (label_map or {}).items()) or None,
    }
    request = Request(settings, subgroups(subjects, by), absent_from(cohort))
    with resumable(out):
        if model is None:
            result = _cross_validation(subjects, template, folds, repeats, request)
        else:
            _check_targets(model, label_map or {})
            result = _external_validation(subjects, model, request)
        if out is not None:
            result.save(out)
    return result


def check_counts(**counts: tuple[int, int]) -> None:
    for name, (value, least) in counts.items():
        if not isinstance(value, Integral) or value < least:
            raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")


def _cross_validation(
    subjects: Subjects,
    template: CardiacClassifier,
    count: int,
    repeats: int,
    request: Request,
) -> Evaluation:
    if template.anatomy is not None:
        template.anatomy = find_atlas(template.anatomy)
    atlas = template.anatomy if isinstance(subjects, Cohort) else atlas_of(subjects)
    if template.anatomy and template.anatomy.fingerprint != (atlas and atlas.fingerprint):
        raise InputError("Fields cannot change their atlas. Drop --anatomy, or give the scans.")
    sample = read_sample(subjects, atlas, template.masks)
    table = sample.table
    folds = make_folds(table, count, repeats, request.settings["seed"])
    classes = sorted(set(table["label"]) - {""})
    trials = cross_validate(sample, folds, template, classes)

    diagnoses = pd.concat(
        trial.diagnoses.assign(repeat=fold.repeat, fold=fold.name)
        for fold, trial in zip(folds, trials, strict=True)
    )
    order = np.lexsort((table.index.get_indexer(diagnoses.index), diagnoses["repeat"]))
    diagnoses = diagnoses.iloc[order]
    rows = prediction_rows(diagnoses, table["label"], classes)
    result = _result(sample, trials, diagnoses, rows, classes, request)
    settings = result.settings
    settings |= {"folds": len({fold.name for fold in folds}), "repeats": int(repeats)}
    settings |= {"anatomy": atlas and atlas.fingerprint, "validation": "cross-validation"}
    if template.classifier is not None:
        settings["classifier"] = repr(template.classifier)
    result.metrics["train_only"] = table.index[table["train_only"]].tolist()
    result.notes.extend(fold_notes(table, folds))
    return result


def _check_targets(model: CardiacClassifier, label_map: Mapping[str, str]) -> None:
    known = {str(name).casefold() for name in model.classes_}
    if unknown := [str(new) for new in label_map.values() if str(new).casefold() not in known]:
        raise InputError(
            f"The label map leads to {listing(unknown)}, but the model's classes are "
            f"{listing([str(name) for name in model.classes_], 20)}."
        )


def _external_validation(
    subjects: Subjects,
    model: CardiacClassifier,
    request: Request,
) -> Evaluation:
    classes = [str(name) for name in model.classes_]
    labels = sorted(set(columns_of(subjects)["label"]) - {""})
    spelling = {name.casefold(): name for name in classes}
    known = {label: spelling[label.casefold()] for label in labels if label.casefold() in spelling}
    if not known:
        raise InputError(
            f"None of the labels ({listing(labels)}) is among the model's classes "
            f"({listing(classes)}). Map them with --label-map {labels[0]}={classes[0]}."
        )
    sample = read_sample(relabel(subjects, known), model.atlas_, request.settings["masks"])
    table = sample.table
    trained = table["scan"].isin(model.training_scans_).groupby(table["unit"]).transform("any")
    overlap = trained | table["train_only"]
    unmapped = ~table["label"].isin([*classes, ""])
    reasons = ["overlap with training", "unmapped class", "no label"]
    left_out = np.select([overlap, unmapped, table["label"] == ""], reasons, "")
    if all(left_out != ""):
        raise InputError(
            f"No subject is left to score: {overlap.sum():,} overlap with the model's training "
            f"scans ({listing(table.index[overlap])}). Give a cohort that it has not seen, or drop "
            "--model to cross-validate."
        )
    trial = score_model(sample, model, request.settings["masks"])

    diagnoses = trial.diagnoses.assign(repeat=0, fold=0)
    rows = prediction_rows(diagnoses, table["label"], classes).assign(left_out=left_out)
    result = _result(sample, [trial], diagnoses, rows, classes, request)
    result.settings["validation"] = "external"
    result.metrics["overlap"] = table.index[overlap].tolist()
    result.metrics["unmapped"] = table["label"][unmapped].value_counts().to_dict()
    named = isinstance(subjects, Cohort) or "scan" in subjects.coords
    result.notes.extend(model_notes(result.metrics, rows, named and bool(model.training_scans_)))
    return result


def _result(
    sample: Sample,
    trials: list[Trial],
    diagnoses: pd.DataFrame,
    rows: pd.DataFrame,
    classes: list[str],
    request: Request,
) -> Evaluation:
    scored = rows[rows["left_out"] == ""]
    largest = max((trial.parameters for trial in trials), key=lambda counts: counts["total"])
    failures = {name: why for trial in trials for name, why in trial.failures.items()}
    seed = request.settings["seed"]
    metrics = measure(scored, classes, sample.table["unit"], seed, request.by) | {
        "parameters": int(largest["total"]),
        "parameter_counts": {part: int(count) for part, count in largest.items()},
        "failures": request.absent | failures,
        "train_only": [],
        "overlap": [],
        "unmapped": {},
        "settings": request.settings,
    }
    metrics["notes"] = list(common_notes(metrics, scored))

    first = diagnoses[diagnoses["repeat"] == 0]
    answers = ["repeat", "fold", *PARTS[1:], *(f"p_{name}" for name in classes)]
    subjects = sample.table[["label"]].join(first.drop(columns=answers), how="right")
    frames = subjects.filter(["ed_frame", "es_frame"]).astype("Int64")
    worst = [picture for trial in trials for picture in trial.worst]
    exhibits = trials[0].exhibits and trials[0].exhibits.with_worst(worst)
    return Evaluation(rows, subjects.assign(**frames).reset_index(), metrics, exhibits)
