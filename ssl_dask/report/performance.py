"""Figures of how well an evaluation's predictions agree with the labels."""

from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import auc, roc_curve

from .style import ACCENT, CLASS_COLOURS, MUTED, literal, new_chart

if TYPE_CHECKING:
    from ..evaluation import Evaluation

ROC_POINTS = 400
UNIT_RANGE = (-0.02, 1.02)


def plot_confusion(result: "Evaluation") -> Figure:
    """Predictions by label, summed over the repeats, and shaded by their share of the row."""
    table = pd.DataFrame.from_dict(result.metrics["confusion"], orient="index")
    counts = table.to_numpy()
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    growth = max(1, len(table) / 8)
    figure, axes = new_chart(4.4 * growth, 3.8 * growth)
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white")
    for row, column in product(*map(range, counts.shape)):
        colour = (
            "white" if shares[row, column] > 0.55 else "black" if counts[row, column] else MUTED
        )
        text = f"{counts[row, column]:,}"
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour)
    predicted, labels = (
        [literal(name) for name in names] for names in (table.columns, table.index)
    )
    crowded = len(predicted) * max(map(len, predicted)) > 44
    axes.set_xticks(np.arange(len(predicted)) + 0.5, predicted)
    if crowded:
        for name in axes.get_xticklabels():
            name.set(rotation=40, ha="right", rotation_mode="anchor")
    axes.set_yticks(np.arange(len(labels)) + 0.5, labels)
    axes.set(xlabel="Predicted", ylabel="Label", ylim=(len(labels), 0), frame_on=False)
    axes.tick_params(length=0)
    return figure


def plot_roc(result: "Evaluation") -> Figure:
    """Each class against the rest."""
    figure, axes = new_chart()
    draw_roc(axes, result.scored, result.metrics["classes"])
    return figure


def draw_roc(axes: Axes, predictions: pd.DataFrame, classes: Sequence[str]) -> None:
    """Draw the curve of each class that has both members and others with a probability."""
    axes.plot([0, 1], [0, 1], ":", color=MUTED, linewidth=1)
    lines, names = [], []
    for number, name in enumerate(classes):
        rows = predictions.dropna(subset=f"p_{name}")
        members = rows["label"] == name
        if members.nunique() < 2:
            continue
        false, true, _ = roc_curve(members, rows[f"p_{name}"])
        kept = np.unique(np.linspace(0, len(true) - 1, ROC_POINTS).round().astype(int))
        turn, colour = divmod(number, len(CLASS_COLOURS))
        dashes = ("-", "--", "-.")[turn % 3]
        lines += axes.plot(false[kept], true[kept], dashes, color=CLASS_COLOURS[colour])
        names.append(f"AUC {auc(false, true):.3f}, {literal(name)}")
    axes.set(xlabel="1 − specificity", ylabel="Sensitivity", xlim=UNIT_RANGE, ylim=UNIT_RANGE)
    legend = axes.legend(lines, names, loc="lower right", fontsize="small", edgecolor="none")
    legend.set_in_layout(False)


def plot_calibration(result: "Evaluation") -> Figure:
    """How often the most probable class is right, against its probability."""
    figure, axes = new_chart()
    axes.plot([0, 1], [0, 1], ":", color=MUTED, linewidth=1)
    if calibration := result.metrics["calibration"]:
        bins = pd.DataFrame(calibration["bins"])
        areas = 15 + 160 * bins["count"] / bins["count"].max()
        axes.plot(bins["confidence"], bins["accuracy"], color=ACCENT, linewidth=1)
        axes.scatter(bins["confidence"], bins["accuracy"], areas, ACCENT, clip_on=False)
        for confidence, accuracy, count in bins[["confidence", "accuracy", "count"]].to_numpy():
            axes.annotate(
                f"{count:,.0f}",
                (confidence, accuracy),
                (0, 9),
                textcoords="offset points",
                ha="center",
                fontsize="small",
            )
    axes.set(xlabel="Probability of the predicted class", ylabel="Share that were right")
    axes.set(xlim=UNIT_RANGE, ylim=UNIT_RANGE)
    return figure


def plot_comparison(result: "Evaluation") -> Figure:
    """Accuracy, with its interval, of the whole model and of each kind of feature alone."""
    metrics = result.metrics
    parts = {"Model": metrics, "SSL alone": metrics["ssl"], "Indices alone": metrics["indices"]}
    parts = {name: part for name, part in parts.items() if part}
    figure, axes = new_chart(height=1 + 0.5 * len(parts))
    for row, part in enumerate(parts.values()):
        accuracy = part["accuracy"]
        axes.plot(part["intervals"]["accuracy"], [row, row], color=ACCENT, linewidth=2)
        axes.plot(accuracy, row, "o", color=ACCENT, clip_on=False)
        axes.text(accuracy, row - 0.17, f"{accuracy:.3f}", ha="center")
    baseline = axes.axvline(metrics["majority_baseline"], linestyle=":", color=MUTED)
    figure.legend(
        [baseline], ["Always the largest class"], loc="outside lower right", frameon=False
    )
    axes.set_yticks(range(len(parts)), list(parts))
    axes.set(xlabel="Accuracy", xlim=(0, 1.05), ylim=(len(parts) - 0.5, -0.7))
    return figure


def plot_similarity(result: "Evaluation") -> Figure:
    """How well the subjects match the atlas once registered."""
    figure, axes = new_chart(height=2.8)
    axes.hist(result.subjects["similarity"].dropna(), 40, range=(0, 1), color=ACCENT)
    axes.locator_params("y", integer=True)
    axes.set(xlabel="Similarity to the atlas", ylabel="Subjects", xlim=(0, 1))
    return figure
