"""Models, atlases and checkpoints as Zarr groups.

The group's attributes hold a JSON tree, and each array is named after its contents. So a save over
an earlier one adds arrays, and then takes effect in one step, when `zarr.json` is replaced.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from .. import __version__
from ..errors import InputError
from . import files
from .files import Location
from .fingerprints import fingerprint
from .trees import decode, encode

FORMAT_VERSION = 2
"""Version 2 only added a class, so version 1 needs no migration."""
HEADER = "ssl_dask"
_ARRAY = "array-"
_CHUNK_BYTES = 16 * 2**20


def save(value: Any, location: Location, kind: str) -> None:
    """Save `value` whole or not at all, over nothing but an earlier thing of the same `kind`."""
    target = check_target(location, kind)
    if files.is_url(target) or files.exists(target):
        _write(value, target, kind)
    else:
        with files.whole_folder(target) as staged:
            _write(value, str(staged), kind)


def load(location: Location, kind: str) -> Any:
    """What `save` saved, checked against its fingerprints. No code in the files is run."""
    source = files.locate(location)
    header = read_header(source, kind)
    try:
        if fingerprint(header["tree"]) != header["fingerprint"]:
            raise ValueError("zarr.json has been altered")
        tree = json.loads(header["tree"])
        return decode(tree, lambda reference: _read_array(source, *reference))
    except (PermissionError, MemoryError):
        raise
    except Exception as error:  # Zarr and its codecs have no common base for their errors.
        if _header(source).get("fingerprint") != header.get("fingerprint"):
            return load(source, kind)  # A save has replaced it meanwhile.
        raise InputError(
            f"the {kind} at {source} is damaged ({error}); copy or make it again"
        ) from error


def kind_of(location: Location) -> str | None:
    """What ssl-dask saved at `location`, if anything."""
    return _header(files.locate(location)).get("kind")


def check_target(location: Location, kind: str) -> str:
    """Refuse a location that holds something else. Call it before the work starts."""
    target = files.locate(location)
    files.check_writable(target)
    if kind_of(target) != kind:
        unfinished = [name for name in files.names_in(target) if name.startswith(_ARRAY)]
        files.check_folder_output(target, ours=unfinished if files.is_url(target) else ())
    return target


def make_header(kind: str) -> dict[str, Any]:
    return {"kind": kind, "format_version": FORMAT_VERSION, "written_by": __version__}


def write_group(location: str, attributes: dict[str, Any]) -> None:
    metadata = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    files.write_bytes(f"{location}/zarr.json", json.dumps(metadata).encode())


def read_header(source: str, kind: str) -> dict[str, Any]:
    """The header at `source`, which must be of this `kind` and of a format that we can read."""
    header = _header(source)
    if not header and not files.exists(source):
        raise InputError(f"there is no {kind} at {source}: the path does not exist")
    if not header:
        raise InputError(f"{source} is not an ssl-dask {kind}, or its zarr.json is damaged")
    if header["kind"] != kind:
        raise InputError(f"{source} holds an ssl-dask {header['kind']}, not the {kind} needed here")
    if header.get("format_version") not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"the {kind} at {source} has format version {header.get('format_version')}, and "
            f"ssl-dask {__version__} reads up to {FORMAT_VERSION}; upgrade ssl-dask"
        )
    return header


def _header(source: str) -> dict[str, Any]:
    try:
        header = json.loads(files.read_bytes(f"{source}/zarr.json"))["attributes"][HEADER]
        return header if isinstance(header["kind"], str) else {}
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return {}
    except (ValueError, LookupError, TypeError, RecursionError):  # Some other zarr.json.
        return {}


def _write(value: Any, target: str, kind: str) -> None:
    arrays: dict[str, np.ndarray] = {}

    def put_array(array: np.ndarray) -> list[Any]:
        name = _ARRAY + fingerprint(array)
        arrays[name] = array
        return [name, array.shape]

    tree = json.dumps(encode(value, put_array), separators=(",", ":"))
    earlier = {name for name in files.names_in(target) if name.startswith(_ARRAY)}
    for name, array in arrays.items():
        if name not in earlier or not _is_intact(target, name, array.shape):
            chunks = _chunks(array.shape, array.itemsize)
            zarr.create_array(_store(target, name), data=array, chunks=chunks, overwrite=True)
    header = make_header(kind) | {"tree": tree, "fingerprint": fingerprint(tree)}
    write_group(target, {HEADER: header})
    for name in earlier - set(arrays):
        files.remove(f"{target}/{name}")


def _store(location: str, name: str) -> str | Path:
    """Zarr would take a path that holds "::" for a URL, if it were given as text."""
    return f"{location}/{name}" if files.is_url(location) else Path(location, name)


def _chunks(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    """Chunks of bounded size, so that a large array is never copied whole."""
    chunks, room = [], _CHUNK_BYTES // itemsize
    for length in reversed(shape):
        chunks.append(max(1, min(length, room)))
        room //= chunks[-1]
    return tuple(reversed(chunks))


def _read_array(source: str, name: str, shape: list[int]) -> np.ndarray:
    if not name.removeprefix(_ARRAY).isalnum():
        raise ValueError(f"{name} is not the name of an array")
    stored = zarr.open_array(_store(source, name), mode="r", zarr_format=3)
    layout = (tuple(shape), _chunks(tuple(shape), stored.dtype.itemsize))
    if stored.dtype.kind not in "biuf" or (stored.shape, stored.chunks) != layout:
        raise ValueError(f"the metadata of {name} has been altered")
    with zarr.config.set({"async.concurrency": 2}):
        array = np.asarray(stored[...])
    if _ARRAY + fingerprint(array) != name:
        raise ValueError(f"{name} is incomplete or has been altered")
    return array


def _is_intact(source: str, name: str, shape: tuple[int, ...]) -> bool:
    try:
        _read_array(source, name, list(shape))
    except Exception:
        return False
    return True
