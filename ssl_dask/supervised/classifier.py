"""The estimator from deformation fields to a diagnosis."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from ..execution import Needs, require_room
from ..execution.threads import single_threaded
from ..fields.schema import as_fields
from ..presets import DEFAULT, Preset, get_preset
from ..storage import storable
from ..subspace import DirectionalSaab
from .classes import calibration_folds, encode_classes, read_labels
from .clinical import ClinicalFeatures, read_indices
from .explanation import Explanation, explain
from .extraction import Extractor
from .needs import project
from .reduction import Reducer, reduce_rows
from .reuse import Memo, join_family, memo_for
from .space import FieldSpace
from .svm import PairwiseSVM


@storable("ssl-classifier")
class SSLClassifier(ClassifierMixin, BaseEstimator):
    """Saab layers, CE-FS, LAG and an SVM, on (subject, direction, x, y, z, phase) fields.

    Each parameter that is None takes the preset's value.

    Parameters
    ----------
    preset : "default", or "paper" for the method as published.
    layers : the number of Saab layers.
    interlace : whether ED and ES alternate along z. The default preset keeps them apart anyway.
    selection : CE-FS by "entropy" (Equation 3) or "binned" (PixelHop++), or "none".
    filters : the number of Saab filters by layer. Deeper layers repeat the last.
    clusters : LAG's seeds for the largest class.
    ridge : LAG's penalty, or "auto". With one, the SVM trains on leave-one-out outputs.
    indices : whether to use the clinical indices that the fields carry.
    kernel, C : the SVM's kernel ("linear" or "rbf") and cost.

    Attributes
    ----------
    classes_ : the labels, in the order of the probabilities.
    saab_ : the fitted DirectionalSaab.
    parameters_ : the counts of learned numbers, under "saab", "lag", "svm" and "total".
    """

    def __init__(
        self,
        preset: str = "default",
        layers: int | None = None,
        interlace: bool | None = None,
        selection: str | None = None,
        filters: tuple[int, ...] | None = None,
        clusters: int | None = None,
        ridge: float | str | None = None,
        indices: bool | None = None,
        kernel: str | None = None,
        C: float | None = None,
    ) -> None:
        self.preset = preset
        self.layers = layers
        self.interlace = interlace
        self.selection = selection
        self.filters = filters
        self.clusters = clusters
        self.ridge = ridge
        self.indices = indices
        self.kernel = kernel
        self.C = C

    @single_threaded()
    def fit(self, X: Any, y: Any = None, earlier: DirectionalSaab | None = None) -> Self:
        """`y` defaults to the `label` coordinate. Subjects with none train only the Saab layers.

        A refit on stored fields reuses the moments that are still valid: its own, or `earlier`'s.
        """
        fields, preset = as_fields(X), self._settings()
        labels, labelled = read_labels(fields, y)
        classes, codes = encode_classes(labels)
        space = FieldSpace.of(fields)
        needs = self.needs(space, len(fields), np.bincount(codes).tolist())
        require_room(needs, f"Fitting {len(fields):,} subjects")
        memo = memo_for(self, preset.regional)
        extractor = Extractor.plan(space, preset)
        tables = extractor.fit(fields, memo, earlier or getattr(self, "saab_", None))

        supervision = (labelled, codes, preset.selection, preset.clusters, preset.ridge)
        layers = memo.layers(
            fields,
            [(settings, supervision) for settings in extractor.settings],
            lambda: [Reducer.fit(table, labelled, codes, preset) for table in tables],
            lambda layer: layer[1].nbytes * (1 + len(layer[2])),
        )
        reducers, outputs, by_fold = zip(*layers, strict=True)
        self._fit_svms(outputs, by_fold, read_indices(fields)[labelled], codes, preset)
        self.classes_, self.extractor_, self.reducers_ = classes, extractor, list(reducers)
        return self

    def needs(self, space: FieldSpace, subjects: int, counts: list[int]) -> Needs:
        """What a fit will take, given how many of the subjects each class has."""
        preset = self._settings()
        return project(Extractor.plan(space, preset), preset, subjects, counts)

    def predict(self, X: Any) -> np.ndarray:
        most_probable = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_probable]

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.predict_parts(X)["all"]

    def predict_parts(self, X: Any) -> dict[str, np.ndarray]:
        """Probabilities from "all" the features, and from "ssl" and "indices" alone.

        A subject with no indices is judged by SSL alone, and its row of "indices" is NaN.
        """
        fields = as_fields(X)
        outputs = self._outputs(fields)
        ssl = self.svms_["ssl"].predict_proba(outputs)
        if self.clinical_ is None:
            return {"all": ssl, "ssl": ssl}
        table = read_indices(fields)
        measured = self.clinical_.covers(table)[:, None]
        indices = self.clinical_.transform(table)
        parts = {"all": ssl, "ssl": ssl}
        if measured.any():
            alone = self.svms_["indices"].predict_proba(indices)
            parts["indices"] = np.where(measured, alone, np.nan)
            if "all" in self.svms_:
                both = self.svms_["all"].predict_proba(np.hstack([outputs, indices]))
                parts["all"] = np.where(measured, both, ssl)
        return parts

    def features(self, X: Any) -> pd.DataFrame:
        """A row for each subject: the regions' statistics, or else LAG's outputs, and indices."""
        fields = as_fields(X)
        check_is_fitted(self)
        extractor = self.extractor_
        if extractor.regional:
            (rows,) = extractor.gather(extractor.rows(fields, self._memo))
            tables = extractor.split(rows)
            values = rows[:, : sum(table[0].size for table in tables)]
            names = [
                f"layer{layer}_{direction}_{statistic}_filter{number}"
                for layer, table in enumerate(tables, 1)
                for direction in extractor.directions
                for statistic in extractor.statistics
                for number in range(table.shape[-1])
            ]
        else:
            values = self._outputs(fields)
            names = [
                f"layer{layer}_{direction}_lag{number}"
                for layer, reducer in enumerate(self.reducers_, 1)
                for direction, width in zip(extractor.directions, reducer.widths, strict=True)
                for number in range(width)
            ]
        indices = read_indices(fields).dropna(axis=1, how="all")
        return pd.concat([pd.DataFrame(values, indices.index, names), indices], axis=1)

    def explain(self, X: Any, label: Any = None, against: Any = None) -> Explanation:
        """Why one subject is `label` (the predicted class) and not `against` (any other)."""
        check_is_fitted(self)
        return explain(self, as_fields(X), label, against)

    @property
    def saab_(self) -> DirectionalSaab:
        return self.extractor_.saab

    @property
    def parameters_(self) -> dict[str, int]:
        counts = {
            "saab": sum(anchors.size for anchors in self.saab_.anchors_),
            "lag": sum(lag.parameters_ for r in self.reducers_ for lag in r.regressions),
            "svm": sum(svm.parameters_ for name, svm in self.svms_.items() if name != "indices"),
        }
        return counts | {"total": sum(counts.values())}

    def __sklearn_clone__(self) -> Self:
        clone = super().__sklearn_clone__()
        join_family(self, clone)
        return clone

    @property
    def _memo(self) -> Memo:
        return memo_for(self, self.extractor_.regional)

    def _settings(self) -> Preset:
        given = {name: value for name, value in self.get_params().items() if value is not None}
        preset = get_preset(given.pop("preset", None))
        if "filters" in given and np.iterable(self.filters):
            given.setdefault("layers", len(given["filters"]))
        return dataclasses.replace(preset, **given)

    def _outputs(self, fields: xr.DataArray) -> np.ndarray:
        check_is_fitted(self)
        rows = self.extractor_.rows(fields, self._memo)
        return reduce_rows(rows, self.extractor_, self.reducers_)

    def _fit_svms(
        self,
        outputs: Sequence[np.ndarray],
        by_fold: Sequence[list[np.ndarray]],
        table: pd.DataFrame,
        codes: np.ndarray,
        preset: Preset,
    ) -> None:
        def fit_svm(rows: np.ndarray | slice, *beside: np.ndarray) -> PairwiseSVM:
            trials = (
                (tested[rows], np.hstack([*layers, *beside])[rows])
                for tested, *layers in zip(calibration_folds(codes), *by_fold, strict=True)
            )
            # A ridge shrinks what is uninformative, and standardising would blow it up again.
            svm = PairwiseSVM(preset.kernel, preset.C, standardize=not preset.ridge)
            return svm.fit(np.hstack([*outputs, *beside])[rows], codes[rows], trials)

        self.svms_, self.clinical_ = {"ssl": fit_svm(slice(None))}, None
        clinical = ClinicalFeatures.fit(table)
        if clinical is None or set(codes[rows := clinical.covers(table)]) != set(codes):
            return
        self.clinical_, indices = clinical, clinical.transform(table)
        yardstick = PairwiseSVM(DEFAULT.kernel, DEFAULT.C, standardize=False)
        self.svms_["indices"] = yardstick.fit(indices[rows], codes[rows])
        if preset.indices:
            self.svms_["all"] = fit_svm(rows, indices)
