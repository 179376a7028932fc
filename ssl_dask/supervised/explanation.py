"""A decision, split into parts that add up to it: by place, phase, layer and clinical index.

The parts are integrated gradients (Sundararajan et al., 2017) on the straight path to the subject
from a reference: the atlas itself, with the training subjects' average indices.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from ..cohort.scan import TISSUES
from ..errors import InputError
from ..fields.schema import TISSUE_DIMS
from .channels import ES
from .clinical import read_indices
from .extraction import Extractor, as_table
from .reduction import reduce_rows
from .regions import region_gradient
from .svm import PairwiseSVM
from .trace import input_gradient

if TYPE_CHECKING:
    from .classifier import SSLClassifier

PATH_POINTS = 32


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """`score` = `baseline` + `evidence.sum()` + `by_index.sum()` + `error`.

    `by_layer`, `by_channel`, `by_phase` and `by_region` each sum to `evidence.sum()`. Positive
    parts speak for `label`.
    """

    subject: str
    label: Any
    against: tuple[Any, ...]
    probability: float
    """Of `label`."""
    score: float
    """The log-odds of `label` against each class in `against`, averaged."""
    baseline: float
    """The reference's score."""
    evidence: xr.DataArray
    """(x, y, z, phase) on the atlas, with its outline as the coordinate `tissue`."""
    by_layer: pd.Series
    by_channel: pd.Series
    by_index: pd.Series
    """Empty if the decision used no clinical indices."""

    @property
    def by_phase(self) -> pd.Series:
        return self.evidence.sum(("x", "y", "z")).to_series()

    @property
    def by_region(self) -> pd.Series:
        if "tissue" not in self.evidence.coords:
            return pd.Series({"all": float(self.evidence.sum())})
        names = ("outside", *TISSUES)
        tissue, evidence = self.evidence["tissue"].values, self.evidence.values
        return pd.Series(np.bincount(tissue.ravel(), evidence.ravel(), len(names)), names)

    @property
    def error(self) -> float:
        return self.score - self.baseline - float(self.evidence.sum()) - self.by_index.sum()

    def __repr__(self) -> str:
        return (
            f"<Explanation of {self.subject}: {self.label} (probability {self.probability:.2f}), "
            f"log-odds {self.score:+.2f} = baseline {self.baseline:+.2f}, "
            f"fields {self.by_layer.sum():+.2f}, indices {self.by_index.sum():+.2f}>"
        )

    def _repr_html_(self) -> str:
        from ..report import explanation_html

        return explanation_html(self)


def explain(model: "SSLClassifier", fields: xr.DataArray, label: Any, against: Any) -> Explanation:
    if len(fields) != 1:
        raise InputError(f"explain takes one subject's fields, and these hold {len(fields)}.")
    extractor, classes = model.extractor_, model.classes_.tolist()
    extractor.space.check(fields)
    lazy = extractor.inputs(fields)
    pooled = extractor.saab.transform(lazy)
    arrays = extractor.gather(*(layer.data for layer in (*pooled, lazy)))
    *maps, inputs = (array[0] for array in arrays)
    weights = [extractor.weights(layer) for layer in pooled]
    tables = [as_table(values[None], w) for values, w in zip(maps, weights, strict=True)]
    row = np.concatenate([table.ravel() for table in tables])
    point, reference = reduce_rows(np.array([row, 0 * row]), extractor, model.reducers_)

    outputs, svm, index_names = len(point), model.svms_["ssl"], []
    indices = read_indices(fields)
    if model.clinical_ and "all" in model.svms_ and model.clinical_.covers(indices)[0]:
        svm, index_names = model.svms_["all"], list(model.clinical_.mean.index)
        point = np.concatenate([point, model.clinical_.transform(indices)[0]])
        reference = np.concatenate([reference, np.zeros(len(index_names))])

    probabilities = svm.predict_proba([point])[0]
    label = classes[probabilities.argmax()] if label is None else label
    rivals = [other for other in classes if other != label] if against is None else [against]
    if label in rivals or not {label, *rivals} <= set(classes):
        raise InputError(f"label and against must be two different classes among {classes}.")
    contrast = np.zeros((len(classes),) * 2)
    contrast[classes.index(label), list(map(classes.index, rivals))] = svm.sharpness_ / len(rivals)
    slopes = _mean_gradient(svm, contrast, reference, point)
    parts = slopes * (point - reference)

    ends = np.cumsum([sum(reducer.widths) for reducer in model.reducers_])[:-1]
    map_slopes = []
    layers = zip(
        model.reducers_, np.split(slopes[:outputs], ends), tables, maps, weights, strict=True
    )
    for reducer, its_slopes, table, values, its_weights in layers:
        gradient = reducer.gradient(its_slopes, table.shape[1:])
        if its_weights is not None:
            gradient = region_gradient(as_table(values[None])[0], its_weights, gradient)
        map_slopes.append(gradient.reshape(values.shape))
    evidence = input_gradient(
        extractor.layers, extractor.saab.anchors_, inputs, maps, map_slopes
    ) * inputs.astype(float)

    score, baseline = np.sum(svm.margins([point, reference]) * contrast, axis=(1, 2))
    by_layer = [part.sum() for part in np.split(parts[:outputs], ends)]
    return Explanation(
        subject=str(fields["subject"].values[0]),
        label=label,
        against=tuple(rivals),
        probability=float(probabilities[classes.index(label)]),
        score=float(score),
        baseline=float(baseline),
        evidence=_on_atlas(evidence, extractor, fields),
        by_layer=pd.Series(by_layer, range(1, len(by_layer) + 1)),
        by_channel=pd.Series(evidence.sum(axis=(1, 2, 3, 4)), extractor.directions),
        by_index=pd.Series(parts[outputs:], index_names),
    )


def _mean_gradient(
    svm: PairwiseSVM, contrast: np.ndarray, start: np.ndarray, end: np.ndarray
) -> np.ndarray:
    nodes, weights = np.polynomial.legendre.leggauss(PATH_POINTS)
    path = start + np.outer((nodes + 1) / 2, end - start)
    return np.einsum("p,pfcr,cr->f", weights / 2, svm.gradients(path), contrast)


def _on_atlas(evidence: np.ndarray, extractor: Extractor, fields: xr.DataArray) -> xr.DataArray:
    """Each input's (x, y, z, phase) evidence, summed on the whole grid."""
    space = extractor.space
    if extractor.regional:
        coarse = space.coarse
        total = np.zeros(coarse.shape[1:])
        boxed = total[coarse.box]
        for channel, values in zip(extractor.channels, evidence[..., 0], strict=True):
            if channel.motion:  # Both phases share it.
                values = values / 2
                later = np.bincount(coarse.systolic_voxels.ravel(), values.ravel(), values.size)
                boxed[..., ES] += later.reshape(values.shape)
            boxed[..., channel.phase] += values
        total = space.share_out(total)
    else:
        total = evidence.sum(axis=0)
    coords: dict[str, Any] = {dim: fields[dim].values for dim in TISSUE_DIMS}
    if space.tissue is not None:
        coords["tissue"] = (TISSUE_DIMS, space.tissue)
    return xr.DataArray(total, coords, TISSUE_DIMS, name="evidence")
