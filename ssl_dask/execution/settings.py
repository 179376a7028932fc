"""The user's choice of workers, memory, scratch space and scheduler."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING

from dask.utils import parse_bytes

from ..errors import InputError
from ..storage.files import Location, locate

if TYPE_CHECKING:
    from distributed import Client


@dataclass(frozen=True)
class Settings:
    workers: int | None = None
    memory_limit: int | None = None
    scratch: str | None = None


# Not a context variable: scikit-learn's threads must see the settings too.
_stack = [Settings()]
this_thread = threading.local()


@contextmanager
def resources(
    workers: int | None = None,
    memory_limit: int | str | None = None,
    scratch: Location | None = None,
    scheduler: str | None = None,
) -> Iterator[None]:
    """Set where the work inside a `with` block runs. What is left out stays as it was.

    workers: the most threads to use on this machine. By default, one a core.
    memory_limit: the peak for this process, in bytes or as "2GB". By default, what is available.
    scratch: a folder or fsspec URL for what does not fit in memory. A cluster must share it.
    scheduler: the address of a dask scheduler. Its workers' own threads and limits then apply.
    """
    settings = current()
    if workers is not None:
        if not isinstance(workers, Integral) or workers < 1:
            raise InputError(f"workers must be a whole number, 1 or more, not {workers!r}")
        settings = replace(settings, workers=int(workers))
    if memory_limit is not None:
        settings = replace(settings, memory_limit=_parse_size(memory_limit))
    if scratch is not None:
        settings = replace(settings, scratch=locate(scratch))
    with ExitStack() as stack:
        if scheduler is not None:
            from .cluster import connect

            stack.enter_context(connect(scheduler))
        _stack.append(settings)
        stack.callback(_stack.pop)
        yield


def current() -> Settings:
    return _stack[-1]


def inside_task() -> bool:
    """Whether this thread is running a dask task, whose own graphs must then run in line."""
    if "distributed" in sys.modules:
        from distributed.worker import thread_state

        if hasattr(thread_state, "key"):
            return True
    return getattr(this_thread, "is_worker", False)


def active_client() -> "Client | None":
    if "distributed" not in sys.modules or inside_task():
        return None
    from distributed import default_client

    try:
        return default_client()
    except ValueError:
        return None


def _parse_size(size: int | str) -> int:
    try:
        parsed = parse_bytes(size) if isinstance(size, str) else int(size)
    except (ValueError, TypeError, OverflowError):
        parsed = 0
    if parsed < 1000:
        raise InputError(f"the memory limit must be a size such as 2GB or 1500MB, not {size!r}")
    return parsed
