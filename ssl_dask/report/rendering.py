"""Templates and figures into one HTML page that needs no other file and runs no script."""

import base64
import io
import warnings
from typing import TYPE_CHECKING, Any

import jinja2
import pandas as pd

from .. import __version__, report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DPI = 130
# Text in SVG stays text, so the browser draws it, in any script.
SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "ssl-dask"}


def render(template: str, **values: Any) -> str:
    import matplotlib.style

    with matplotlib.style.context(["default", SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        return _templates.get_template(template).render(values)


def data_url(figure: "Figure") -> str:
    """Charts as SVG. Pictures as WebP, in which they are far smaller."""
    file = io.BytesIO()
    if any(axes.images for axes in figure.axes):
        kind = "webp"
        figure.savefig(file, format=kind, dpi=DPI, pil_kwargs={"quality": 85, "method": 1})
    else:
        kind = "svg+xml"
        figure.savefig(file, format="svg", metadata=dict.fromkeys(("Date", "Creator")))
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def _number(value: float | None, form: str = ".3f") -> str:
    return "–" if value is None or pd.isna(value) else format(value, form).replace("-", "−")


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(data_url=data_url, number=_number)
_templates.tests.update(known=pd.notna)
_templates.globals.update(version=__version__, report=report)
