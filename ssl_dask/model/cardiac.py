"""Scans in, diagnoses out."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted

from .. import storage
from ..anatomy.atlas import Atlas
from ..anatomy.building import control_flags
from ..cohort import Cohort
from ..errors import InputError, SubjectError, causes
from ..fields.compute import atlas_of, find_atlas, require_some
from ..storage.files import Location
from ..subspace import DirectionalSaab
from ..supervised import Explanation, SSLClassifier
from .diagnoses import diagnosis_table, measurements, reference_ranges
from .folds import tested_fields, training_fields
from .inputs import Subjects, cohort_or_fields


@storage.storable("cardiac-classifier")
class CardiacClassifier(ClassifierMixin, BaseEstimator):
    """Registers scans to an atlas of healthy hearts, and classifies their deformation fields.

    Every method takes a cohort, fields, or the path of either.

    Parameters
    ----------
    preset: "default" or "paper".
    masks: "use" a subject's masks where it has them, read them only to "train", or "ignore" them.
    controls: the label of the healthy class, whose hearts make the atlas.
    anatomy: an atlas, a fitted model, or the path of a model or field store, whose atlas and
        tissue model are borrowed instead of learned.
    classifier: an SSLClassifier with settings of its own, in place of the preset's.

    Attributes
    ----------
    atlas_, classifier_, classes_: what was learned.
    failures_: the training subjects that were left out, each with its cause.
    training_scans_: the training scans' fingerprints, by which a test set is checked for overlap.
    reference_: the controls' range of each clinical index.
    """

    def __init__(
        self,
        preset: str = "default",
        masks: str = "use",
        controls: str = "NOR",
        anatomy: Any = None,
        classifier: Any = None,
    ) -> None:
        self.preset = preset
        self.masks = masks
        self.controls = controls
        self.anatomy = anatomy
        self.classifier = classifier

    def fit(self, X: Any, y: Any = None, earlier: Any = None) -> Self:
        """`y` defaults to the subjects' labels. Subjects with none train all but the classifier.

        A refit on a store reuses the moments that are still valid: its own, or those of
        `earlier`, which is a model or a path that may hold one.
        """
        data = cohort_or_fields(X)
        if not isinstance(data, Cohort):
            return self.fit_fields(data, atlas_of(data), y, earlier)
        labels = pd.Series(data.labels if y is None else np.asarray(y))
        _require_classes(labels, len(data))
        labels.index = pd.Index(data.ids)
        names = (None if pd.isna(label) else str(label) for label in labels)
        cohort = Cohort(replace(s, label=name) for s, name in zip(data, names, strict=True))
        with training_fields(self, cohort) as (atlas, fields, failures):
            self.fit_fields(
                fields, atlas, None if y is None else labels[fields.subject.values].values
            )
        self.failures_ = causes(failures)
        return self

    def fit_fields(
        self, fields: xr.DataArray, atlas: Atlas | None, y: Any = None, earlier: Any = None
    ) -> Self:
        """Fit on fields that are already registered to `atlas`."""
        classifier = self.new_classifier()
        if isinstance(classifier, SSLClassifier):
            classifier.fit(fields, y, _saab_of(earlier or self))
        else:
            classifier.fit(fields, y)
        self.classifier_ = classifier
        self.classes_ = self.classifier_.classes_
        self.atlas_ = atlas
        self.failures_ = {}
        measured = measurements(fields)
        self.training_scans_ = sorted(set(measured["scan"].dropna()))
        labels = fields["label"].values if y is None else y
        self.reference_ = reference_ranges(measured[control_flags(labels, self.controls)])
        return self

    def new_classifier(self) -> Any:
        """The classifier that `fit` would fit."""
        return SSLClassifier(self.preset) if self.classifier is None else clone(self.classifier)

    def diagnose(self, X: Any, masks: str | None = None) -> pd.DataFrame:
        """A row for every subject: diagnosis, probabilities, clinical indices and any warning.

        A subject that was refused has no diagnosis, and the cause as its warning.
        """
        data = cohort_or_fields(X)
        with self.registered(data, masks) as (fields, failures):
            table = diagnosis_table(self.classifier_, fields, failures)
        return (table.loc[data.ids] if isinstance(data, Cohort) else table).reset_index()

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each subject, and None for one that was refused."""
        probabilities = self.predict_proba(X)
        predicted = self.classes_[probabilities.argmax(axis=1)]
        refused = np.isnan(probabilities[:, 0])
        return np.where(refused, np.array(None), predicted) if refused.any() else predicted

    def predict_proba(self, X: Any) -> np.ndarray:
        """(subject, class), and NaN for a subject that was refused. Any doubt is warned of."""
        table = self.diagnose(X)
        doubts = [f"{row.subject}: {row.warning}" for row in table.itertuples() if row.warning]
        if table["predicted"].isna().all():
            raise InputError("\n".join(doubts))
        if doubts:
            warnings.warn("\n".join(doubts), stacklevel=2)
        return table[[f"p_{label}" for label in self.classes_]].to_numpy(float)

    def features(self, X: Any, masks: str | None = None) -> pd.DataFrame:
        """The compact features, a row a subject. A subject that was refused has an empty row."""
        data = cohort_or_fields(X)
        with self.registered(data, masks) as (fields, failures):
            require_some(fields, failures)
            table = self.classifier_.features(fields)
        return table.reindex(pd.Index(data.ids, name="subject")) if failures else table

    def explain(self, subject: Any, label: Any = None) -> Explanation:
        """Trace one subject's score for `label`, by default its diagnosis, back to the atlas."""
        with self.registered(cohort_or_fields(subject)) as (fields, failures):
            require_some(fields, failures)
            return self.classifier_.explain(fields, label)

    def save(self, path: Location) -> None:
        check_is_fitted(self)
        # A borrowed atlas is already in atlas_, and the path that it came from may not last.
        saved = copy(self)
        saved.anatomy = None if self.anatomy is None else self.atlas_
        storage.save(saved, path, "model")

    @contextmanager
    def registered(
        self, data: Subjects, masks: str | None = None
    ) -> Iterator[tuple[xr.DataArray, list[SubjectError]]]:
        """The fields on this model's atlas, which last until the block ends, and the failures."""
        check_is_fitted(self)
        if isinstance(data, Cohort):
            with tested_fields(data, find_atlas(self), masks or self.masks) as registered:
                yield registered
        else:
            yield data, []

    def _repr_html_(self) -> str:
        from ..report import model_html

        return model_html(self)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        # Notebooks ask for this first, and scikit-learn's would show only the parameters.
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def __sklearn_clone__(self) -> Self:
        # scikit-learn would clone a lending model too, and so forget its atlas.
        classifier = None if self.classifier is None else clone(self.classifier)
        return type(self)(**self.get_params(deep=False) | {"classifier": classifier})


def load_model(path: Location) -> CardiacClassifier:
    """A model that `CardiacClassifier.save` wrote. Loading runs no code from the files."""
    return storage.load(path, "model")


def _saab_of(model: Any) -> DirectionalSaab | None:
    """The Saab layers of a model, or of one at a path. None if there is no such thing."""
    try:
        model = load_model(model) if isinstance(model, str | os.PathLike) else model
        return model.classifier_.saab_
    except (InputError, AttributeError):
        return None


def _require_classes(labels: pd.Series, subjects: int) -> None:
    if len(labels) != subjects:
        raise InputError(f"There are {subjects} subjects but {len(labels)} labels.")
    if labels.nunique() < 2:
        raise InputError(
            f"Fitting needs two classes or more, and the labels name {labels.nunique()}. "
            "Give the subjects' diagnoses in the manifest's label column."
        )
