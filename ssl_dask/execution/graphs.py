"""Two shapes of graph: a map over items, and a tree reduction."""

import dataclasses
import math
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from dask.bag import Bag
from dask.delayed import Delayed, delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef
from dask.utils import funcname

from ..errors import SubjectError
from .running import compute, require_visible

# Beyond this many, items share tasks, which bounds the scheduler's work.
MOST_TASKS = 20_000


def map_items(
    function: Callable[..., Any],
    items: Iterable[Any],
    *shared: Any,
    description: str,
    task_bytes: int,
) -> list[Any]:
    """`function(item, *shared)` for each item, in order, with `shared` sent to a worker once.

    An item that raises SubjectError gives that error as its result.
    """
    items = list(items)
    if not items:
        return []
    require_visible(
        (str(path) for path in _paths_in([items[0], items[-1]]) if path.exists()),
        "keep the data on a file system that the workers share, under the same path",
    )
    size = math.ceil(len(items) / MOST_TASKS)
    name = _unique(funcname(function))
    shared_key = f"shared-{name}"
    graph: dict[Any, Any] = {shared_key: DataNode(shared_key, _Opaque(shared))}
    for index, start in enumerate(range(0, len(items), size)):
        run = partial(_apply, function, items[start : start + size])
        graph[name, index] = Task((name, index), run, TaskRef(shared_key))
    batches = Bag(graph, name, len(graph) - 1)
    return compute(batches, description=description, task_bytes=task_bytes)[0]


def tree_reduce(parts: Iterable[Any], combine: Callable[..., Any], fan_in: int = 8) -> Delayed:
    """Merge delayed parts with `combine(*parts)`, `fan_in` at a time, always in the same order."""
    leaves: list[Any] = [part if isinstance(part, Delayed) else delayed(part) for part in parts]
    if not leaves or fan_in < 2:
        raise ValueError("a tree needs at least one part, and a fan-in of at least two")
    name = _unique(funcname(combine))
    # One layer for the whole tree: dask's optimiser slows down with the number of layers.
    layer: dict[Any, Task] = {}
    keys = [leaf.key for leaf in leaves]
    while len(keys) > 1 or not layer:
        groups = [keys[start : start + fan_in] for start in range(0, len(keys), fan_in)]
        keys = [(name, len(layer) + index) for index in range(len(groups))]
        for key, group in zip(keys, groups, strict=True):
            layer[key] = Task(key, combine, *map(TaskRef, group))
    return Delayed(keys[0], HighLevelGraph.from_collections(name, layer, leaves), layer=name)


@dataclasses.dataclass
class _Opaque:
    """Keeps dask from reading a tuple of arguments as a task."""

    values: tuple[Any, ...]


def _unique(name: str) -> str:
    return f"{name.strip('_')}-{uuid.uuid4().hex}"


def _apply(function: Callable[..., Any], items: Sequence[Any], shared: _Opaque) -> list[Any]:
    results = []
    for item in items:
        try:
            results.append(function(item, *shared.values))
        except SubjectError as error:
            # A new error has no traceback, whose frames would keep the subject's arrays alive.
            results.append(SubjectError(error.subject, error.cause))
    return results


def _paths_in(thing: Any) -> Iterator[Path]:
    if isinstance(thing, Path):
        yield thing
    elif isinstance(thing, list | tuple):
        for part in thing[:8]:
            yield from _paths_in(part)
    elif dataclasses.is_dataclass(thing):
        for field in dataclasses.fields(thing):
            yield from _paths_in(getattr(thing, field.name))
