"""Draw demo.png: a model fitted on generated hearts diagnoses five more, without their masks."""

import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import ssl_dask as sd
from ssl_dask.anatomy.generated import write_generated_cohort
from ssl_dask.report import examine
from ssl_dask.report.mosaic import GREY_RANGE, draw_tiles
from ssl_dask.report.terms import percentage
from ssl_dask.report.tiles import Tiles, evidence_tiles

with tempfile.TemporaryDirectory() as folder:
    training = sd.read_cohort(write_generated_cohort(Path(folder, "training")))
    new = sd.read_cohort(write_generated_cohort(Path(folder, "new"), per_class=1, seed=1))
    atlas = sd.build_atlas(training, learn_tissues=False)
    model = sd.CardiacClassifier(anatomy=atlas).fit(training)
    cases = [examine(model, subject, masks="ignore") for subject in new]


def side_by_side(each: list[Tiles], rows: list[str], columns: list[str]) -> Tiles:
    """The middle column of each."""
    values, tissues = (
        np.stack([getattr(tiles, name)[:, (len(tiles.columns) - 1) // 2] for tiles in each], axis=1)
        for name in ("values", "tissues")
    )
    return Tiles(values, tissues, rows, columns, each[0].pixel)


verdicts = [
    f"{subject.label} → {case.diagnosis['predicted']}, {percentage(case.probabilities.max())}"
    for subject, case in zip(new, cases, strict=True)
]
scans = side_by_side([case.slices for case in cases], ["ED", "ES"], verdicts)
maps = [evidence_tiles(case.explanation.evidence) for case in cases]
both = side_by_side(maps, ["ED", "ES"], [""] * len(cases))
at_es = both.values[1:] / np.abs(both.values[1:]).max(axis=(2, 3), keepdims=True)
evidence = Tiles(at_es, both.tissues[1:], ["Why"], both.columns, both.pixel)

figure = Figure((9, 5.6), layout="constrained")
above, below = figure.subplots(2, height_ratios=(2, 1))
draw_tiles(above, scans, "gray", GREY_RANGE)
draw_tiles(below, evidence, "RdBu_r", (-1, 1), "#444444")
below.set_xticks([])
path = Path(__file__).with_name("demo.png")
figure.savefig(path)
Image.open(path).convert("RGB").quantize(kmeans=1).save(path, optimize=True)
