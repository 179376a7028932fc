"""Read every subject once, and say all that is wrong before any long work starts."""

import html
import os
from collections import Counter, defaultdict
from dataclasses import dataclass

import pandas as pd

from ..errors import InputError, SubjectError
from .collection import Cohort, listing
from .fingerprints import scan_fingerprint, subject_fingerprint
from .geometry import describe_grid
from .manifest import write_manifest
from .sizes import subject_bytes
from .sources import Cine, Warps, files_under, require_file, source_paths
from .subject import Subject

_USUAL_FOLDS = 5
_MOST_ROWS = 200


@dataclass(frozen=True)
class _Reading:
    """What one subject's files showed."""

    fingerprint: str = ""
    shape: tuple[int, ...] = ()
    spacing: tuple[float, ...] = ()
    frames: tuple[int, int] | None = None
    estimated: bool = False
    notes: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """What `check` found. Print it, or let a notebook show it."""

    cohort: Cohort
    subjects: pd.DataFrame
    """A row a subject: label, group, grid, frames, masks and status."""
    geometry: str
    duplicates: list[list[str]]
    """The ids of each set of copies of one scan."""
    problems: list[SubjectError]
    """Faults that keep a subject out of every run."""
    warnings: list[str]

    @property
    def ok(self) -> bool:
        return not self.problems

    def write_manifest(self, path: str | os.PathLike[str]) -> None:
        """Save the cohort as a CSV manifest, with a label column to fill in or correct."""
        write_manifest(self.cohort, path)

    def __repr__(self) -> str:
        parts = [self._shown_subjects().to_string(), "\n".join(self._summary())]
        for title, lines in self._sections().items():
            parts.append("\n  ".join([f"{title}:", *lines]))
        return "\n\n".join([*parts, self._verdict()])

    def _repr_html_(self) -> str:
        parts = [f"<p><b>{html.escape(self._verdict())}</b></p>"]
        for title, lines in {"Found": self._summary(), **self._sections()}.items():
            items = "".join(f"<li>{html.escape(line)}</li>" for line in lines)
            parts.append(f"<b>{title}</b><ul>{items}</ul>")
        table = self._shown_subjects().to_html()
        return "".join(parts) + f"<details><summary>Subjects</summary>{table}</details>"

    def _shown_subjects(self) -> pd.DataFrame:
        used = (self.subjects != "").any()
        return self.subjects.loc[:, used].head(_MOST_ROWS).rename_axis(index=None)

    def _summary(self) -> list[str]:
        cut = f"The table shows the first {_MOST_ROWS} subjects." * (len(self.cohort) > _MOST_ROWS)
        others = list(dict.fromkeys(name for subject in self.cohort for name in subject.columns))
        columns = f"Other columns: {listing(others, 20)}." * bool(others)
        return list(filter(None, [cut, f"{self.cohort.summary}.", self.geometry, columns]))

    def _sections(self) -> dict[str, list[str]]:
        copies = [f"{listing(ids)} are one scan, and stay in one fold." for ids in self.duplicates]
        problems = [str(problem) for problem in self.problems]
        sections = {"Duplicates": copies, "Warnings": self.warnings, "Problems": problems}
        return {title: lines for title, lines in sections.items() if lines}

    def _verdict(self) -> str:
        failed = len({problem.subject for problem in self.problems})
        if not failed:
            return "Every subject can be read."
        return f"{failed:,} of {len(self.cohort):,} subjects cannot be used as they are."


def check(cohort: Cohort) -> Findings:
    """Read all of every subject's files, and gather what they hold and what is wrong with them."""
    from ..execution import map_items

    found = map_items(
        _read, cohort, description="Checking subjects", task_bytes=subject_bytes(cohort)
    )
    readings = dict(zip(cohort.ids, found, strict=True))
    copies = defaultdict(list)
    for name, reading in readings.items():
        copies[reading.fingerprint].append(name)
    duplicates = [ids for fingerprint, ids in copies.items() if fingerprint and len(ids) > 1]
    notes = [f"{name}: {note}" for name, reading in readings.items() for note in reading.notes]
    return Findings(
        cohort,
        pd.DataFrame(map(_row, cohort, found), pd.Index(cohort.ids, name="subject")),
        _geometry([reading for reading in found if reading.shape]),
        duplicates,
        [SubjectError(name, fault) for name, each in readings.items() for fault in each.faults],
        [*_label_warnings(cohort, duplicates), *notes],
    )


def _read(subject: Subject) -> _Reading:
    try:
        if isinstance(subject.source, Warps):
            return _Reading(subject_fingerprint(subject))
        scan = subject.load()
    except SubjectError as error:
        return _Reading(faults=tuple(dict.fromkeys([error.cause, *_other_faults(subject)])))
    shape, spacing = scan.images.shape[1:], tuple(scan.spacing.tolist())
    estimated = scan.cine is not None
    notes = (*scan.notes, *_identity_notes(subject))
    return _Reading(scan_fingerprint(scan), shape, spacing, scan.frames, estimated, notes)


def _identity_notes(subject: Subject) -> list[str]:
    if not (isinstance(subject.source, Cine) and subject.source.is_dicom):
        return []
    from .dicom.files import names_patient

    note = "This id names the patient, and every output shows it. Rename the subject's folder."
    return [note] if names_patient(subject.id, files_under(subject.source.cine)) else []


def _other_faults(subject: Subject) -> list[str]:
    """What is wrong with each file on its own, since loading stops at the first fault."""
    from .images import read_image

    source, faults = subject.source, []
    for path in source_paths(source):
        try:
            if isinstance(source, Warps):
                require_file(path)
            elif not (isinstance(source, Cine) and source.is_dicom and path == source.cine):
                read_image(path, [1])
        except InputError as error:
            faults.append(str(error))
    return faults


def _row(subject: Subject, reading: _Reading) -> dict[str, str]:
    frames = ", ".join(map(str, reading.frames or ())) + " (estimated)" * reading.estimated
    return {
        "label": subject.label or "",
        "group": subject.group or "",
        "grid": describe_grid(reading.shape, reading.spacing) if reading.shape else "",
        "ED, ES": frames,
        "masks": "yes" if subject.has_masks else "",
        "status": "problem" if reading.faults else "warning" if reading.notes else "ok",
    }


def _geometry(readings: list[_Reading]) -> str:
    if not readings:
        return ""

    def span(values: list[float]) -> str:
        return " to ".join(dict.fromkeys(f"{end(values):.3g}" for end in (min, max)))

    return (
        f"Pixels of {span([size for each in readings for size in each.spacing[:2]])} mm; "
        f"{span([each.shape[2] for each in readings])} slices, "
        f"{span([each.spacing[2] for each in readings])} mm apart."
    )


def _label_warnings(cohort: Cohort, duplicates: list[list[str]]) -> list[str]:
    counts = Counter(filter(None, cohort.labels))
    warnings = []
    if len(counts) < 2:
        warnings.append("Fitting and evaluating need labels of two classes. Predicting needs none.")
    if small := [f"{label} ({count})" for label, count in counts.items() if count < _USUAL_FOLDS]:
        warnings.append(
            f"Classes with too few subjects for {_USUAL_FOLDS} folds: {listing(small)}. "
            "Check their spelling, add subjects, or use fewer folds."
        )
    warnings += [
        f"{listing(ids)} are one scan, but have different labels. Correct one, or remove it."
        for ids in duplicates
        if len({cohort[name].label for name in ids} - {None}) > 1
    ]
    return warnings
