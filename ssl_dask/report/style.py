"""What the figures share: colours that colour-blind readers can tell apart, and plain axes."""

import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure

CLASS_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
TISSUE_COLOURS = {"RV": "#56b4e9", "LV epicardium": "#f0e442", "LV endocardium": "#ff6b4a"}
ACCENT, MUTED = CLASS_COLOURS[0], "#777777"
LONGEST_NAME = 20


class ReportFigure(Figure):
    """Shows in a notebook, which draws a plain figure only after pyplot has been set up."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def new_figure(width: float, height: float) -> Figure:
    return ReportFigure((width, height), layout="constrained")


def new_chart(width: float = 4.4, height: float = 3.8) -> tuple[Figure, Axes]:
    figure = new_figure(width, height)
    axes = figure.add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def literal(name: object) -> str:
    """A user's text, short enough for a figure, and not to be read as mathematics."""
    text = " ".join(str(name).split())
    if len(text) > LONGEST_NAME:
        text = f"{text[: LONGEST_NAME // 2]}…{text[1 - LONGEST_NAME // 2 :]}"
    return text.replace("$", r"\$")
