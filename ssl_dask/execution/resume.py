"""Work that survives a crash, so that the same command goes on from where it stopped."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from .. import __version__, storage
from ..errors import InputError
from ..storage import files
from ..storage.locks import locked
from .scratch import Scratch, scratch_root, sweep
from .settings import current

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

UNFINISHED = "ssl-dask-unfinished"

_folders: list[str] = []
_workspaces: list[str] = []


@contextmanager
def resumable(out: files.Location | None) -> Iterator[None]:
    """Keep workspaces and checkpoints until the block ends well, in a folder named after `out`.

    The folder is in the scratch space if one was chosen, and otherwise beside `out`.
    """
    if out is None or _folders:
        yield
        return
    target = files.locate(out)
    root, folder = scratch_root(), f"{target}.{UNFINISHED}"
    if current().scratch or not files.is_writable(folder):
        folder = f"{root}/{UNFINISHED}-{storage.fingerprint(target)}"
    sweep(root)
    with locked(folder, target):
        if files.contents(folder):
            logger.info("Going on from the unfinished work in %s", folder)
        _folders.append(folder)
        try:
            yield
        except BaseException:
            if files.contents(folder):
                logger.warning("The same command will go on from the work kept in %s", folder)
            else:
                files.remove(folder)
            raise
        finally:
            _folders.pop()
        files.remove(folder)


@contextmanager
def workspace(key: str) -> Iterator[str]:
    """A location for a store, removed on exit. Inside `resumable`, it outlives a failure.

    `key` must change with every input and setting that the store itself does not notice.
    """
    with ExitStack() as stack:
        if _folders:
            location = _location("workspace", key)
        else:
            scratch = Scratch()
            stack.callback(scratch.close)
            location = f"{scratch.location}/workspace"
        _workspaces.append(location)
        stack.callback(_workspaces.remove, location)
        yield location
        files.remove(location)


def is_workspace(location: str) -> bool:
    return location in _workspaces


def checkpoint(key: str, function: Callable[[], Result]) -> Result:
    """`function()`, which inside `resumable` is saved, and not run again for the same `key`."""
    if not _folders:
        return function()
    location = _location("checkpoint", key)
    if files.exists(location):
        try:
            return storage.load(location, "checkpoint")
        except InputError as error:
            logger.info("Doing a step again: %s", error)
            files.remove(location)
    result = function()
    storage.save(result, location, "checkpoint")
    return result


def _location(kind: str, key: str) -> str:
    return f"{_folders[-1]}/{kind}-{storage.fingerprint(key, __version__)}"
