"""Running on a dask cluster: waiting for its workers, checking them, and fitting their limits."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import dask
import dask.array as da
from distributed import Client, KilledWorker, Worker, WorkerPlugin, futures_of, wait
from distributed.diagnostics.progressbar import TextProgressBar

from .. import __version__
from ..errors import InputError
from ..storage import files
from .memory import LARGEST_TASK, MB, OVERHEAD, format_size
from .progress import Update, progress_bar
from .threads import single_threaded

logger = logging.getLogger(__name__)

# Workers pause at 80% of their limit, and are killed at 95%.
SAFE_SHARE = 0.75
WORKER_BASELINE = 350 * MB
MEMORY_RESOURCE = "ssl-dask-memory"

_checked: "WeakKeyDictionary[Client, set[str]]" = WeakKeyDictionary()


def connect(address: str) -> Client:
    try:
        return Client(address)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no dask scheduler answers at {address} ({error}); "
            "give the address that `dask scheduler` printed"
        ) from error


def workers_of(client: Client) -> dict[str, dict[str, Any]]:
    """The cluster's workers, once there is at least one and all run our version."""
    if not client.nthreads():
        logger.warning("Waiting for a worker to join the cluster at %s", client.scheduler.address)
    while not (workers := _workers(client)):
        time.sleep(0.2)
    _check_newcomers(client, workers)
    return workers


def thread_room(client: Client) -> float:
    """The bytes that a task may use when every thread of the tightest worker runs one."""
    return min(
        _room(worker["memory_limit"], worker["nthreads"]) / worker["nthreads"] / OVERHEAD
        for worker in workers_of(client).values()
    )


def total_room(client: Client) -> float:
    return sum(_room(w["memory_limit"], w["nthreads"]) for w in workers_of(client).values())


def check_visible(client: Client, locations: list[str], remedy: str) -> None:
    workers_of(client)
    for worker, unseen in _ask(client, _unseen, locations).items():
        if unseen:
            raise InputError(f"the worker at {worker} cannot see {unseen[0]}; {remedy}")


def compute(
    client: Client, collections: tuple[Any, ...], description: str, task_bytes: int
) -> tuple[Any, ...]:
    lazy, repack = dask.base.unpack_collections(*collections)
    with _submitting(client, description, task_bytes) as options:
        futures = client.compute(lazy, **options)
    with _awaiting(client, futures):
        _show_progress(futures, description)
        return repack(client.gather(futures))


def persist(
    client: Client, array: da.Array, others: tuple[Any, ...], description: str, task_bytes: int
) -> tuple[Any, ...]:
    """Hold `array` on the workers. What a lost worker held is computed again."""
    lazy, repack = dask.base.unpack_collections(*others)
    with _submitting(client, description, task_bytes) as options:
        array, *lazy = client.persist([array, *lazy], **options)
    futures = futures_of([array, *lazy])
    with _awaiting(client, futures):
        _show_progress(futures, description)
        results = repack(client.gather(client.compute(lazy)))
        wait(futures)
        client.gather([future for future in futures if future.status != "finished"])
    return array, *results


def _workers(client: Client) -> dict[str, dict[str, Any]]:
    return client.sync(client.scheduler.identity, n_workers=-1)["workers"]


def _check_newcomers(client: Client, workers: Iterable[str]) -> None:
    if new := set(workers) - _checked.get(client, set()):
        _check_versions(client, sorted(new))
        if client not in _checked:
            client.register_plugin(_Prepare())
        _checked.setdefault(client, set()).update(new)


def _room(memory_limit: int | None, threads: int) -> float:
    """The bytes that a worker has for tasks."""
    if not memory_limit:
        return 4 * LARGEST_TASK * threads
    return max(SAFE_SHARE * memory_limit - WORKER_BASELINE, 0.1 * memory_limit)


def task_options(client: Client, description: str, task_bytes: int) -> dict[str, Any]:
    """The options that make tasks of this size fit the workers. Refuses if none does."""
    workers, each = workers_of(client).values(), task_bytes * OVERHEAD
    options = {}
    if all(worker["memory_limit"] for worker in workers) and task_bytes > thread_room(client):
        largest = max(worker["memory_limit"] for worker in workers)
        if each > _room(largest, 1):
            needed = math.ceil((WORKER_BASELINE + each) / SAFE_SHARE / 1e8) * 1e8
            raise InputError(
                f"{description}: this needs a worker with {format_size(needed)} of memory, and the "
                f"largest has {format_size(largest)}; raise the workers' --memory-limit"
            )
        options["resources"] = {MEMORY_RESOURCE: each}
    return options


@contextmanager
def _submitting(client: Client, description: str, task_bytes: int) -> Iterator[dict[str, Any]]:
    options = task_options(client, description, task_bytes)
    # Shared values travel in the graph, since scattered ones are lost with their worker.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
        yield options


@contextmanager
def _awaiting(client: Client, futures: list[Any]) -> Iterator[None]:
    """Cancels the futures on any error. No result is trusted until late joiners are checked."""
    try:
        yield
    except BaseException as error:
        if client.status == "running":
            client.cancel(futures)
        if isinstance(error, KilledWorker):
            raise ChildProcessError(
                f"several workers died while running {error.task}; see their logs, and if they "
                "ran out of memory, give them more or fewer threads"
            ) from error
        if isinstance(error, Exception) and client.status == "running":
            _check_newcomers(client, _workers(client))  # Another version may be the cause.
        raise
    _check_newcomers(client, _workers(client))


class _Prepare(WorkerPlugin):
    """Runs on every worker, those that join later included."""

    name = "ssl-dask"
    idempotent = True

    async def setup(self, worker: Worker) -> None:
        import SimpleITK  # noqa: F401  (so that its threads are pinned too)

        self.pinned = ExitStack()
        self.pinned.enter_context(single_threaded())
        room = _room(worker.memory_manager.memory_limit, worker.state.nthreads)
        await worker.set_resources(**{MEMORY_RESOURCE: room})

    def teardown(self, worker: Worker) -> None:
        self.pinned.close()


def _check_versions(client: Client, workers: list[str]) -> None:
    def installed() -> str:  # Nested, so that it reaches a worker that lacks this module.
        try:
            import ssl_dask
        except ImportError:
            return "no ssl-dask"
        return f"ssl-dask {ssl_dask.__version__}"

    for worker, version in _ask(client, installed, workers=workers).items():
        if version != f"ssl-dask {__version__}":
            raise InputError(
                f"the worker at {worker} has {version}, and this machine has version "
                f"{__version__}; install the same version on every worker"
            )


def _ask(client: Client, question: Callable[..., Any], *args: Any, **where: Any) -> dict[str, Any]:
    """Each worker's answer. One that has just died has none, and its work goes to the others."""
    return client.run(question, *args, on_error="ignore", **where)


def _unseen(locations: list[str]) -> list[str]:
    def is_visible(location: str) -> bool:
        try:
            return files.exists(location)
        except Exception:  # No driver, no credentials or no route: each library has its own error.
            return False

    return [location for location in locations if not is_visible(location)]


def _show_progress(futures: list[Any], description: str) -> None:
    if futures and (bar := progress_bar(description)):
        with bar as update:
            _Watcher(futures, update)


class _Watcher(TextProgressBar):
    """Hands the scheduler's count of tasks to our own bar, until the futures end."""

    def __init__(self, futures: list[Any], update: Update) -> None:
        self.update = update
        super().__init__(futures, interval="200ms")

    def _draw_bar(self, remaining: int, all: int, **_: Any) -> None:
        self.update(all - remaining, all)

    def _draw_stop(self, **_: Any) -> None:
        pass
