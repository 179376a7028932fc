"""Scratch folders, which go when their owner does, or at the next run if it was killed."""

import os
import shutil
import tempfile
import threading
import time
import uuid
import weakref
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil
from fsspec import asyn

from ..errors import InputError
from ..storage import files
from ..storage.locks import Busy, locked
from .memory import format_size
from .settings import current

PREFIX = "ssl-dask-scratch-"
SHARE_SCRATCH = "give --scratch (scratch= in Python) a folder or URL that the workers share"


class Scratch:
    """A new folder, removed by `close` or when nothing refers to it. Copies own nothing."""

    def __init__(self) -> None:
        root = scratch_root()
        sweep(root)
        self.location = f"{root}/{PREFIX}{int(time.time())}-{uuid.uuid4().hex[:12]}"
        if not files.is_url(root):
            files.make_folder(root)
            Path(self.location).mkdir(mode=0o700)  # Others share the temporary folder.
        stack = ExitStack()
        stack.callback(files.remove, self.location)
        stack.enter_context(locked(self.location, self.location))
        self.close = weakref.finalize(self, _close, stack, os.getpid())

    def __getstate__(self) -> dict[str, Any]:
        return {"location": self.location}


def sweep(root: str) -> None:
    """Remove the scratch folders whose runs were killed."""
    for name in files.names_in(root):
        folder = f"{root}/{name}"
        made = name.removeprefix(PREFIX).partition("-")[0]
        if not name.startswith(PREFIX) or not made.isdecimal():
            continue
        with suppress(Busy, OSError):
            # A new and empty folder may be about to be locked.
            if files.contents(folder) or time.time() - int(made) > 60:
                with locked(folder, folder):
                    pass
                files.remove(folder)


def require_space(location: str, size: int, description: str) -> None:
    """Refuse to start writing `size` bytes to a local folder whose disk cannot hold them."""
    if not files.is_url(location) and size > (free := shutil.disk_usage(location).free):
        raise InputError(
            f"{description}: this needs {format_size(size)} of disk in {location}, which has "
            f"{format_size(free)} free; make room, or put the output or --scratch on another disk"
        )


def scratch_root() -> str:
    """The user's choice, or else the temporary folder, unless that is held in memory."""
    if chosen := current().scratch:
        return chosen
    temporary = files.locate(tempfile.gettempdir())
    return "/var/tmp" if _is_in_memory(temporary) and os.access("/var/tmp", os.W_OK) else temporary


@cache
def _is_in_memory(folder: str) -> bool:
    mounts = [m for m in psutil.disk_partitions(True) if Path(folder).is_relative_to(m.mountpoint)]
    return bool(mounts) and max(mounts, key=lambda m: len(m.mountpoint)).fstype == "tmpfs"


def _close(stack: ExitStack, owner: int) -> None:
    if os.getpid() != owner:  # A forked child must not clean up after its parent.
        return
    # Garbage may be collected on any thread, and fsspec's cannot wait for its own requests.
    if threading.current_thread() in asyn.iothread:
        threading.Thread(target=stack.close, daemon=False).start()
    else:
        stack.close()
