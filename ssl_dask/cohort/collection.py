"""A sequence of subjects."""

import html
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from operator import attrgetter
from typing import Any, overload

import numpy as np
import pandas as pd

from ..errors import InputError
from .cells import spellings
from .subject import Subject


class Cohort(Sequence[Subject]):
    """Subjects with distinct ids. Labels that differ only in case become one class.

    Index it by position or id for a subject, and by a slice, a boolean mask, or a list of
    positions or ids for a smaller cohort. Join two with `+`.
    """

    def __init__(self, subjects: Iterable[Subject]) -> None:
        self._subjects = _with_one_spelling(list(subjects))
        self._positions = {subject.id: i for i, subject in enumerate(self._subjects)}
        if len(self._positions) < len(self._subjects):
            repeated = [name for name, count in Counter(self.ids).items() if count > 1]
            raise InputError(
                f"More than one subject is called {listing(repeated)}. Give each its own id, and "
                "give scans of one patient the same group."
            )

    @property
    def ids(self) -> list[str]:
        return [subject.id for subject in self]

    @property
    def labels(self) -> list[str | None]:
        return [subject.label for subject in self]

    @property
    def table(self) -> pd.DataFrame:
        """A row a subject: label, group, fold, height, weight and the other columns."""
        index = pd.Index(self.ids, name="subject")
        kinds = {"label": object, "group": object, "fold": object, "height": float, "weight": float}
        known = {
            name: pd.Series([getattr(subject, name) for subject in self], index, kind)
            for name, kind in kinds.items()
        }
        others = pd.DataFrame([subject.columns for subject in self], index).fillna("")
        return pd.DataFrame(known).join(others)

    def __len__(self) -> int:
        return len(self._subjects)

    def __iter__(self) -> Iterator[Subject]:
        return iter(self._subjects)

    def __contains__(self, item: object) -> bool:
        return item in self._positions if isinstance(item, str) else item in self._subjects

    @overload
    def __getitem__(self, key: int | str) -> Subject: ...
    @overload
    def __getitem__(self, key: slice | Iterable[Any]) -> "Cohort": ...
    def __getitem__(self, key: Any) -> "Subject | Cohort":
        if isinstance(key, str):
            return self._subjects[self._positions[key]]
        if isinstance(key, int | np.integer) and not isinstance(key, bool):
            return self._subjects[key]
        if isinstance(key, slice):
            return Cohort(self._subjects[key])
        keys = list(key)
        if keys and isinstance(keys[0], bool | np.bool_):
            keys = np.arange(len(self))[keys].tolist()
        return Cohort(self[each] for each in keys)

    def __add__(self, other: "Cohort") -> "Cohort":
        return Cohort([*self, *other]) if isinstance(other, Cohort) else NotImplemented

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Cohort) and self._subjects == other._subjects

    @cached_property
    def summary(self) -> str:
        counts = Counter(self.labels)
        unlabelled = counts.pop(None, 0)
        classes = [f"{label} {count:,}" for label, count in sorted(counts.items())]
        parts = [
            f"{len(self):,} subject{'s' * (len(self) != 1)}",
            listing(classes, 12),
            f"{unlabelled:,} with no label" * bool(unlabelled),
            f"{sum(subject.has_masks for subject in self):,} with masks",
        ]
        return "; ".join(filter(None, parts))

    def __repr__(self) -> str:
        return f"<Cohort of {self.summary}>"

    def _repr_html_(self) -> str:
        table = self.table.dropna(axis="columns", how="all").astype(object).fillna("")
        return f"<p><b>Cohort</b> of {html.escape(self.summary)}</p>{table.to_html(max_rows=10)}"


def listing(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def _with_one_spelling(subjects: list[Subject]) -> list[Subject]:
    """So that a slip of the keyboard makes no new class, and parts no group or site."""
    label, group, fold = (
        spellings(filter(None, map(attrgetter(name), subjects)))
        for name in ("label", "group", "fold")
    )
    others = {
        name: spellings(subject.columns.get(name, "") for subject in subjects)
        for name in {name for subject in subjects for name in subject.columns}
    }
    if not any([label, group, fold, *others.values()]):
        return subjects
    return [
        replace(
            each,
            label=each.label and label.get(each.label, each.label),
            group=each.group and group.get(each.group, each.group),
            fold=each.fold and fold.get(each.fold, each.fold),
            columns={name: others[name].get(text, text) for name, text in each.columns.items()},
        )
        for each in subjects
    ]
