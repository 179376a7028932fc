"""Figures from predictions, with bootstrap intervals.

A refused subject counts as wrong. Repeats are pooled, and resampled together with their subject.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

RESAMPLES = 2000
CALIBRATION_BINS = 10
NORMAL_QUANTILE = 1.959964

Statistic = Callable[[np.ndarray], np.ndarray]
"""From (resample, row) weights to a value a resample, which is NaN where it is undefined."""


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(np.shape(top), np.nan), where=bottom > 0)


def share(hits: np.ndarray, among: np.ndarray) -> Statistic:
    return lambda weights: ratio(weights @ (hits * among), weights @ among)


def mean_of(parts: list[Statistic]) -> Statistic:
    def statistic(weights: np.ndarray) -> np.ndarray:
        values = np.array([part(weights) for part in parts])
        return ratio(np.nansum(values, axis=0), np.isfinite(values).sum(axis=0))

    return statistic


def area_under_roc(scores: np.ndarray, positive: np.ndarray) -> Statistic:
    """The chance that a positive outscores a negative. Rows with no score take no part."""
    rows = np.flatnonzero(np.isfinite(scores))
    levels, rank = np.unique(scores[rows], return_inverse=True)
    shape = (len(scores), len(levels))
    positives, negatives = (
        csr_array((kind[rows].astype(float), (rows, rank)), shape=shape)
        for kind in (positive, ~positive)
    )

    def statistic(weights: np.ndarray) -> np.ndarray:
        above, below = weights @ positives, weights @ negatives
        wins = (above * (below.cumsum(axis=1) - below / 2)).sum(axis=1)
        return ratio(wins, above.sum(axis=1) * below.sum(axis=1))

    return statistic


def number(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


class Bootstrap:
    """Resamples of the independent units, the same for every statistic."""

    def __init__(self, units: np.ndarray, seed: int) -> None:
        self.units = np.unique(units, return_inverse=True)[1]
        self.seed = seed

    def measure(self, statistics: dict[Any, Statistic]) -> tuple[dict, dict]:
        """Each statistic's value, and its 95% percentile interval."""
        rng = np.random.default_rng(self.seed)
        count = self.units.max() + 1
        batches = min(RESAMPLES, 1 + RESAMPLES * len(self.units) // 500_000)
        drawn: dict[Any, list[float]] = {name: [] for name in statistics}
        for batch in np.array_split(np.arange(RESAMPLES), batches):
            draws = [np.bincount(rng.integers(count, size=count), minlength=count) for _ in batch]
            weights = np.array(draws, float)[:, self.units]
            for name, statistic in statistics.items():
                values = statistic(weights)
                drawn[name].extend(values[np.isfinite(values)])
        everyone = np.ones((1, len(self.units)))
        return (
            {name: number(statistic(everyone)[0]) for name, statistic in statistics.items()},
            {
                name: np.quantile(values, [0.025, 0.975]).tolist() if values else None
                for name, values in drawn.items()
            },
        )


def wilson(rate: float, count: int) -> tuple[float, float]:
    """Wilson's 95% interval for a rate seen in `count` independent trials."""
    pull = NORMAL_QUANTILE**2 / count
    reach = math.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    low, high = ((rate + pull / 2 + sign * reach) / (1 + pull) for sign in (-1, 1))
    return max(low, 0.0), min(high, 1.0)


def is_right(rows: pd.DataFrame, column: str = "predicted") -> np.ndarray:
    return (rows[column] == rows["label"]).to_numpy(bool)


def score(
    rows: pd.DataFrame, classes: list[str], units: np.ndarray, seed: int, column: str = "predicted"
) -> dict[str, Any]:
    """How well `column` agrees with the labels, with the same keys again under "intervals"."""
    right = is_right(rows, column)
    members = {name: (rows["label"] == name).to_numpy(bool) for name in classes}
    sensitivity = {name: share(right, members[name]) for name in classes}
    statistics: dict[tuple[str, ...], Statistic] = {
        ("accuracy",): share(right, np.ones(len(rows))),
        ("balanced_accuracy",): mean_of(list(sensitivity.values())),
    }
    among = dict.fromkeys(statistics, np.ones(len(rows), bool))
    if column == "predicted":
        for name in classes:
            among |= {("sensitivity", name): members[name], ("specificity", name): ~members[name]}
            ruled_out = (rows[column].notna() & (rows[column] != name)).to_numpy(bool)
            scores = rows[f"p_{name}"].to_numpy(float)
            statistics["sensitivity", name] = sensitivity[name]
            statistics["specificity", name] = share(ruled_out, ~members[name])
            statistics["auc", name] = area_under_roc(scores, members[name])
    values, intervals = Bootstrap(units, seed).measure(statistics)
    for key, chosen in among.items():
        if intervals[key]:
            # Resampling sees no doubt in 10 right out of 10.
            low, high = wilson(values[key], len(np.unique(units[chosen])))
            intervals[key] = [min(intervals[key][0], low), max(intervals[key][1], high)]
    return {
        "subjects": rows["subject"].nunique(),
        **nested(values),
        "majority_baseline": float(rows["label"].value_counts(normalize=True).max()),
        "intervals": nested(intervals),
    }


def nested(flat: dict[tuple[str, ...], Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for (name, *label), value in flat.items():
        tree[name] = {**tree.get(name, {}), label[0]: value} if label else value
    return tree


def compare(right: np.ndarray, other: np.ndarray, units: np.ndarray, seed: int) -> dict[str, Any]:
    """The paired difference in accuracy, with its interval and a two-sided sign-flip test."""
    gain = right.astype(float) - other
    bootstrap = Bootstrap(units, seed)
    values, intervals = bootstrap.measure({"gain": share(gain, np.ones(len(gain)))})

    # If neither method is better, each unit's gain is as likely to have had the other sign.
    by_unit = np.bincount(bootstrap.units, gain)
    sizes, counts = np.unique(np.abs(by_unit), return_counts=True)
    heads = np.random.default_rng(seed).binomial(counts, 0.5, (10 * RESAMPLES, len(counts)))
    as_large = np.abs((2 * heads - counts) @ sizes) >= abs(by_unit.sum())
    return {
        "difference": values["gain"],
        "interval": intervals["gain"],
        "p_value": float((as_large.sum() + 1) / (len(as_large) + 1)),
    }


def calibration(rows: pd.DataFrame, classes: list[str]) -> dict[str, Any] | None:
    """How far the probabilities can be taken at their word, among the subjects not refused."""
    rows = rows[rows["predicted"].notna()]
    if rows.empty:
        return None
    probabilities = rows[[f"p_{name}" for name in classes]].to_numpy(float)
    truth = rows["label"].to_numpy()[:, None] == np.array(classes, object)
    confidence = probabilities.max(axis=1)
    bins = (
        pd.DataFrame({"confidence": confidence, "accuracy": is_right(rows)})
        .groupby(np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int))
        .agg(
            confidence=("confidence", "mean"),
            accuracy=("accuracy", "mean"),
            count=("accuracy", "size"),
        )
    )
    gaps = (bins["confidence"] - bins["accuracy"]).abs()
    return {
        "brier": float(np.square(probabilities - truth).sum(axis=1).mean()),
        "log_loss": float(-np.log(np.maximum(probabilities[truth], 1e-15)).mean()),
        "expected_error": float(np.average(gaps, weights=bins["count"])),
        "bins": bins.to_dict("records"),
    }


def confusion(rows: pd.DataFrame, classes: list[str]) -> dict[str, dict[str, int]]:
    """Counts by label, then by predicted class or "refused"."""
    counts = pd.crosstab(rows["label"], rows["predicted"].fillna("refused"))
    columns = [*classes, "refused"] if rows["predicted"].isna().any() else classes
    return counts.reindex(index=classes, columns=columns, fill_value=0).to_dict("index")


def measure(
    rows: pd.DataFrame, classes: list[str], unit: pd.Series, seed: int, by: pd.Series | None
) -> dict[str, Any]:
    """Every figure for these predictions. `unit` and `by` are indexed by subject."""
    units = unit[rows["subject"]].to_numpy()
    right = is_right(rows)
    alone = {
        part: score(rows, classes, units, seed, f"predicted_{part}")
        if rows[f"predicted_{part}"].notna().any()
        else None
        for part in ("ssl", "indices")
    }
    subgroups = None
    if by is not None:
        values = by[rows["subject"]].to_numpy()
        subgroups = {
            value or "(empty)": score(rows[values == value], classes, units[values == value], seed)
            for value in sorted(set(values))
        }
    return {
        "classes": classes,
        **score(rows, classes, units, seed),
        "accuracy_by_repeat": pd.Series(right).groupby(rows["repeat"].to_numpy()).mean().tolist(),
        "confusion": confusion(rows, classes),
        "calibration": calibration(rows, classes),
        **alone,
        "versus_indices": alone["indices"]
        and compare(right, is_right(rows, "predicted_indices"), units, seed),
        "by": subgroups,
        "masks_used": rows["subject"][rows["mask_used"]].nunique(),
        "refused": rows["subject"][rows["predicted"].isna()].unique().tolist(),
    }
