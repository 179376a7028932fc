"""The commands. Each docstring is its help."""

from typing import Annotated

from cyclopts import App, Parameter

from .. import __version__
from .options import (
    Cohort,
    CohortOrStore,
    Method,
    Model,
    Resources,
    TestedMasks,
    parse_label_map,
    split_commas,
)
from .output import check_table, describe_diagnoses, finish, save_table

app = App(
    name="ssl-dask",
    help="Classify heart disease from cine MRI. Research software, not a medical device.",
    version=__version__,
    help_format="plaintext",
    suppress_keyboard_interrupt=False,
    default_parameter=Parameter(negative=()),
)

Several = Annotated[list[str] | None, Parameter(consume_multiple=True)]
DEFAULT_METHOD, THIS_MACHINE = Method(), Resources()


@app.command(sort_key=0)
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


@app.command(sort_key=1)
def check(
    cohort: Cohort, /, *, write_manifest: str | None = None, resources: Resources = THIS_MACHINE
) -> int:
    """Say what a cohort holds, and what is wrong with it.

    Parameters
    ----------
    write_manifest
        A CSV file to list the subjects in, with a label column to fill in or correct.
    """
    from .. import cohort as cohorts

    with resources.apply():
        subjects = cohorts.read_cohort(cohort)
        if write_manifest is not None:
            cohorts.manifest.write_manifest(subjects, write_manifest)
        findings = cohorts.check(subjects)
    print(findings)
    if write_manifest is not None:
        print(f"Wrote {write_manifest}")
    return 0 if findings.ok else 2


@app.command(sort_key=2)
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

    options = method.given() | {"model": model, "label_map": parse_label_map(label_map or [])}
    with resources.apply():
        result = evaluation.evaluate(cohort, folds, repeats, seed, by, out=out, **options)
    print(result.summary(), end="\n\n")
    return finish(f"Wrote {out.rstrip('/')}/report.html and the tables beside it", result.failures)


@app.command(sort_key=3)
def fit(
    cohort: CohortOrStore,
    /,
    *,
    out: str,
    method: Method = DEFAULT_METHOD,
    resources: Resources = THIS_MACHINE,
) -> int:
    """Fit a model on a labelled cohort.

    Parameters
    ----------
    out
        The model to write, such as model.zarr.
    """
    from ..evaluation.sample import absent_from, check_masks
    from ..execution import resumable
    from ..model.cardiac import CardiacClassifier, cohort_or_fields
    from ..storage import check_target

    check_target(out, "model")
    with resources.apply(), resumable(out):
        subjects = cohort_or_fields(cohort)
        check_masks(subjects, method.masks, training=True)
        model = CardiacClassifier(**method.given()).fit(subjects)
        model.save(out)
    classes, parameters = ", ".join(map(str, model.classes_)), model.classifier_.parameters_
    return finish(
        f"Wrote {out}: a model of {classes}, with {parameters['total']:,} parameters",
        absent_from(cohort) | model.failures_,
    )


@app.command(sort_key=4)
def predict(
    model: Model,
    cohort: CohortOrStore,
    /,
    *,
    out: str,
    report: str | None = None,
    masks: TestedMasks = None,
    resources: Resources = THIS_MACHINE,
) -> int:
    """Diagnose each subject of a cohort.

    Parameters
    ----------
    out
        The CSV file to write, with a row a subject.
    report
        A folder for an HTML page on each subject.
    """
    from ..evaluation.sample import absent_from, check_masks
    from ..execution import resumable
    from ..model.cardiac import cohort_or_fields, load_model

    check_table(out, starts="subject,predicted,")
    with resources.apply(), resumable(out):
        fitted, subjects = load_model(model), cohort_or_fields(cohort)
        check_masks(subjects, masks)
        if report is None:
            table = fitted.diagnose(subjects, masks)
        else:
            from ..report import write_subject_reports

            table = write_subject_reports(fitted, subjects, report, masks)
        save_table(table.drop(columns="scan"), out)
    refused = table["predicted"].isna()
    print(describe_diagnoses(table[~refused]), end="")
    causes = dict(zip(table["subject"][refused], table["warning"][refused], strict=True))
    return finish(f"Wrote {out}" + f" and {report}" * bool(report), absent_from(cohort) | causes)


@app.command(sort_key=5)
def register(
    cohort: Cohort,
    /,
    *,
    out: str,
    method: Method = DEFAULT_METHOD,
    resources: Resources = THIS_MACHINE,
) -> int:
    """Register a cohort to an atlas, and store the deformation fields.

    Parameters
    ----------
    out
        The field store, such as fields.zarr. If it exists, only new subjects are registered.
    """
    from ..cohort import read_cohort
    from ..fields.compute import register_cohort

    with resources.apply():
        _, fields, errors = register_cohort(read_cohort(cohort), out, **method.given())
    failures = {error.subject: error.cause for error in errors}
    return finish(f"Wrote {out}: the fields of {len(fields):,} subjects", failures)


@app.command(sort_key=6)
def features(
    model: Model,
    cohort: CohortOrStore,
    /,
    *,
    out: str,
    masks: TestedMasks = None,
    resources: Resources = THIS_MACHINE,
) -> int:
    """Export a model's compact features, for other analyses.

    Parameters
    ----------
    out
        The CSV file to write, with a row a subject.
    """
    from ..evaluation.sample import absent_from, check_masks
    from ..execution import resumable
    from ..model.cardiac import cohort_or_fields, load_model

    check_table(out, starts="subject,layer1_")
    with resources.apply(), resumable(out):
        fitted, subjects = load_model(model), cohort_or_fields(cohort)
        check_masks(subjects, masks)
        table = fitted.features(subjects, masks)
        save_table(table.reset_index(), out)
    empty = dict.fromkeys(
        table.index[table.isna().all(axis=1)], "Not registered: its row is empty."
    )
    return finish(f"Wrote {out}: {table.shape[1]:,} features", absent_from(cohort) | empty)


@app.command(sort_key=7)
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
