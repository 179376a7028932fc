"""How much memory there is, and how many tasks of what size fit in it."""

import ctypes
import gc
import math
import sys
from functools import cache
from pathlib import Path

import psutil
from dask.system import CPU_COUNT

from ..errors import InputError
from .settings import active_client, current

MB = 10**6
# Python, the libraries and the compiled kernels. Chunks are sized from this figure and not from a
# measurement, so that the same limit gives the same chunks, and so the same sums, in every run.
BASELINE = 450 * MB
# Larger tasks are no faster.
LARGEST_TASK = 256 * MB
SMALLEST_TASK = 16 * MB
# Of the memory above the baseline. The rest is for results and the allocator's waste.
TASK_SHARE = 0.5
KEEP_SHARE = 0.2
# What a task holds at its peak, over what its arrays add up to.
OVERHEAD = 1.25

CGROUP = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")


def task_budget() -> int:
    """The bytes that one task may use. Callers size their chunks by it."""
    if client := active_client():
        from .cluster import thread_room

        share = thread_room(client)
    else:
        share = room() * TASK_SHARE / worker_count()
    return int(min(LARGEST_TASK, max(SMALLEST_TASK, share)))


def worker_count() -> int:
    """How many tasks may run at once, memory permitting."""
    if client := active_client():
        from .cluster import workers_of

        return sum(worker["nthreads"] for worker in workers_of(client).values())
    return current().workers or CPU_COUNT


def room() -> int:
    """The bytes that this process may use for data."""
    return max(0, (current().memory_limit or default_limit()) - BASELINE)


def fit_threads(task_bytes: int, held_bytes: int, description: str) -> int:
    """How many local tasks fit beside `held_bytes` of results. Refuses if not even one does."""
    wanted, each = worker_count(), max(1, int(task_bytes * OVERHEAD))
    limit = current().memory_limit or _resident() + available()
    if _resident() + held_bytes + wanted * each > limit:
        release_free_memory()
    used = _resident() + held_bytes
    if used + each > limit:
        # Enough for the later steps too, so that the user is not refused twice.
        above = max(used - BASELINE, 0) + max(each, LARGEST_TASK * OVERHEAD)
        needed = BASELINE + above / (1 - KEEP_SHARE)
        needed = math.ceil(needed / (100 * MB)) * 100 * MB
        cause, remedy = (
            ("the memory limit is", "raise --memory-limit (memory_limit= in Python)")
            if current().memory_limit
            else ("the memory available is", "close other programs, or use a larger machine")
        )
        raise InputError(
            f"{description}: this needs about {format_size(needed)} of memory, "
            f"and {cause} {format_size(limit)}; {remedy}"
        )
    return min(wanted, (limit - used) // each)


@cache
def default_limit() -> int:
    """Most of the memory that was available when first asked, which leaves some for others."""
    return _resident() + int(0.8 * available())


def available() -> int:
    """The bytes that this process could still take, within its container or batch job too."""
    return min([psutil.virtual_memory().available, *_cgroup_headroom()])


def format_size(size: float) -> str:
    return f"{size / 1e9:.3g} GB" if size >= 1e9 else f"{size / MB:.3g} MB"


def _resident() -> int:
    return psutil.Process().memory_info().rss


def release_free_memory() -> None:
    gc.collect()
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)


def _cgroup_headroom() -> list[int]:
    """What is left under each limit on our control group and its parents, of version 1 or 2."""
    headroom = []
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers == "":
            root, limit, anonymous = CGROUP, "memory.max", "anon"
        elif "memory" in controllers.split(","):
            root, limit, anonymous = CGROUP / "memory", "memory.limit_in_bytes", "total_rss"
        else:
            continue
        relative = Path(group.lstrip("/"))
        for folder in (root / part for part in (relative, *relative.parents)):
            try:
                # Cached files count towards a group's usage, but give way when memory is needed.
                usage = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                headroom.append(int((folder / limit).read_text()) - int(usage[anonymous]))
            except (OSError, ValueError, KeyError):  # No such group here, or its limit is "max".
                continue
    return headroom
