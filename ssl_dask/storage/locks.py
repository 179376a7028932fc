"""One writer at a time. A lock never outlives its process for long, however that ends."""

import json
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import filelock
import psutil

from ..errors import InputError
from . import files

LEASE_SECONDS = 120


class Busy(InputError):
    """Another run holds the lock."""


def locked(folder: str, what: str) -> AbstractContextManager[None]:
    """Hold the lock of `folder`, or raise `Busy`, which says that another run is writing `what`."""
    busy = Busy(f"another run is writing {what}; let it finish, or choose another output path")
    files.make_folder(folder)
    hold = _lease if files.is_url(folder) else _file_lock
    return hold(f"{folder}/{files.LOCK}", busy)


@contextmanager
def _file_lock(path: str, busy: Busy) -> Iterator[None]:
    lock = filelock.FileLock(Path(path), blocking=False, thread_local=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise busy from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _lease(url: str, busy: Busy) -> Iterator[None]:
    """Object stores have no locks, so the holder keeps renewing a note that says who it is."""
    system, released = files.filesystem(url), threading.Event()

    def note() -> bytes:
        return json.dumps([socket.gethostname(), psutil.Process().pid, time.time()]).encode()

    def renew() -> None:
        while not released.wait(LEASE_SECONDS / 6):
            with suppress(OSError):
                system.pipe_file(url, note())

    if _has_lapsed(url):
        files.remove(url)
    try:
        system.pipe_file(url, note(), mode="create")
    except FileExistsError:
        raise busy from None
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join()
        files.remove(url)


def _has_lapsed(url: str) -> bool:
    try:
        host, pid, renewed = json.loads(files.read_bytes(url))
    except FileNotFoundError:
        return False
    died_here = host == socket.gethostname() and not psutil.pid_exists(pid)
    return died_here or time.time() - renewed > LEASE_SECONDS
