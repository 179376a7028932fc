"""A store's record of what it holds. It is replaced in one step, and is all that we trust."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from .. import storage
from ..errors import InputError
from ..storage import files
from ..storage.objects import read_header
from .layout import Layout
from .reading import Selection, StoredArray
from .schema import DIMS, NAME

KIND = "field store"
LEDGER, ATLAS, JOURNAL = "ledger", "atlas", "journal"
UNFINISHED = "the run that was adding it has not finished"

Table = dict[str, list[Any]]


@storage.storable("ledger")
@dataclass
class Ledger:
    """Lists have an item for each row of the displacement array.

    causes: why a row holds no field, or "" if it does.
    stamps: the fingerprint of what each field was made from.
    given, measured: columns that came with the subjects, and that came from making their fields.
    coordinates: the dimensions and values of each coordinate that does not vary by subject.
    """

    shape: tuple[int, ...]
    chunk: tuple[int, ...]
    coordinates: dict[str, tuple[tuple[str, ...], np.ndarray]]
    attrs: dict[str, Any]
    subjects: list[Any] = field(default_factory=list)
    stamps: list[str] = field(default_factory=list)
    causes: list[str] = field(default_factory=list)
    checksums: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint32))
    given: Table = field(default_factory=dict)
    measured: Table = field(default_factory=dict)

    def layout(self, location: str) -> Layout:
        return Layout(location, self.shape, self.chunk)

    def save(self, location: str) -> None:
        storage.save(self, f"{location}/{LEDGER}", LEDGER)

    def add(self, subjects: list[Any]) -> None:
        """Append an unfinished row for each subject."""
        count = len(subjects)
        self.subjects += subjects
        self.stamps += [""] * count
        self.causes += [UNFINISHED] * count
        for column in (*self.given.values(), *self.measured.values()):
            column += [None] * count
        counts = self.layout("").counts
        blank = np.zeros((count, *counts), np.uint32)
        self.checksums = np.concatenate([self.checksums.reshape(-1, *counts), blank])

    def set_row(self, table: Table, row: int, values: Mapping[str, Any]) -> None:
        for name in values:
            if name not in table:
                table[name] = [None] * len(self.subjects)
        for name, column in table.items():
            column[row] = plain(values.get(name))

    def subject_coordinates(self, rows: list[int]) -> dict[str, np.ndarray]:
        taken = {*DIMS, NAME, *self.coordinates}
        columns = {"subject": _as_array([self.subjects[row] for row in rows])}
        for table, reserved in ((self.given, taken | set(self.measured)), (self.measured, taken)):
            for name, column in table.items():
                columns[f"{name}_" if name in reserved else name] = _as_array(column)[rows]
        return columns

    def open(self, location: str, rows: list[int]) -> xr.DataArray:
        """The fields in these rows, lazily."""
        layout, columns = self.layout(location), self.subject_coordinates(rows)
        selection = Selection(
            layout, columns["subject"], np.array(rows, int), self.checksums[rows], layout.whole
        )
        coordinates = {name: ("subject", values) for name, values in columns.items()}
        data = StoredArray.open(selection)
        fields = xr.DataArray(data, coordinates | self.coordinates, DIMS, NAME, self.attrs)
        fields.encoding["source"] = location
        return fields


def has_ledger(location: str) -> bool:
    return files.exists(f"{location}/{LEDGER}/zarr.json")


def read_ledger(location: str) -> Ledger:
    read_header(location, KIND)
    if not has_ledger(location):
        raise InputError(
            f"the field store at {location} is unfinished, or has lost its {LEDGER} folder; "
            "run the command that made it again"
        )
    return storage.load(f"{location}/{LEDGER}", LEDGER)


def plain(value: Any) -> Any:
    """A table's cell as a number, a truth value, text, or None if it is unknown."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if isinstance(value, float) and math.isnan(value):
        return math.nan
    if value is None or isinstance(value, bool | int | float | str):
        return value
    return None if str(value) in ("<NA>", "NaT") else str(value)


def plain_attrs(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    """Attributes as JSON values."""

    def convert(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)

    return json.loads(json.dumps(dict(attrs), default=convert))


def _as_array(column: list[Any]) -> np.ndarray:
    """One type for a column, in which the unknown is "", NaN or False."""
    types = set(map(type, column))
    known = types - {type(None)}
    if known == {bool}:
        return np.array([bool(value) for value in column])
    if types == {int} and max(map(abs, column)) < 2**63:
        return np.array(column, np.int64)
    if known and str not in known and (float in known or types != known):
        return np.array(column, float)
    texts = ["" if value is None or value != value else str(value) for value in column]
    return np.array(texts, object)
