"""The commands that measure accuracy. Each docstring is its help."""

from typing import Any

from .options import (
    DEFAULT_METHOD,
    THIS_MACHINE,
    Cohort,
    CohortOrStore,
    Method,
    Resources,
    Several,
    parse_label_map,
    split_commas,
)
from .output import finish


def demo(*, out: str = "ssl-dask-demo", resources: Resources = THIS_MACHINE) -> int:
    """Generate hearts and evaluate on them: the whole job, with no download.

    Parameters
    ----------
    out
        The folder for the results. The hearts go in its `cohort`.
    """
    from ..anatomy.generated import write_generated_cohort
    from ..evaluation.outputs import EVALUATION

    with resources.apply():
        cohort = write_generated_cohort(f"{EVALUATION.check(out)}/cohort")
    return evaluate(str(cohort), out=out, folds=3, resources=resources)


def evaluate(
    cohort: CohortOrStore,
    /,
    *,
    out: str,
    folds: int = 5,
    repeats: int = 1,
    seed: int = 0,
    by: str | None = None,
    model: str | None = None,
    label_map: Several = None,
    method: Method = DEFAULT_METHOD,
    resources: Resources = THIS_MACHINE,
) -> int:
    """Cross-validate on a labelled cohort, or score a fitted model on it.

    Parameters
    ----------
    out
        The folder for predictions.csv, subjects.csv, metrics.json and report.html.
    folds
        The number of stratified folds. A `fold` column replaces them.
    repeats
        How many times to draw the folds.
    seed
        Of the folds and the intervals.
    by
        A column, such as the site, to give figures for each value of.
    model
        A fitted model to score, instead of cross-validating.
    label_map
        New names for the cohort's labels, such as ARV=RV.
    """
    from .. import evaluation

    scoring: dict[str, Any] = {"model": model, "label_map": parse_label_map(label_map or [])}
    with resources.apply():
        options = method.arguments(cohort) | scoring
        result = evaluation.evaluate(cohort, folds, repeats, seed, by, out=out, **options)
    print(result.summary(), end="\n\n")
    return finish(f"Wrote {out.rstrip('/')}/report.html and the tables beside it", result.failures)


def reproduce(
    cohort: Cohort,
    /,
    *,
    out: str,
    only: Several = None,
    quick: bool = False,
    folds: int = 5,
    seed: int = 0,
    controls: str = "NOR",
    grid: tuple[int, int, int] = (24, 24, 8),
    epochs: int = 40,
    resources: Resources = THIS_MACHINE,
) -> int:
    """Run the paper's experiments, and set its figures beside ours.

    Parameters
    ----------
    out
        The folder for the tables and the figure.
    only
        Some of table2, figure2 and table3.
    quick
        Try them on a few subjects, with two folds and briefly trained networks.
    folds
        The number of stratified folds, which all methods share.
    seed
        Of the folds, the subsets, the networks and the intervals.
    controls
        The label of the healthy class, whose hearts make the atlas.
    grid
        The shape that fields are averaged to for the networks.
    epochs
        How long the networks train.
    """
    from .. import evaluation

    with resources.apply():
        result = evaluation.reproduce(
            cohort,
            out,
            only=split_commas(only or []),
            quick=quick,
            folds=folds,
            seed=seed,
            controls=controls,
            grid=grid,
            epochs=epochs,
        )
    print(result.markdown)
    return finish(f"Wrote the tables to {out}", result.failures)
