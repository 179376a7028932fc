"""Diagnosing held-out subjects: a fold at a time, or all at once with a fitted model."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

import pandas as pd
import xarray as xr
from sklearn.base import clone

from ..anatomy.atlas import Atlas
from ..anatomy.posed import remembering_poses
from ..cohort import Cohort
from ..errors import causes
from ..execution import checkpoint
from ..fields.compute import atlas_of, find_atlas
from ..model.cardiac import CardiacClassifier
from ..model.folds import fold_fields, tested_fields, training_fields
from ..report import Exhibits, collect_exhibits, worst_registrations
from ..storage import fingerprint, storable
from .folds import Fold
from .sample import Sample

logger = logging.getLogger(__name__)

PARTS = ("predicted", "predicted_ssl", "predicted_indices")


@storable("trial")
@dataclass(frozen=True, eq=False)
class Trial:
    """One model's answers."""

    diagnoses: pd.DataFrame
    """By id, a row for every subject that it was asked about, refused or not."""
    failures: dict[str, str]
    parameters: dict[str, int]
    exhibits: Exhibits | None = None
    worst: list = field(default_factory=list)
    """Pictures of the worst registrations, where there are no `exhibits` to hold them."""


@dataclass(frozen=True, eq=False)
class FoldFields:
    atlas: Atlas | None
    train: xr.DataArray
    test: xr.DataArray
    failures: dict[str, str]


@contextmanager
def open_fold(sample: Sample, fold: Fold, template: CardiacClassifier) -> Iterator[FoldFields]:
    """A fold's fields. Scans are registered to an atlas of the fold's training subjects."""
    train, test = sample.select(fold.train), sample.select(fold.test)
    if isinstance(train, Cohort) and isinstance(test, Cohort):
        with fold_fields(template, train, test) as (atlas, trained, tested, errors):
            yield FoldFields(atlas, trained, tested, sample.unreadable | causes(errors))
    else:
        assert not isinstance(train, Cohort) and not isinstance(test, Cohort)
        yield FoldFields(atlas_of(train), train, test, sample.unreadable)


def cross_validate(
    sample: Sample, folds: list[Fold], template: CardiacClassifier, classes: list[str]
) -> list[Trial]:
    atlas = None if template.anatomy is None else find_atlas(template.anatomy)
    settings = template.get_params(deep=False) | {"anatomy": atlas and atlas.fingerprint}
    cohort = sample.subjects if isinstance(sample.subjects, Cohort) else None

    def run(fold: Fold) -> Trial:
        with open_fold(sample, fold, template) as fields:
            model = clone(template).fit_fields(fields.train, fields.atlas)
            trial = run_trial(model, fields.test, fold.test, fields.failures, classes)
            if fold.repeat > 0:
                return trial
            return illustrate(trial, model, fields.test, cohort, fully=fold is folds[0])

    with remembering_poses(), ExitStack() as stack:
        if cohort and atlas and template.masks != "train":
            # A borrowed atlas gives the same fields in every fold.
            _, fields, errors = stack.enter_context(training_fields(template, cohort))
            sample = replace(sample, subjects=fields, unreadable=causes(errors))
        trials = []
        for number, fold in enumerate(folds, 1):
            logger.info("Fold %d of %d", number, len(folds))
            key = fingerprint(sample.stamp, settings, fold)
            trials.append(checkpoint(key, partial(run, fold)))
    return trials


def score_model(sample: Sample, model: CardiacClassifier, masks: str) -> Trial:
    ids, classes = sample.table.index.tolist(), [str(name) for name in model.classes_]
    subjects = sample.subjects
    if not isinstance(subjects, Cohort):
        return illustrate(run_trial(model, subjects, ids, {}, classes), model, subjects, None)
    with tested_fields(subjects, find_atlas(model), masks) as (fields, errors):
        trial = run_trial(model, fields, ids, causes(errors), classes)
        return illustrate(trial, model, fields, subjects)


def run_trial(
    model: CardiacClassifier,
    fields: xr.DataArray,
    ids: list[str],
    failures: dict[str, str],
    classes: list[str],
) -> Trial:
    """Diagnose the subjects `ids`. Those with no field are refused, for the cause in `failures`."""
    chances = [f"p_{name}" for name in classes]
    if len(fields):
        table = model.diagnose(fields).set_index("subject")
    else:
        table = pd.DataFrame(columns=[*PARTS, "mask_used", "warning"])
    # A class that the training fold lacked has no chance.
    table = table.assign(**{name: 0.0 for name in chances if name not in table})
    table[list(PARTS)] = table[list(PARTS)].map(str, na_action="ignore")
    table = table.reindex(pd.Index(ids, name="subject"))
    table["warning"] = table["warning"].fillna(pd.Series(failures, dtype=str))
    table["mask_used"] = table["mask_used"].eq(True)
    refused = table["warning"][table["predicted"].isna()].to_dict()
    return Trial(table, failures | refused, dict(model.classifier_.parameters_))


def illustrate(
    trial: Trial,
    model: CardiacClassifier,
    fields: xr.DataArray,
    cohort: Cohort | None,
    fully: bool = True,
) -> Trial:
    """With what the report pictures: all of it, or only the worst registrations."""
    use_masks = bool(trial.diagnoses["mask_used"].any())
    if not len(fields) or not hasattr(model.classifier_, "saab_"):
        return trial
    if fully:
        return replace(trial, exhibits=collect_exhibits(model, fields, cohort, use_masks))
    return replace(trial, worst=worst_registrations(model.atlas_, fields, cohort, use_masks))


def prediction_rows(diagnoses: pd.DataFrame, labels: pd.Series, classes: list[str]) -> pd.DataFrame:
    """The columns of predictions.csv, from diagnoses that have a `repeat` and a `fold`."""
    rows = diagnoses.assign(label=labels[diagnoses.index].to_numpy()).reset_index()
    chances = [f"p_{name}" for name in classes]
    front = ["subject", "repeat", "fold", "label", "predicted"]
    return rows[[*front, *chances, "mask_used", *PARTS[1:], "warning"]].assign(left_out="")
