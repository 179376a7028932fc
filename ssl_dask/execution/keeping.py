"""Computing an array once, and holding it for later steps."""

import uuid
import weakref
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import Task

from ..errors import InputError
from ..storage.chunks import DamagedChunk, read_chunk, write_chunk
from .memory import KEEP_SHARE, room
from .running import compute, require_visible
from .scratch import SHARE_SCRATCH, Scratch, require_space
from .settings import active_client, current

_in_memory: "weakref.WeakSet[_Held]" = weakref.WeakSet()


def keep_budget() -> int:
    """The bytes that may still stay in memory between steps."""
    return max(0, int(room() * KEEP_SHARE) - sum(held.block.nbytes for held in list(_in_memory)))


def spills(size: int) -> bool:
    """Whether a kept array of so many bytes goes to scratch space."""
    if client := active_client():
        from .cluster import total_room

        # With no shared scratch space, each worker spills to its own disk.
        return bool(current().scratch) and size > total_room(client) * KEEP_SHARE
    return size > keep_budget()


def keep(array: da.Array, *others: Any, description: str, task_bytes: int) -> tuple[Any, ...]:
    """Compute `array` in one pass with `others`, and return it, still chunked, and their results.

    It is held in memory if it fits, and otherwise in scratch space, for as long as the returned
    array or anything made from it lives.
    """
    client, to_scratch = active_client(), spills(int(array.nbytes))
    if client and not to_scratch:
        from .cluster import persist

        return persist(client, array, others, description, task_bytes)

    scratch = None
    if to_scratch:
        scratch = Scratch()
        require_space(scratch.location, int(array.nbytes), description)
        require_visible([scratch.location], SHARE_SCRATCH)
    receipts = array.map_blocks(
        _put,
        scratch and scratch.location,
        chunks=(1,) * array.ndim,
        meta=np.empty((0,) * array.ndim, object),
        name=f"keep-{uuid.uuid4().hex}",
    )
    receipts, *results = compute(receipts, *others, description=description, task_bytes=task_bytes)
    name = f"kept-{uuid.uuid4().hex}"
    graph = {
        (name, *index): Task((name, *index), receipt.read, scratch)
        for index, receipt in np.ndenumerate(receipts)
    }
    return da.Array(graph, name, array.chunks, meta=array._meta), *results


class _Held:
    def __init__(self, block: np.ndarray) -> None:
        self.block = block
        _in_memory.add(self)

    def read(self, scratch: None) -> np.ndarray:
        return self.block


class _Spilled:
    def __init__(self, block: np.ndarray, location: str) -> None:
        self.shape, self.dtype, self.location = block.shape, block.dtype, location
        self.checksum = write_chunk(location, block)

    def read(self, scratch: Scratch) -> np.ndarray:
        """Taking `scratch` makes every graph that reads the block keep its folder alive."""
        block = np.empty(self.shape, self.dtype)
        try:
            read_chunk(self.location, self.checksum, block)
        except DamagedChunk as damage:
            raise InputError(
                f"the scratch file {self.location} is {damage}; "
                f"run again, and leave {scratch.location} alone meanwhile"
            ) from None
        return block


def _put(block: np.ndarray, folder: str | None) -> np.ndarray:
    if folder:
        receipt: _Spilled | _Held = _Spilled(block, f"{folder}/{uuid.uuid4().hex}")
    else:
        # A view would keep the whole of a larger array in memory.
        is_part = getattr(block.base, "nbytes", 0) > block.nbytes
        receipt = _Held(block.copy() if is_part else block)
    return np.full((1,) * block.ndim, receipt, object)
