"""Short names for contents, equal in every process and on every machine."""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

import numpy as np


def fingerprint(*things: Any) -> str:
    """A digest of arrays, numbers, strings, paths, dataclasses, estimators and their containers."""
    digest = hashlib.sha256()
    for piece in _pieces(things):
        digest.update(piece)
    return digest.hexdigest()[:32]


def _pieces(thing: Any) -> Iterator[Any]:
    """Buffers that spell out `thing`. Each part states its length, so no two spellings collide."""
    if isinstance(thing, np.generic):
        thing = thing.item()
    if isinstance(thing, PurePath):
        thing = str(thing)
    if thing is None or isinstance(thing, bool | int | float | str | bytes):
        yield f"{thing!a};".encode()
    elif isinstance(thing, np.ndarray) and thing.dtype.kind in "biufc":
        yield f"{thing.dtype.str}{thing.shape}".encode()
        yield np.ascontiguousarray(thing).reshape(-1).view(np.uint8)
    elif isinstance(thing, np.ndarray):
        yield from _pieces(thing.tolist())
    elif isinstance(thing, list | tuple):
        yield f"[{len(thing)}]".encode()
        for item in thing:
            yield from _pieces(item)
    elif isinstance(thing, set | frozenset):
        yield from _pieces(sorted(thing, key=str))
    elif isinstance(thing, Mapping):
        yield b"{}"
        yield from _pieces(sorted(thing.items(), key=lambda item: str(item[0])))
    elif dataclasses.is_dataclass(thing):
        yield from _pieces({f.name: getattr(thing, f.name) for f in dataclasses.fields(thing)})
    elif hasattr(thing, "get_params"):
        yield from _pieces((type(thing).__name__, vars(thing)))
    elif hasattr(thing, "to_dict"):
        yield from _pieces(thing.to_dict())
    else:
        raise TypeError(f"cannot fingerprint a {type(thing).__name__}")
