"""Which folders are subjects, and which of them are one patient."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ...errors import InputError
from ..cells import parse_height, parse_weight
from ..geometry import MIN_SLICES
from ..sources import Cine, Unreadable, files_under
from ..subject import Subject
from .files import Visit, first_visit, read_planes


def dicom_subjects(root: Path, folders: dict[Path, list[str]]) -> list[Subject]:
    """A subject for each study, named after its folder. One header a folder is read."""
    found = {
        folder: first_visit(folder / name for name in names) for folder, names in folders.items()
    }
    visits = {folder: visit for folder, visit in found.items() if visit}
    if not visits:
        return []
    children = _by_child(root, visits)
    if root in visits or (len(children) > 1 and _one_study(children)):
        studies = {root: next(iter(visits.values()))}
    else:
        studies = dict(_studies(children))
    subjects = [
        Subject("_".join(folder.relative_to(root).parts) or root.resolve().name, Cine(folder))
        for folder in studies
    ]
    subjects = _described(subjects, list(studies.values()))
    if root not in studies:
        subjects += [
            Subject(folder.name, Unreadable(f"{folder} holds no DICOM image. Fill or move it."))
            for folder, names in folders.items()
            if folder.parent == root and folder not in children and _meant_as_dicom(names)
        ]
    return sorted(subjects, key=lambda subject: subject.id)


def with_header_facts(subjects: list[Subject]) -> list[Subject]:
    """Fill in what a manifest leaves unsaid about its DICOM subjects."""
    visits = [
        first_visit(files_under(source.cine))
        if isinstance(source, Cine) and source.is_dicom
        else None
        for source in (subject.source for subject in subjects)
    ]
    return _described(subjects, visits)


def _meant_as_dicom(names: list[str]) -> bool:
    return any(name.lower().endswith((".dcm", ".ima")) for name in names)


def _by_child(parent: Path, visits: dict[Path, Visit]) -> dict[Path, dict[Path, Visit]]:
    children: dict[Path, dict[Path, Visit]] = defaultdict(dict)
    for folder, visit in visits.items():
        if folder != parent:
            children[parent / folder.parts[len(parent.parts)]][folder] = visit
    return children


def _studies(children: dict[Path, dict[Path, Visit]]) -> Iterator[tuple[Path, Visit]]:
    for folder, visits in children.items():
        if folder in visits or len({visit.study for visit in visits.values()}) == 1:
            yield folder, next(iter(visits.values()))
        else:
            yield from _studies(_by_child(folder, visits))


def _one_study(children: dict[Path, dict[Path, Visit]]) -> bool:
    """Whether the folders are the series of one study, and not subjects or copies of one."""
    visits = [visit for each in children.values() for visit in each.values()]
    if len({visit.study for visit in visits}) > 1 or not visits[0].study[0]:
        return False
    if len({visit.series for visit in visits}) == len(visits):
        return True
    seen: set[tuple] = set()
    for folder in children:
        planes = (plane for path in files_under(folder) for plane in read_planes(path))
        slices = {(plane.series, *plane.position) for plane in planes}
        if len(slices & seen) >= MIN_SLICES:
            return False
        seen |= slices
    return True


def _described(subjects: list[Subject], visits: list[Visit | None]) -> list[Subject]:
    """A patient's group is named after their first subject, since a hash could be reversed."""
    counts = Counter(visit.patient for visit in visits if visit and visit.patient)
    groups: dict[bytes, str] = {}
    pairs = list(zip(subjects, visits, strict=True))
    for subject, visit in sorted(pairs, key=lambda pair: pair[0].group is None):
        if visit and counts[visit.patient] > 1:
            groups.setdefault(visit.patient, subject.group or subject.id)
    described = []
    for subject, visit in pairs:
        if visit:
            subject = replace(subject, group=subject.group or groups.get(visit.patient))
            with suppress(InputError):  # Scanners accept any number here.
                subject = replace(subject, weight=subject.weight or parse_weight(visit.weight))
                subject = replace(subject, height=subject.height or parse_height(visit.height))
        described.append(subject)
    return described
