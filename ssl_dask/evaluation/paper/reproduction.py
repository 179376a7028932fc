"""`reproduce`: every experiment of the paper, in one resumable run."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import pandas as pd

from ...cohort import Cohort
from ...cohort.collection import listing
from ...errors import InputError
from ...execution import resumable
from ...fields.compute import atlas_of
from ...grid import Triple
from ...model.inputs import Subjects, absent_from, cohort_or_fields
from ...storage.files import Location
from ..folds import make_folds
from ..notes import counted, fold_notes
from ..outputs import OutputFolder
from ..pooling import NETWORK_EPOCHS, NETWORK_GRID
from ..sample import columns_of, read_sample, relabel
from ..validation import check_counts
from . import tables
from .bench import Bench
from .experiments import EXPERIMENTS, Run
from .fields import SharedFields

logger = logging.getLogger(__name__)

QUICK_FOLDS, QUICK_PER_CLASS, QUICK_EPOCHS = 2, 8, 5
NO_TORCH = "The two networks are left out, as they need PyTorch. To include them: pip install torch"
ENDINGS = (".csv", ".md", "_predictions.csv")
FOLDER = OutputFolder(
    "reproduction.json",
    ("figure2.png", *(name + ending for name in EXPERIMENTS for ending in ENDINGS)),
)


@dataclass(frozen=True, eq=False, repr=False)
class Reproduction:
    tables: dict[str, pd.DataFrame]
    """By experiment, as in the CSV files."""
    markdown: str
    failures: dict[str, str]

    def __repr__(self) -> str:
        return self.markdown

    def _repr_markdown_(self) -> str:
        return self.markdown


def reproduce(
    cohort: Any,
    out: Location,
    *,
    only: Sequence[str] | str | None = None,
    quick: bool = False,
    folds: int = 5,
    seed: int = 0,
    controls: str = "NOR",
    grid: Triple = NETWORK_GRID,
    epochs: int = NETWORK_EPOCHS,
) -> Reproduction:
    """Run the paper's experiments, and write each one's files into `out` as soon as it ends.

    Parameters
    ----------
    cohort: a cohort or its path. Ready-made fields, if given instead, serve every method.
    only: some of "table2", "figure2" and "table3".
    quick: a trial on a few subjects, with two folds and briefly trained networks.
    grid, epochs: the networks'.
    """
    chosen = [only] if isinstance(only, str) else list(only or EXPERIMENTS)
    if unknown := [name for name in chosen if name not in EXPERIMENTS]:
        raise InputError(f"There is no experiment {listing(unknown)}: {listing([*EXPERIMENTS])}.")
    check_counts(folds=(folds, 2), seed=(seed, 0), epochs=(epochs, 1), grid=(min(grid), 1))
    folder = FOLDER.check(out)
    subjects = relabel(cohort_or_fields(cohort), {})
    notes = []
    if quick:
        subjects, folds, epochs = _a_few(subjects), QUICK_FOLDS, min(epochs, QUICK_EPOCHS)
        notes.append("This is a quick trial on a few subjects. Its figures reproduce nothing.")
    if not find_spec("torch"):
        logger.warning(NO_TORCH)
        notes.append(NO_TORCH)

    results, pages = {}, []
    with resumable(out), ExitStack() as stores:
        sample = read_sample(subjects, None if isinstance(subjects, Cohort) else atlas_of(subjects))
        made = make_folds(sample.table, folds, 1, seed)
        classes = sorted(set(sample.table["label"]) - {""})
        bench = Bench(
            sample, made, classes, SharedFields(sample, controls, grid, stores), seed, epochs
        )
        bench.failures |= absent_from(cohort)
        notes += fold_notes(sample.table, made)
        settings = {
            "folds": len(made),
            "seed": seed,
            "grid": grid,
            "epochs": epochs,
            "quick": quick,
        }
        for name in (name for name in EXPERIMENTS if name in chosen):
            logger.info("Running %s", name)
            results[name], contents = _experiment(name, bench, notes)
            record = {"settings": settings, "notes": notes, "failures": bench.failures}
            FOLDER.write(folder, FOLDER.read_record(folder) | {name: record}, contents)
            pages.append(f"## {name}\n\n{contents[f'{name}.md']}")
    return Reproduction(results, "\n".join(pages), bench.failures)


def _a_few(subjects: Subjects) -> Subjects:
    labels = columns_of(subjects)["label"]
    return subjects[(labels.groupby(labels).cumcount() < QUICK_PER_CLASS).to_numpy()]


def _applies(run: Run, bench: Bench) -> bool:
    subjects = bench.sample.subjects
    masked = isinstance(subjects, Cohort) and any(subject.has_masks for subject in subjects)
    return (
        (masked or run.method.masks == "ignore")
        and (run.method.network is None or find_spec("torch") is not None)
        and (not run.distinct or len(bench.members(run)) < len(bench.sample.table))
    )


def _experiment(name: str, bench: Bench, notes: list[str]) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Its table, and its files by name."""
    outcomes = bench.run([run for run in EXPERIMENTS[name] if _applies(run, bench)])
    # Fields made elsewhere carry no clinical indices.
    outcomes = {run: got for run, got in outcomes.items() if got.fits["total"].notna().any()}
    contents: dict[str, Any] = {}
    if name == "figure2":
        table = tables.auc_table(outcomes, bench)
        markdown = tables.auc_markdown(table)
        contents["figure2.png"] = tables.roc_figure(outcomes, bench.classes)
    else:
        table = tables.accuracy_table(outcomes, bench)
        markdown = (tables.table2_markdown if name == "table2" else tables.table3_markdown)(table)
    if bench.failures:
        failed = counted(bench.failures)
        notes = [*notes, f"Subjects that failed, and count as wrong where tested: {failed}."]
    predictions = pd.concat(
        got.rows.assign(method=run.name, fraction=run.fraction, layers=run.layers)
        for run, got in outcomes.items()
    )
    return table, contents | {
        f"{name}.csv": table,
        f"{name}.md": "\n".join([markdown, *(f"{tables.escape_markdown(n)}\n" for n in notes)]),
        f"{name}_predictions.csv": predictions,
    }
