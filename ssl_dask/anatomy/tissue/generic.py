"""The tissue model that ships with the package. It has seen generated hearts, and no real scan.

`python -m ssl_dask.anatomy.tissue` trains it again, which any change to the features calls for.
"""

from functools import cache
from pathlib import Path

import numpy as np

from .cascade import TissueModel
from .network import HIDDEN, Network

WEIGHTS = Path(__file__).with_name("generic.npz")


@cache
def generic_tissue_model() -> TissueModel:
    with np.load(WEIGHTS) as saved:
        levels = tuple(saved["levels"].tolist())
        layers = range(len(HIDDEN) + 1)
        stages = tuple(
            Network(*(tuple(saved[f"{kind}{stage}.{layer}"] for layer in layers) for kind in "wb"))
            for stage in range(len(levels))
        )
    return TissueModel(stages, levels)


def save_generic(model: TissueModel) -> None:
    arrays = {
        f"{kind}{stage}.{layer}": array
        for stage, network in enumerate(model.stages)
        for kind, values in zip("wb", (network.weights, network.biases), strict=True)
        for layer, array in enumerate(values)
    }
    np.savez(WEIGHTS, allow_pickle=False, levels=model.levels, **arrays)
