"""Tables as people save them, and tables that are safe to open in a spreadsheet."""

import csv
import io
import os
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
from bs4.dammit import UnicodeDammit

from ..errors import InputError
from .cells import as_unit, is_missing, tidy
from .sources import require_file

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
MAX_TABLE_BYTES = 256_000_000
MAX_ROWS, MAX_COLUMNS = 1_000_000, 1000
_TITLE_ROWS = 30

# Where a spreadsheet could see a formula begin: at the start, or where some locales part cells.
# Apostrophes already there are passed over, so that taking one off undoes putting one on.
_FORMULA = re.compile(r"""(\A|[;\t\r\n])(?=[' "]*[=+\-@])""")
_DEFUSED = re.compile(r"""(\A|[;\t\r\n])'(?=[' "]*[=+\-@])""")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1f\x7f\xad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")
_NAME_AND_UNIT = re.compile(r"(.*?)(?: ?[(\[](?:in )?(.*)[)\]]|[ _/](?:in )?(cm|m|kg|lbs?))?")


@dataclass(frozen=True)
class Row:
    place: str
    """Where messages say that it is."""
    cells: dict[str, str]
    """By our name for the columns that we know, and by the user's for the rest."""
    overflow: bool
    """Whether it has cells beyond the header's last."""


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[str]
    units: dict[str, str]
    rows: list[Row]


class NoHeaderError(InputError):
    """The file is no table of subjects."""


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str] | io.StringIO) -> None:
    """Write CSV with no index. Text that would run as a formula gets a leading apostrophe."""
    safe = frame.rename(columns=_as_text)
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = safe[name].map(_as_text)
    safe.to_csv(path, index=False)


def _as_text(cell: object) -> object:
    is_text = isinstance(cell, str) and not _NUMBER.fullmatch(cell)
    return _FORMULA.sub(r"\1'", str(cell)) if is_text else cell


def read_text(path: Path, most_bytes: int) -> str:
    require_file(path)
    _require_bytes(path, path.stat().st_size, most_bytes)
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    return UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def read_table(source: Path | pd.DataFrame, names: Mapping[str, str]) -> Table:
    """Every cell as text. `names` maps headings to our names, and the first that is present wins.

    The header is the first row that has a subject column, under whichever delimiter or sheet.
    """
    name = "the DataFrame" if isinstance(source, pd.DataFrame) else str(source)
    for grid in _grids(source):
        lines = enumerate(grid, 1)
        if header := _find_header(lines, names):
            try:
                return _table(name, header, lines, names)
            except csv.Error as error:
                raise InputError(f"{name} is malformed ({error}). Check its quotes.") from error
    raise NoHeaderError(
        f"Found no header in {name}. It needs a row that names its columns, subject among them, "
        "and label, ed and es or the like."
    )


def _find_header(lines: Iterator[tuple[int, list[str]]], names: Mapping[str, str]) -> list[str]:
    with suppress(csv.Error):  # Under the wrong delimiter, quotes seem out of place.
        for _, cells in islice(lines, _TITLE_ROWS):
            header = [tidy(_clean(cell)) for cell in cells[: MAX_COLUMNS + 1]]
            known = {names[key] for key, _ in map(_key, header) if key in names}
            if known > {"subject"}:
                return header
    return []


def _require_bytes(path: Path, size: int, most: int) -> None:
    if size > most:
        raise InputError(f"{path} holds {size:,} bytes, and we take up to {most:,}. Split it.")


def _grids(source: Path | pd.DataFrame) -> Iterator[Iterable[list[str]]]:
    if isinstance(source, pd.DataFrame):
        named = [name for name in source.index.names if name and name not in source.columns]
        frame = source.reset_index(named) if named else source
        yield (
            [_cell_text(cell) for cell in row] for row in [frame.columns, *frame.to_numpy(object)]
        )
    elif source.suffix.lower() in (".xlsx", ".xlsm"):
        yield from _sheets(source)
    else:
        text = read_text(source, MAX_TABLE_BYTES)
        for delimiter in ",;\t|":
            lines = io.StringIO(text, newline=None)
            yield csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)


def _sheets(path: Path) -> Iterator[list[list[str]]]:
    import openpyxl

    require_file(path)
    try:
        with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):
            sizes = (member.file_size for member in zipfile.ZipFile(stream).infolist())
            _require_bytes(path, sum(sizes), MAX_TABLE_BYTES)
            sheets = []
            for sheet in openpyxl.load_workbook(stream, read_only=True, data_only=True):
                sheet.reset_dimensions()
                rows = islice(sheet.iter_rows(), MAX_ROWS + _TITLE_ROWS + 1)
                sheets.append([[_shown(cell) for cell in row[: MAX_COLUMNS + 1]] for row in rows])
    except InputError:
        raise
    except Exception as error:  # openpyxl has no one error for a malformed file.
        raise NoHeaderError(f"{path} is not a workbook that we can read. Save it again.") from error
    yield from sheets


def _shown(cell: Any) -> str:
    """The number 7 in the format 000 is the id 007."""
    padded = isinstance(cell.value, int) and re.fullmatch("0+", cell.number_format or "")
    return _cell_text(cell.value).zfill(len(cell.number_format) if padded else 0)


def _cell_text(value: object) -> str:
    if pd.isna(value) is True:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _clean(cell: str) -> str:
    cell = (cell if cell.isprintable() else _INVISIBLE.sub("", cell)).strip()
    return _DEFUSED.sub(r"\1", cell) if "'" in cell else cell


def _key(heading: str) -> tuple[str, str]:
    """'Height (m)' gives height and m; 'ED mask' gives edmask."""
    found = _NAME_AND_UNIT.fullmatch(heading[:100].casefold())
    assert found
    return re.sub(r"[\W_]", "", found[1]), found[2] or found[3] or ""


def _table(
    name: str, header: list[str], lines: Iterator[tuple[int, list[str]]], names: Mapping[str, str]
) -> Table:
    keys = [_key(heading) for heading in header]
    columns, units = list(header), {}
    for known, ours in names.items():
        positions = [i for i, (key, _) in enumerate(keys) if key == known]
        if ours not in units:
            for position in positions:
                columns[position], units[ours] = ours, keys[position][1]
    if twice := [column for column, count in Counter(columns).items() if column and count > 1]:
        raise InputError(f"More than one column of {name} is called {twice[0]}. Keep one.")
    rows: list[Row] = []
    for number, line in lines:
        if len(rows) == MAX_ROWS or max(len(line), len(header)) > MAX_COLUMNS:
            raise InputError(
                f"We take up to {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns. Cut down {name}."
            )
        cells = [_clean(cell) for cell in line]
        if not all(map(is_missing, cells)) and cells != header:
            named = {column: cell for column, cell in zip(columns, cells, strict=False) if column}
            rows.append(Row(f"row {number} of {name}", named, any(cells[len(header) :])))
    if rows and is_missing(rows[0].cells.get("subject", "")):  # Perhaps a row of units.
        below = {ours: unit for ours, cell in rows[0].cells.items() if (unit := as_unit(cell))}
        units, rows = units | below, rows[bool(below) :]
    return Table(name, list(filter(None, columns)), units, rows)
