"""Bull's-eye figures of the 17 segments."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Wedge

from .segments import RINGS
from .style import new_figure

UNMEASURED = "#dddddd"


def plot_thickness(segments: pd.DataFrame) -> Figure:
    """A bull's-eye of wall thickness at ED, from `measure_segments`."""
    return plot_bullseye(segments["ed_mm"], "Wall thickness at ED (mm)", (2, 20), "YlOrBr")


def plot_thickening(segments: pd.DataFrame) -> Figure:
    """A bull's-eye of how much the wall thickens from ED to ES, from `measure_segments`."""
    return plot_bullseye(
        100 * segments["thickening"], "Wall thickening (%)", (0, 100), "viridis", 0
    )


def plot_bullseye(
    values: Sequence[float] | pd.Series,
    title: str,
    limits: tuple[float, float],
    cmap: str = "viridis",
    decimals: int = 1,
) -> Figure:
    """17 values, as seen from the apex: anterior at the top, and the septum on the left."""
    figure = new_figure(4.2, 4.6)
    axes = figure.add_subplot(xlim=(-4.6, 4.6), ylim=(-4.6, 4.6), aspect="equal")
    axes.set_axis_off()
    shapes: list[Wedge | Circle] = []
    centres = []
    for outer, walls in zip((4, 3, 2), RINGS.values(), strict=True):
        span = 360 / len(walls)
        for angle in 90 + span * np.arange(len(walls)):
            shapes.append(Wedge((0, 0), outer, angle - span / 2, angle + span / 2, width=1))
            centres.append((outer - 0.5) * np.exp(1j * np.radians(angle)))
    wedges = PatchCollection([*shapes, Circle((0, 0), 1)], cmap=cmap, edgecolor="white")
    wedges.set(array=np.ma.masked_invalid(values), clim=limits)
    wedges.set_cmap(wedges.get_cmap().with_extremes(bad=UNMEASURED))
    axes.add_collection(wedges)
    for value, centre in zip(values, [*centres, 0j], strict=True):
        measured = np.isfinite(value)
        dark = measured and np.dot(wedges.to_rgba(np.array(value)), (0.3, 0.6, 0.1, 0)) < 0.5
        text = f"{value:z.{decimals}f}".replace("-", "−") if measured else "n/a"
        _write(axes, centre, text, color="white" if dark else "black")
    for turns, side in enumerate(("Lateral", "Anterior", "Septal", "Inferior")):
        _write(axes, 4.35 * 1j**turns, side, rotation=(-90, 0, 90, 0)[turns])
    figure.colorbar(wedges, location="bottom", label=title, shrink=0.7, pad=0.02, extend="both")
    return figure


def _write(axes: Axes, at: complex, text: str, **style: str | float) -> None:
    axes.text(at.real, at.imag, text, style, ha="center", va="center")
