"""How an atlas, a fitted model and an explanation show in a notebook."""

from typing import TYPE_CHECKING

from ..anatomy.atlas import Atlas
from ..supervised import Explanation
from .rendering import render
from .terms import index_name

if TYPE_CHECKING:
    from ..model.cardiac import CardiacClassifier


def atlas_html(atlas: Atlas) -> str:
    return render("notebook.html", model=None, atlas=atlas)


def model_html(model: "CardiacClassifier") -> str:
    return render("notebook.html", model=model, atlas=getattr(model, "atlas_", None))


def explanation_html(explanation: Explanation) -> str:
    groups = {
        "Region": explanation.by_region,
        "Phase": explanation.by_phase,
        "Layer": explanation.by_layer,
        "Channel": explanation.by_channel,
        "Clinical index": explanation.by_index.rename(index_name).sort_values(
            key=abs, ascending=False
        ),
    }
    largest = max(abs(parts.to_numpy()).max(initial=1e-9) for parts in groups.values())
    return render("explanation.html", explanation=explanation, groups=groups, largest=largest)
