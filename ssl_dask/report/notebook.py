"""How an atlas and a fitted model show in a notebook."""

from typing import TYPE_CHECKING

from ..anatomy.atlas import Atlas
from .rendering import render

if TYPE_CHECKING:
    from ..model.cardiac import CardiacClassifier


def atlas_html(atlas: Atlas) -> str:
    return render("notebook.html", model=None, atlas=atlas)


def model_html(model: "CardiacClassifier") -> str:
    return render("notebook.html", model=model, atlas=getattr(model, "atlas_", None))
