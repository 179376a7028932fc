"""The one place where dask graphs run."""

import logging
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import dask
from dask.callbacks import Callback

from .memory import fit_threads
from .progress import Update, progress_bar
from .settings import active_client, inside_task, this_thread
from .threads import pin_this_thread, single_threaded

logger = logging.getLogger(__name__)


def compute(*collections: Any, description: str, task_bytes: int) -> tuple[Any, ...]:
    """Compute on the active cluster, or else on as many local threads as the memory limit allows.

    `task_bytes` is the most that one task holds at once, its inputs and its result included.
    """
    if inside_task():
        return dask.compute(*collections, scheduler="synchronous")
    began = time.monotonic()
    if client := active_client():
        from . import cluster

        results = cluster.compute(client, collections, description, task_bytes)
    else:
        # An array's blocks are joined into a copy.
        result_bytes = 2 * sum(_array_bytes(collection) for collection in collections)
        threads = fit_threads(task_bytes, result_bytes, description)
        results = _compute_here(collections, description, threads)
    logger.debug("%s took %.2f s", description, time.monotonic() - began)
    return results


def require_visible(locations: Iterable[str], remedy: str) -> None:
    """On a cluster, refuse to start unless every worker can see these paths or URLs."""
    if client := active_client():
        from .cluster import check_visible

        check_visible(client, list(locations), remedy)


def _array_bytes(collection: Any) -> int:
    size = getattr(collection, "nbytes", 0) if dask.is_dask_collection(collection) else 0
    return size if isinstance(size, int) else 0


def _compute_here(collections: tuple[Any, ...], description: str, threads: int) -> tuple[Any, ...]:
    with ExitStack() as stack:
        stack.enter_context(single_threaded())
        if bar := progress_bar(description):
            stack.enter_context(_report_to(stack.enter_context(bar)))
        if dask.config.get("scheduler", None) not in (None, "threads", "threading"):
            return dask.compute(*collections)
        # Leaving waits for running tasks, so none still writes once the caller has cleaned up.
        pool = stack.enter_context(ThreadPoolExecutor(threads, "ssl-dask", _start_thread))
        return dask.compute(*collections, scheduler="threads", pool=pool)


def _start_thread() -> None:
    this_thread.is_worker = True
    pin_this_thread()


def _report_to(update: Update) -> Callback:
    def after_task(key: Any, result: Any, graph: Any, state: dict[str, Any], worker: Any) -> None:
        if not inside_task():
            done = len(state["finished"])
            update(done, done + sum(len(state[name]) for name in ("ready", "waiting", "running")))

    return Callback(posttask=after_task)
