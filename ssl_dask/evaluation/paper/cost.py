"""The time and memory that a block of code takes."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from ...execution.memory import release_free_memory

SAMPLE_SECONDS = 0.02


@contextmanager
def measured() -> Iterator[dict[str, float]]:
    """Gives a dict that holds, once the block ends, its times and this process's peak memory."""
    process, finished = psutil.Process(), threading.Event()
    release_free_memory()
    before = process.memory_info().rss / 1e6
    cost = {"peak_mb": before}

    def watch() -> None:
        while not finished.wait(SAMPLE_SECONDS):
            cost["peak_mb"] = max(cost["peak_mb"], process.memory_info().rss / 1e6)

    watcher = threading.Thread(target=watch, daemon=True)
    wall, cpu = time.perf_counter(), time.process_time()
    watcher.start()
    try:
        yield cost
    finally:
        finished.set()
        watcher.join()
    cost["added_mb"] = cost["peak_mb"] - before
    cost.update(fit_seconds=time.perf_counter() - wall, fit_cpu_seconds=time.process_time() - cpu)
