"""The commands from scans to diagnoses. Each docstring is its help."""

from typing import Any

from ..errors import causes
from .options import (
    DEFAULT_METHOD,
    THIS_MACHINE,
    Cohort,
    CohortOrStore,
    Method,
    Model,
    Resources,
    TestedMasks,
)
from .output import check_table, describe_diagnoses, finish, save_table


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
    from ..execution import resumable
    from ..model.cardiac import CardiacClassifier
    from ..model.inputs import absent_from, check_masks, cohort_or_fields
    from ..storage import check_target

    check_target(out, "model")
    with resources.apply(), resumable(out):
        subjects = cohort_or_fields(cohort)
        check_masks(subjects, method.masks, training=True)
        model = CardiacClassifier(**method.arguments(cohort)).fit(subjects, earlier=out)
        model.save(out)
    classes, parameters = ", ".join(map(str, model.classes_)), model.classifier_.parameters_
    return finish(
        f"Wrote {out}: a model of {classes}, with {parameters['total']:,} parameters",
        absent_from(cohort) | model.failures_,
    )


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
    from ..execution import resumable
    from ..model.inputs import absent_from

    check_table(out, starts="subject,predicted,")
    with resources.apply(), resumable(out):
        fitted, subjects, setting = _open(model, cohort, masks)
        if report is None:
            table = fitted.diagnose(subjects, setting)
        else:
            from ..report import write_subject_reports

            table = write_subject_reports(fitted, subjects, report, setting)
        save_table(table.drop(columns="scan"), out)
    refused = table["predicted"].isna()
    print(describe_diagnoses(table[~refused]), end="")
    failures = dict(zip(table["subject"][refused], table["warning"][refused], strict=True))
    return finish(f"Wrote {out}" + f" and {report}" * bool(report), absent_from(cohort) | failures)


def register(
    cohort: Cohort,
    /,
    *,
    out: str,
    export: str | None = None,
    method: Method = DEFAULT_METHOD,
    resources: Resources = THIS_MACHINE,
) -> int:
    """Register a cohort to an atlas, and store the deformation fields.

    Parameters
    ----------
    out
        The field store, such as fields.zarr. If it exists, only new subjects are registered.
    export
        A folder for the atlas and each subject's warps and outlines, as NIfTI files.
    """
    from ..cohort import read_cohort
    from ..fields.compute import register_cohort
    from ..fields.warp_export import EXPORTED, export_warps
    from ..storage import check_folder_output

    if export is not None:
        check_folder_output(export, EXPORTED)
    with resources.apply():
        subjects = read_cohort(cohort)
        atlas, fields, errors = register_cohort(subjects, out, **method.arguments(cohort))
        if export is not None:
            errors += export_warps(subjects, atlas, export, method.masks or "use")
    return finish(f"Wrote {out}: the fields of {len(fields):,} subjects", causes(errors))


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
    from ..execution import resumable
    from ..model.inputs import absent_from

    check_table(out, starts="subject,layer1_")
    with resources.apply(), resumable(out):
        fitted, subjects, setting = _open(model, cohort, masks)
        table = fitted.features(subjects, setting)
        save_table(table.reset_index(), out)
    empty = dict.fromkeys(
        table.index[table.isna().all(axis=1)], "Not registered: its row is empty."
    )
    return finish(f"Wrote {out}: {table.shape[1]:,} features", absent_from(cohort) | empty)


def _open(model: str, cohort: str, masks: str | None) -> tuple[Any, Any, str]:
    """The model, its subjects, and the mask setting for them."""
    from ..model.cardiac import load_model
    from ..model.inputs import check_masks, cohort_or_fields, default_masks

    fitted, subjects = load_model(model), cohort_or_fields(cohort)
    check_masks(subjects, masks)
    return fitted, subjects, masks or default_masks(fitted.masks)
