"""The evaluation report and the subject reports."""

import html
import platform
from collections import Counter
from collections.abc import Iterable
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..cohort import Cohort, file_stem
from ..errors import InputError
from ..model.diagnoses import diagnosis_table
from ..model.inputs import cohort_or_fields
from ..storage import files
from .cases import Case, cases
from .rendering import render
from .terms import percentage, readings, spelled_out

if TYPE_CHECKING:
    from ..evaluation import Evaluation
    from ..model.cardiac import CardiacClassifier

MOST_ROWS = 20
SHOWN = ["subject", "label", "predicted", "warning", "similarity"]
LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "dask", "xarray", "zarr", "SimpleITK")
SIGNATURE = b'<meta name="generator" content="ssl-dask '


def evaluation_report(result: "Evaluation") -> str:
    """One page of HTML, whose size does not grow with the cohort: long lists show their head."""
    scored = result.scored
    subjects = result.subjects.reindex(columns=SHOWN)
    columns = [f"p_{label}" for label in result.metrics["classes"]]
    wrong = scored[scored["predicted"].notna() & (scored["predicted"] != scored["label"])]
    wrong = wrong.assign(
        probability=wrong[columns].max(axis="columns"),
        times=wrong.groupby("subject")["subject"].transform("size"),
    )
    wrong = wrong.sort_values(["times", "probability"], ascending=False).drop_duplicates("subject")
    flagged = subjects[subjects["warning"].fillna("") != ""]
    warnings = dict(zip(flagged["subject"], flagged["warning"], strict=True))
    return render(
        "evaluation.html",
        result=result,
        metrics=result.metrics,
        exhibits=result.exhibits,
        most=MOST_ROWS,
        meanings=spelled_out(result.metrics["classes"]),
        wrong=wrong,
        doubts=list((result.failures | warnings).items()),
        registered=subjects.dropna(subset="similarity").sort_values("similarity"),
        versions={"Python": platform.python_version()}
        | {name: version(name) for name in LIBRARIES},
    )


def subject_report(case: Case) -> str:
    """One page of HTML."""
    return render(
        "subject.html",
        case=case,
        diagnosis=case.diagnosis,
        readings=readings(case.diagnosis, case.model.reference_),
        percentage=percentage,
        meanings=spelled_out(case.model.classes_),
    )


def write_subject_reports(
    model: "CardiacClassifier", subjects: Any, directory: files.Location, masks: str | None = None
) -> pd.DataFrame:
    """Write `<subject>.html` for each subject of a cohort or of fields, refused ones too.

    Returns what `model.diagnose` does, which saves registering the subjects a second time.
    """
    data, folder = cohort_or_fields(subjects), files.locate(directory)
    ids = data.ids if isinstance(data, Cohort) else data["subject"].values
    names = dict(zip(map(str, ids), _file_names(map(str, ids)), strict=True))
    if len(names) < len(ids):
        raise InputError("Some subjects share an id. Each needs its own, to name its report.")
    files.make_folder(folder)
    for name in files.names_in(folder) & set(names.values()):
        if SIGNATURE not in files.read_bytes(f"{folder}/{name}"):
            raise InputError(f"{folder}/{name} is not one of our reports. Choose another folder.")
    with model.registered(data, masks) as (fields, failures):
        table = diagnosis_table(model.classifier_, fields, failures)
        for case in cases(model, data, fields, table):
            files.write_bytes(f"{folder}/{names[case.subject]}", subject_report(case).encode())
    return table.loc[ids].reset_index()


def _file_names(ids: Iterable[str]) -> list[str]:
    """Distinct on file systems that ignore case too. No `file_stem` holds a tilde."""
    seen: Counter[str] = Counter()
    names = []
    for stem in map(file_stem, ids):
        seen[stem.lower()] += 1
        count = seen[stem.lower()]
        names.append(f"{stem}~{count}.html" if count > 1 else f"{stem}.html")
    return names


def framed(page: str, title: str) -> str:
    """A page for a notebook, in a frame that keeps its styles and the notebook's apart."""
    return (
        f'<iframe title="{html.escape(title)}" style="width:100%;height:80vh;border:0" '
        f'srcdoc="{html.escape(page)}"></iframe>'
    )
