"""Figures of one subject: the scan, the diagnosis, and what it rests on."""

from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..errors import InputError
from ..supervised import Explanation
from .cases import Case
from .mosaic import plot_evidence_tiles, plot_images
from .style import ACCENT, literal, new_chart
from .terms import index_name, percentage
from .tiles import evidence_tiles

SLICES_A_ROW = 5
MOST_BARS = 8
FOR, AGAINST = "#b2182b", "#2166ac"
REGIONS = {
    "all": "Fields",
    "outside": "Fields: outside",
    "rv": "Fields: RV",
    "myocardium": "Fields: LV wall",
    "lv": "Fields: LV cavity",
}


def plot_scan(case: Case) -> Figure:
    """The scan's slices from base to apex, with their contours at ED and ES."""
    tiles = case.slices
    if tiles is None or tiles.tissues is None:
        raise InputError(f"{case.subject} has no scan to draw: it was refused, or came as fields.")
    count = len(tiles.columns)
    blocks = [
        replace(
            tiles,
            values=tiles.values[:, block],
            tissues=tiles.tissues[:, block],
            columns=[tiles.columns[column] for column in block],
        )
        for block in np.array_split(np.arange(count), -(-count // SLICES_A_ROW))
    ]
    return plot_images(blocks)


def plot_probabilities(case: Case) -> Figure:
    """The most probable classes."""
    shown = case.probabilities.nlargest(MOST_BARS)
    figure, axes = new_chart(height=0.6 + 0.32 * len(shown))
    bars = axes.barh(range(len(shown)), shown, color=[ACCENT] + ["#a9c7dd"] * (len(shown) - 1))
    axes.bar_label(bars, list(map(percentage, shown)), padding=3)
    axes.set_yticks(range(len(shown)), map(literal, shown.index))
    axes.set_xticks(np.linspace(0, 1, 5), [f"{share}%" for share in range(0, 101, 25)])
    axes.set(xlim=(0, 1.15), ylim=(len(shown) - 0.4, -0.6), xlabel="Probability")
    return figure


def plot_evidence(explanation: Explanation) -> Figure:
    """Where on the atlas the subject's fields speak for the explained class, and against it."""
    return plot_evidence_tiles(evidence_tiles(explanation.evidence), 1.7)


def plot_contributions(explanation: Explanation) -> Figure:
    """The parts of the score, which add up to it: the fields by region, and the main indices."""
    indices = explanation.by_index.rename(index_name).sort_values(key=abs, ascending=False)
    rest = {"Other indices": indices.iloc[MOST_BARS:].sum()} if len(indices) > MOST_BARS else {}
    parts = pd.Series(
        explanation.by_region.rename(REGIONS).to_dict()
        | indices.iloc[:MOST_BARS].to_dict()
        | rest
        | {"Baseline": explanation.baseline + explanation.error}
    )
    figure, axes = new_chart(height=0.8 + 0.24 * len(parts))
    bars = axes.barh(parts.index, parts, color=np.where(parts > 0, FOR, AGAINST))
    axes.bar_label(
        bars, [f"{part:+z.2f}".replace("-", "−") for part in parts], padding=2, fontsize="small"
    )
    axes.axvline(0, color="black", linewidth=0.6)
    axes.use_sticky_edges = False
    axes.margins(x=0.25, y=0.02)
    axes.invert_yaxis()
    axes.set_xlabel(f"Log-odds of {literal(explanation.label)}")
    return figure
