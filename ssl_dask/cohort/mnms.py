"""The layout of the M&Ms challenge: 4-D images and masks, and one table for all subjects."""

import logging
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..errors import InputError
from .cells import parse_frame
from .manifest import read_row
from .sources import Cine, Unreadable
from .subject import Subject
from .tables import TABLE_SUFFIXES, NoHeaderError, Row, Table, read_table

logger = logging.getLogger(__name__)

_IMAGE = re.compile(r"(.+)_sa(\.nii(?:\.gz)?)")
_SPLITS = ("training", "validation", "testing")
_NAMES = {"externalcode": "subject", "pathology": "label", "ed": "ed_frame", "es": "es_frame"}
_NAMES |= {"height": "height", "weight": "weight"}


def mnms_subjects(root: Path, folders: dict[Path, list[str]]) -> list[Subject]:
    cines = []
    for folder, names in folders.items():
        present = set(names)
        for found in filter(None, map(_IMAGE.fullmatch, names)):
            mask_name = f"{found[1]}_sa_gt{found[2]}"
            mask = folder / mask_name if mask_name in present else None
            cines.append((found[1], Cine(folder / found[0], mask, mask)))
    if not cines:
        return []
    table = _find_table(cines[0][1].cine, root)
    if table is None:
        logger.warning("Found no M&Ms table in or above %s, so no subject has a label.", root)
        return [Subject(name, cine) for name, cine in cines]
    rows: dict[str, list[Row]] = {}
    for row in table.rows:
        rows.setdefault(row.cells.get("subject", "").casefold(), []).append(row)
    return [_subject(name, cine, rows.get(name.casefold(), []), table) for name, cine in cines]


def is_mnms_table(path: Path) -> bool:
    return _table_or_none(path) is not None


def _table_or_none(path: Path) -> Table | None:
    try:
        return read_table(path, _NAMES)
    except NoHeaderError:
        return None


def _find_table(image: Path, root: Path) -> Table | None:
    """The nearest above the images. In the download it lies three folders above a subject's."""
    for depth, folder in enumerate(image.parents):
        if depth > 3 and not folder.is_relative_to(root):
            break
        paths = sorted(
            path
            for path in folder.glob("[!.~]*")
            if path.suffix.lower() in TABLE_SUFFIXES and path.is_file()
        )
        if tables := [table for table in map(_table_or_none, paths) if table]:
            if len({repr([row.cells for row in table.rows]) for table in tables}) > 1:
                raise InputError(
                    f"{tables[0].name} and {tables[1].name} both describe the subjects, and they "
                    "differ. Move one away."
                )
            return tables[0]
    return None


def _subject(name: str, cine: Cine, rows: list[Row], table: Table) -> Subject:
    if not rows or any(row.cells != rows[0].cells for row in rows):
        cause = f"It has {len(rows)} rows in {table.name}. Give it one, under External code."
        return Subject(name, Unreadable(cause))
    subject = read_row(rows[0], table, partial(_with_frames, cine))
    split = [part for part in cine.cine.parts[-4:] if part.lower() in _SPLITS]
    return replace(subject, id=name, columns=subject.columns | {"split": "".join(split[-1:])})


def _with_frames(cine: Cine, cells: dict[str, str]) -> Cine:
    ed, es = parse_frame(cells["ed_frame"], "ED", 0), parse_frame(cells["es_frame"], "ES", 0)
    # One frame for both phases can only be a placeholder.
    return cine if ed == es else replace(cine, ed_frame=ed, es_frame=es)
