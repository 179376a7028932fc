"""What the paper ran and what it reported, and the rows that we add."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ..folds import Fold

FRACTIONS = (1.0, 0.75, 0.5)
DEPTHS = (3, 4, 5, 6, 7, 8)


@dataclass(frozen=True)
class Method:
    name: str
    layers: int | None = 5
    preset: str = "paper"
    masks: str = "ignore"
    network: str | None = None
    """The estimator's name in `baselines`."""
    ablation: Mapping[str, Any] = field(default_factory=dict, hash=False)
    answer: str = "predicted"
    """The column of the diagnoses that is scored."""


@dataclass(frozen=True)
class Run:
    """One cross-validation."""

    method: Method
    fraction: float = 1.0
    distinct: bool = False
    """Whether all but the first copy of a scan are left out."""
    depth: int | None = None

    @property
    def name(self) -> str:
        return self.method.name + ", no duplicates" * self.distinct

    @property
    def layers(self) -> int | None:
        return self.depth or self.method.layers


SSL = Method("SSL")
NO_SELECTION = Method("SSL w/o CE-FS", ablation={"selection": "none"})
NO_INTERLACING = Method("SSL w/o IC", ablation={"interlace": False})
RESNET = Method("ResNet 3D CNN", network="ResNetClassifier")
ATTENTION = Method("3D Self Attention", 6, network="SelfAttentionClassifier")
GUIDED = Method("SSL, with masks", masks="use")
OURS = (
    Method("Default preset", None, "default"),
    Method("Clinical indices", None, "default", answer="predicted_indices"),
    Method("Default preset, with masks", None, "default", "use"),
    Method("Clinical indices, with masks", None, "default", "use", answer="predicted_indices"),
)

# The published accuracies, by FRACTIONS and by DEPTHS.
PAPER_TABLE2 = {
    RESNET: (0.88, 0.83, 0.68),
    ATTENTION: (0.85, 0.78, 0.72),
    NO_SELECTION: (0.92, 0.90, 0.84),
    NO_INTERLACING: (0.91, 0.87, 0.84),
    SSL: (0.95, 0.91, 0.86),
}
PAPER_TABLE3 = {
    RESNET: (0.76, 0.86, 0.88, 0.87, 0.85, 0.83),
    ATTENTION: (0.79, 0.82, 0.85, 0.85, 0.83, 0.80),
    SSL: (0.85, 0.92, 0.95, 0.95, 0.95, 0.96),
}
PAPER_PARAMETERS = dict.fromkeys(PAPER_TABLE2, 40_000) | {RESNET: 5_600_000, ATTENTION: 8_500_000}

EXPERIMENTS = {
    "table2": [
        *(Run(method, share) for method in (*PAPER_TABLE2, GUIDED, *OURS) for share in FRACTIONS),
        Run(SSL, distinct=True),
    ],
    "figure2": [Run(SSL), Run(NO_SELECTION), Run(RESNET), Run(SSL, 0.5)],
    "table3": [Run(method, depth=depth) for method in PAPER_TABLE3 for depth in DEPTHS],
}


def published(run: Run) -> float | None:
    """The paper's accuracy for this run, if it has one."""
    if run.method not in PAPER_TABLE2:
        return None
    if run.depth:
        return PAPER_TABLE3[run.method][DEPTHS.index(run.depth)]
    return PAPER_TABLE2[run.method][FRACTIONS.index(run.fraction)]


def sample_evenly(labels: pd.Series, folds: list[Fold], fraction: float, seed: int) -> set[str]:
    """This share of each class, spread over the folds. Smaller shares lie within larger ones."""
    tested_in = {name: str(fold.name) for fold in folds for name in fold.test}
    shuffled = labels.sort_index().sample(frac=1, random_state=np.random.default_rng(seed))
    turn = shuffled.groupby([shuffled, shuffled.index.map(tested_in).fillna("")]).cumcount()
    by_class = shuffled.iloc[np.argsort(turn.to_numpy(), kind="stable")].groupby(shuffled)
    place = by_class.cumcount()
    return set(place.index[place < fraction * by_class.transform("size")])
