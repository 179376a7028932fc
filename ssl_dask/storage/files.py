"""Locations (paths or fsspec URLs), and outputs that appear whole or not at all."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from glob import escape
from pathlib import Path
from typing import Any

import filelock
import fsspec

from ..errors import InputError

Location = str | os.PathLike[str]

LOCK = ".lock"
_PARTIAL = ".partial-"
_DESKTOP_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


def is_url(location: str) -> bool:
    return "://" in location


def locate(location: Location) -> str:
    """An absolute path or a URL, which means the same to a worker in another directory."""
    text = os.fspath(location).removeprefix("file://")
    if not is_url(text):
        return str(Path(text).expanduser().resolve())
    if text != escape(text):  # fsspec would take it for a pattern, and remove all that it matches.
        raise InputError(f"cannot use {text}: a URL must not hold *, ? or [")
    try:
        exists(text := text.rstrip("/"))
    except Exception as error:  # No driver, credentials or route: each library has its own error.
        raise InputError(f"cannot open {text}: {error}") from error
    return text


def filesystem(location: str) -> Any:
    """The fsspec file system of `location`. Listings are not cached, as workers write too."""
    if not is_url(location):
        return fsspec.filesystem("file")
    return fsspec.url_to_fs(location, use_listings_cache=False)[0]


def exists(location: str) -> bool:
    return filesystem(location).exists(location)


def names_in(location: str) -> set[str]:
    """What a folder holds; nothing if there is no such folder."""
    try:
        paths = filesystem(location).ls(location, detail=False)
    except (FileNotFoundError, NotADirectoryError):
        return set()
    return {path.rstrip("/").rpartition("/")[2] for path in paths} - _DESKTOP_LITTER


def contents(location: str) -> set[str]:
    """What a folder holds, less its lock and the files that are being written."""
    return {name for name in names_in(location) if _PARTIAL not in name and name != LOCK}


def remove(location: str) -> None:
    if is_url(location):
        with suppress(FileNotFoundError):
            filesystem(location).rm(location, recursive=True)
    elif Path(location).is_dir():
        shutil.rmtree(location, ignore_errors=True)
    else:
        Path(location).unlink(missing_ok=True)


def make_folder(location: str) -> None:
    if is_url(location):
        return
    try:
        Path(location).mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"cannot make the folder {location}: {error.strerror}") from error


def read_bytes(location: str) -> bytes:
    return filesystem(location).cat_file(location)


def write_bytes(location: str, *parts: Any) -> None:
    """Replace one file in a single step. Its folder must exist."""
    if is_url(location):
        filesystem(location).pipe_file(location, b"".join(parts))
        return
    partial = _partial(Path(location))
    try:
        with partial.open("wb") as file:
            file.writelines(parts)
        partial.replace(location)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def remove_partials(folder: str) -> None:
    """Delete what killed writers left in a folder that the caller has locked."""
    for name in names_in(folder):
        if _PARTIAL in name:
            remove(f"{folder}/{name}")


@contextmanager
def whole_file(location: Location) -> Iterator[Path]:
    """A local path to write, with the same suffix, which becomes `location` if all goes well."""
    target = check_file_output(location)
    with _staging(target) as folder:
        staged = folder / target.rpartition("/")[2]
        yield staged
        _move(staged, target)


@contextmanager
def whole_folder(location: Location, ours: Collection[str] = ()) -> Iterator[Path]:
    """A local folder to fill, which becomes `location` if all goes well.

    `ours` names what an earlier run may have left at `location`. That is replaced, and a folder
    that holds anything else is refused.
    """
    target = check_folder_output(location, ours)
    with _staging(target) as folder:
        staged = folder / "new"
        staged.mkdir()
        yield staged
        check_folder_output(target, ours)
        if not is_url(target) and not exists(target):
            staged.rename(target)
            return
        # The folder itself stays: it may be a mount point or someone's working directory. The old
        # files all go first, so that old and new are never seen together.
        for name in contents(target):
            if is_url(target):
                remove(f"{target}/{name}")
            else:
                Path(target, name).rename(folder / f"old-{name}")
        for path in sorted(staged.iterdir()):
            _move(path, f"{target}/{path.name}")


def check_file_output(location: Location) -> str:
    """Refuse a file that cannot be written. Call it before the work starts."""
    target = locate(location)
    if filesystem(target).isdir(target):
        raise InputError(f"{target} is a folder; give the name of a file")
    check_writable(target)
    return target


def nearest_existing(path: Path) -> Path:
    return next(part for part in (path, *path.parents) if os.access(part, os.F_OK))


def is_writable(target: str) -> bool:
    if is_url(target):
        return True
    path = Path(target)
    nearest = nearest_existing(path)
    return os.access(nearest, os.W_OK) and (nearest == path or nearest.is_dir())


def check_writable(target: str) -> None:
    if not is_writable(target):
        raise InputError(f"cannot write to {target}: it is read-only, or lies under a file")


def check_folder_output(location: Location, ours: Collection[str] = ()) -> str:
    """Refuse an output folder that holds anything but `ours`. Call it before the work starts."""
    target = locate(location)
    check_writable(target)
    if filesystem(target).isfile(target):
        raise InputError(f"{target} is a file, and is left as it is; choose another output path")
    if others := sorted(contents(target) - set(ours)):
        raise InputError(
            f"{target} already holds something else ({', '.join(others[:3])}), "
            "and is left as it is; choose another output path"
        )
    return target


def _partial(path: Path) -> Path:
    return path.with_name(f".{path.name[:60]}{_PARTIAL}{uuid.uuid4().hex[:12]}")


@contextmanager
def _staging(target: str) -> Iterator[Path]:
    """An empty local folder, on the same disk as a local `target` so that moving is one step."""
    path = Path(tempfile.gettempdir(), "ssl-dask") if is_url(target) else Path(target)
    folder = _partial(path / "ssl-dask" if path.is_dir() else path)
    stem = folder.name.rpartition(_PARTIAL)[0] + _PARTIAL
    # A writer makes `staged` only once it has the lock, so a free lock means that it was killed.
    for left in folder.parent.glob(f"{escape(stem)}*/staged"):
        with suppress(OSError), filelock.FileLock(left.parent / LOCK, blocking=False):
            remove(str(left.parent))
    make_folder(str(folder))
    try:
        with filelock.FileLock(folder / LOCK):
            (folder / "staged").mkdir()
            yield folder / "staged"
    finally:
        remove(str(folder))


def _move(path: Path, target: str) -> None:
    if is_url(target):
        filesystem(target).put(str(path), target, recursive=path.is_dir())
    else:
        path.replace(target)
