"""Tables as people save them, and tables that are safe to open in a spreadsheet."""

import csv
import io
import os
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
from charset_normalizer import from_bytes

from ..errors import InputError
from .cells import tidy
from .sources import require_file

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
MAX_TABLE_BYTES = 256_000_000
MAX_ROWS, MAX_COLUMNS = 1_000_000, 1000
_TITLE_ROWS = 30

# Text that a spreadsheet would run. A signed number is harmless. Earlier apostrophes are skipped
# so that taking one off always undoes putting one on.
_FORMULA = re.compile(r"'*(?![+-]?\d+(\.\d+)?\Z)\s*[=+\-@]")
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
    """The table has no column that names the subjects."""


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str] | io.StringIO) -> None:
    """Write CSV with no index. Text that would run as a formula gets a leading apostrophe."""
    safe = frame.rename(columns=_as_text)
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = safe[name].map(_as_text)
    safe.to_csv(path, index=False)


def _as_text(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    # Where a semicolon or tab parts cells, a formula could also begin after one.
    cell = re.sub(r"([;\t\r\n])(?=[\s\"]*[=+\-@])", r"\1'", cell)
    return f"'{cell}" if _FORMULA.match(cell) else cell


def read_text(path: Path, most_bytes: int) -> str:
    require_file(path)
    _require_bytes(path, path.stat().st_size, most_bytes)
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    text = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100).best()
    if text is None:
        raise InputError(f"{path} is not text that we can read. Save it as UTF-8.")
    return str(text)


def read_table(source: Path | pd.DataFrame, names: Mapping[str, str]) -> Table:
    """Every cell as text. `names` maps headings to our names, and the first that is present wins.

    The header is the first row that has a subject column, under whichever delimiter or sheet.
    """
    name = "the DataFrame" if isinstance(source, pd.DataFrame) else str(source)
    try:
        for grid in _grids(source):
            lines = enumerate(grid, 1)
            for _, cells in islice(lines, _TITLE_ROWS):
                header = [tidy(_clean(cell)) for cell in cells[: MAX_COLUMNS + 1]]
                keys = [_key(heading)[0] for heading in header]
                if sum(map(bool, keys)) > 1 and "subject" in map(names.get, keys):
                    return _table(name, header, lines, names)
    except csv.Error as error:
        raise InputError(f"{name} is not a valid table ({error}). Check its quotes.") from error
    raise NoHeaderError(
        f"Found no header in {name}. It needs a row of column names, with {next(iter(names))} "
        "among them, parted by commas, semicolons or tabs."
    )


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
            yield csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True)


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
        raise InputError(f"{path} is not a workbook that we can read. Save it again.") from error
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
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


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
    rows = []
    for number, line in lines:
        if len(rows) == MAX_ROWS or max(len(line), len(header)) > MAX_COLUMNS:
            raise InputError(
                f"We take up to {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns. Cut down {name}."
            )
        cells = [_clean(cell) for cell in line]
        if any(cells) and cells != header:
            named = {column: cell for column, cell in zip(columns, cells, strict=False) if column}
            rows.append(Row(f"row {number} of {name}", named, any(cells[len(header) :])))
    return Table(name, list(filter(None, columns)), units, rows)
