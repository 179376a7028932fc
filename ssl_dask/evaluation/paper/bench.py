"""Runs methods on shared folds and fields, with a checkpoint after each fit."""

import logging
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pandas as pd
import xarray as xr

from ...execution import checkpoint
from ...model.cardiac import CardiacClassifier
from ...storage import fingerprint
from ...supervised import SSLClassifier, shared_work
from ..folds import Fold
from ..sample import Sample
from ..trials import run_trial
from .cost import measured
from .experiments import SSL, Run, sample_evenly
from .fields import SharedFields

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    """One run, over all the folds."""

    rows: pd.DataFrame
    """subject, fold, label, predicted, and p_<class>."""
    fits: pd.DataFrame
    """A row a fold: parameters, grid, times, peak memory and training accuracy."""


@dataclass
class Bench:
    sample: Sample
    folds: list[Fold]
    classes: list[str]
    fields: SharedFields
    seed: int
    epochs: int
    failures: dict[str, str] = field(default_factory=dict)
    _fits: dict[str, dict[str, Any]] = field(default_factory=dict)

    def run(self, runs: list[Run]) -> dict[Run, Outcome]:
        results: dict[Run, list] = {run: [] for run in runs}
        # The Saab layers and LAG of the deepest model are exactly those of the shallower ones.
        stacked = [run for run in runs if run.method == SSL and run.depth not in (None, SSL.layers)]
        alone = [run for run in runs if run not in stacked]
        for number, fold in enumerate(self.folds, 1):
            logger.info("Fold %d of %d", number, len(self.folds))
            for run in alone:
                results[run].append(self._result(run, fold, timed=True))
            with shared_work():
                for run in sorted(stacked, key=lambda run: run.depth or 0, reverse=True):
                    results[run].append(self._result(run, fold, timed=False))
            self.fields.end_fold()
        return {run: self._outcome(run, list(filter(None, results[run]))) for run in runs}

    def members(self, run: Run) -> set[str]:
        table = self.sample.table
        if run.distinct:
            table = table[(table["scan"] == "") | ~table["scan"].duplicated()]
        return sample_evenly(table["label"], self.folds, run.fraction, self.seed)

    def _result(self, run: Run, whole: Fold, timed: bool) -> dict[str, Any] | None:
        members = self.members(run)
        train, test = (
            [name for name in ids if name in members] for ids in (whole.train, whole.test)
        )
        if not test:
            return None
        part, method = Fold(0, whole.name, train, test), run.method
        model = CardiacClassifier(
            method.preset, method.masks, self.fields.controls, None, self._new(run)
        )
        key = fingerprint(self.sample.stamp, whole, part, model)
        if key not in self._fits:
            self._fits[key] = checkpoint(key, partial(self._fit, run, model, whole, part, timed))
        self.failures |= self._fits[key]["failures"]
        return self._fits[key]

    def _new(self, run: Run) -> Any:
        method = run.method
        if method.network is None:
            return SSLClassifier(method.preset, run.layers, **method.ablation)
        from .. import baselines

        network = getattr(baselines, method.network)
        return network(run.layers, self.fields.grid, self.epochs, random_state=self.seed)

    def _fit(
        self, run: Run, model: CardiacClassifier, whole: Fold, part: Fold, timed: bool
    ) -> dict[str, Any]:
        fields = self.fields.get(run.method, whole)
        train, test = _only(fields.train, part.train), _only(fields.test, part.test)
        logger.info("  %s", describe(run))
        with measured() as cost:
            model.fit_fields(train, fields.atlas)
        trial = run_trial(model, test, part.test, fields.failures, self.classes)
        facts = {
            **(cost if timed else {}),
            **trial.parameters,
            "grid": "×".join(map(str, train.shape[2:5])),
        }
        if run.method.network:
            labelled = train[train["label"].values != ""]
            facts["training_accuracy"] = model.classifier_.score(labelled, labelled["label"].values)
        elif "indices" in model.classifier_.svms_:
            facts["indices"] = model.classifier_.svms_["indices"].parameters_
        diagnoses = trial.diagnoses.assign(fold=part.name)
        return {"diagnoses": diagnoses, "facts": facts, "failures": trial.failures}

    def _outcome(self, run: Run, results: list[dict[str, Any]]) -> Outcome:
        table = pd.concat(result["diagnoses"] for result in results)
        table = table.assign(label=self.sample.table["label"], predicted=table[run.method.answer])
        chances = [f"p_{name}" for name in self.classes]
        rows = table[["fold", "label", "predicted", *chances, "mask_used"]].reset_index()
        fits = pd.DataFrame([result["facts"] for result in results])
        if run.method.answer != "predicted":
            # The probabilities and the cost belong to the whole model that these came from.
            rows[chances] = float("nan")
            fits = fits.reindex(columns=["indices"]).rename(columns={"indices": "total"})
        return Outcome(rows, fits)


def _only(fields: xr.DataArray, ids: list[str]) -> xr.DataArray:
    chosen = fields["subject"].to_index().isin(ids)
    return fields if chosen.all() else fields[chosen]


def describe(run: Run) -> str:
    if run.depth:
        return f"{run.name}, {run.depth} layers"
    return run.name + f", {run.fraction:.0%} of the subjects" * (run.fraction < 1)
