"""Doing the Saab layers once, when many classifiers are fitted on the same fields."""

import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import dask.array as da
import xarray as xr

from ..fields.reading import selection_of
from ..storage import fingerprint

FAMILY_BYTES = 100 * 10**6


class Memo:
    """Results by layer. A stack's first layers do not depend on how many follow."""

    def __init__(self, room: float) -> None:
        self.room = room
        self.results: dict[tuple[str, int], Any] = {}

    def layers(
        self,
        fields: xr.DataArray,
        settings: Sequence[Any],
        make: Callable[[], list],
        size: Callable[[Any], int],
    ) -> list:
        """`make()`, unless these fields were met with these `settings` (one for each layer)."""
        if self.room <= 0:
            return make()
        source = _identify(fields)
        keys = [(fingerprint(source, settings[: n + 1]), n) for n in range(len(settings))]
        if all(key in self.results for key in keys):
            return [self.results[key] for key in keys]
        results = make()
        # A search visits its folds in a cycle, so making room would evict what is needed next.
        if (needed := sum(map(size, results))) <= self.room:
            self.room -= needed
            self.results.update(zip(keys, results, strict=True))
        return results


_shared: ContextVar[Memo | None] = ContextVar("shared", default=None)
_families: "weakref.WeakKeyDictionary[Any, Memo]" = weakref.WeakKeyDictionary()
_sources: dict[int, str] = {}


@contextmanager
def shared_work() -> Iterator[None]:
    """Within this block, classifiers share their Saab maps and LAG, however large those are.

    They are held in memory or scratch until it ends. Fit the deepest classifier first.
    """
    token = _shared.set(_shared.get() or Memo(float("inf")))
    try:
        yield
    finally:
        _shared.reset(token)


def join_family(parent: Any, clone: Any) -> None:
    """Clones share compact features with one another, which is how a grid search reuses them."""
    _families[clone] = _families.setdefault(parent, Memo(FAMILY_BYTES))


def memo_for(estimator: Any, compact: bool) -> Memo:
    return _shared.get() or (_families.get(estimator) if compact else None) or Memo(0)


def _identify(fields: xr.DataArray) -> str:
    if not isinstance(fields.data, da.Array):
        return fingerprint(fields.values)
    if selection_of(fields.data):  # A store's arrays are named by their checksums.
        return fields.data.name
    # dask names a file's array by its path, even if it was rewritten before being opened again.
    graph = fields.data.dask
    roots = [graph.layers[name] for name, needs in graph.dependencies.items() if not needs]
    for root in roots:
        if id(root) not in _sources:
            _sources[id(root)] = uuid.uuid4().hex
            weakref.finalize(root, _sources.pop, id(root))
    return fingerprint(fields.data.name, {_sources[id(root)] for root in roots})
