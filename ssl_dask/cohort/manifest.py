"""The manifest: a table with a row for each subject."""

import io
import os
import re
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from ..errors import InputError
from .cells import is_missing, parse_frame, parse_height, parse_weight, tidy
from .collection import Cohort, listing
from .sources import Cine, Pair, Source, Unreadable, Warps
from .subject import Subject
from .tables import Row, Table, read_table, write_table

_FILES = ("ed", "es", "cine", "ed_warp", "es_warp", "ed_mask", "es_mask", "ed_affine", "es_affine")
_COLUMNS = (
    "subject",
    "label",
    *_FILES,
    "ed_frame",
    "es_frame",
    "height",
    "weight",
    "group",
    "fold",
)
_NAMES = {name.replace("_", ""): name for name in _COLUMNS}
_NAMES |= {"subjectid": "subject", "id": "subject", "diagnosis": "label"}
_REMARK = re.compile(r"#|```|(totals?|sum|mean|average)\b", re.IGNORECASE)
_WAYS = "either ed and es, or cine, or ed_warp and es_warp"


def read_manifest(source: Path | pd.DataFrame) -> Cohort:
    table = read_table(source, _NAMES)
    columns = set(table.columns)
    if not ({"ed", "es"} <= columns or "cine" in columns or {"ed_warp", "es_warp"} <= columns):
        raise InputError(
            f"The columns of {table.name} are {listing(table.columns, 20)}. It needs {_WAYS}."
        )
    folder = Path.cwd() if isinstance(source, pd.DataFrame) else source.parent
    rows = [row for row in table.rows if not _is_remark(row)]
    if not rows:
        raise InputError(f"There are no subjects in {table.name}. Add a row for each.")
    subjects = [read_row(row, table, lambda cells: _source(cells, folder)) for row in rows]
    if any(isinstance(each.source, Cine) and each.source.is_dicom for each in subjects):
        from .dicom.studies import with_header_facts

        subjects = with_header_facts(subjects)
    return Cohort(subjects)


def read_row(row: Row, table: Table, make_source: Callable[[dict[str, str]], Source]) -> Subject:
    """A row's subject. A fault in the row is kept for that subject, and stops no other."""
    cells = dict.fromkeys((*_COLUMNS, *table.columns), "") | row.cells
    faults = []
    if row.overflow:
        faults.append("It has more cells than the header. Put quotes round a cell with a comma.")
    if not cells["subject"]:
        faults.append("It has no subject id. Give it one, or remove the row.")

    def attempt(parse: Callable[..., Any], *arguments: object) -> Any:
        try:
            return parse(*arguments)
        except InputError as error:
            faults.append(str(error))
            return None

    source = attempt(make_source, cells)
    height = attempt(parse_height, cells["height"], table.units.get("height", ""))
    weight = attempt(parse_weight, cells["weight"], table.units.get("weight", ""))
    group, fold = (None if is_missing(cells[n]) else tidy(cells[n]) for n in ("group", "fold"))
    return Subject(
        tidy(cells["subject"]) or row.place.partition(" of ")[0],
        Unreadable(f"In {row.place}: {' '.join(faults)}") if faults else source,
        tidy(cells["label"]) or None,
        height,
        weight,
        group,
        fold,
        {name: tidy(cells[name]) for name in table.columns if name not in _COLUMNS},
    )


def write_manifest(cohort: Cohort, path: str | os.PathLike[str]) -> None:
    """Save a CSV that `read_cohort` reads back as this cohort. It never replaces other content."""
    path = Path(path).absolute()
    if path.suffix.lower() != ".csv":
        raise InputError(f"The manifest is written as CSV. End the name {path.name} in .csv.")
    rows = [_cells(subject, path.parent) for subject in cohort]
    used = {name for row in rows for name, cell in row.items() if cell is not None} | {"label"}
    others = dict.fromkeys(name for subject in cohort for name in subject.columns)
    text = io.StringIO()
    columns = [*(name for name in _COLUMNS if name in used), *others]
    write_table(pd.DataFrame(rows, columns=columns, dtype=object), text)
    content = text.getvalue().encode()
    try:
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path} exists, and may hold your labels. Choose another name.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from error


def _is_remark(row: Row) -> bool:
    """A comment, a code fence or a sum, where a subject's row would name files."""
    first = next(filter(None, row.cells.values()), "")
    return bool(_REMARK.match(first)) and not any(row.cells.get(name) for name in _FILES)


def _source(cells: dict[str, str], folder: Path) -> Source:
    files = {name: _path(cells[name], folder) for name in _FILES if not is_missing(cells[name])}
    masks = files.get("ed_mask"), files.get("es_mask")
    frames = parse_frame(cells["ed_frame"], "ed_frame"), parse_frame(cells["es_frame"], "es_frame")
    if "ed_warp" in files and "es_warp" in files:
        affines = files.get("ed_affine"), files.get("es_affine")
        return Warps(files["ed_warp"], files["es_warp"], *affines)
    if "ed" in files and "es" in files:
        return Pair(files["ed"], files["es"], *masks, *frames)
    if "cine" in files and not {"ed", "es"} & set(files):
        return Cine(files["cine"], *masks, *frames)
    raise InputError(f"It gives {' and '.join(files) or 'no file'}, but needs {_WAYS}.")


def _path(cell: str, folder: Path) -> Path:
    """Windows parts folders with backslashes, and its 'Copy as path' adds quotes."""
    return folder / os.path.expanduser(cell.strip('"').replace("\\", "/"))  # noqa: PTH111


def _cells(subject: Subject, folder: Path) -> dict[str, object]:
    source = {} if isinstance(subject.source, Unreadable) else asdict(subject.source)
    if isinstance(subject.source, Warps):
        source["ed_warp"], source["es_warp"] = source.pop("ed"), source.pop("es")
    for name, value in source.items():
        if isinstance(value, Path):
            source[name] = (
                value.relative_to(folder) if value.is_relative_to(folder) else value
            ).as_posix()
    facts = {
        name: getattr(subject, name) for name in ("label", "height", "weight", "group", "fold")
    }
    if subject.height and subject.height < 100:
        facts["height"] = f"{subject.height} cm"
    return {"subject": subject.id, **subject.columns, **facts, **source}
