"""Python values as JSON trees whose arrays are held apart. Only marked classes are rebuilt."""

import dataclasses
import importlib
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ..errors import SubjectError
from ..grid import Grid

Class = TypeVar("Class", bound=type)

_CLASSES: dict[str, type] = {}
_NAMES: dict[type, str] = {}
# Importing this module marks every class that a model or an atlas can hold.
_MODEL_MODULE = "ssl_dask.model.cardiac"


def storable(name: str) -> Callable[[Class], Class]:
    """Let a dataclass or an estimator be saved. `name` goes into files, so it must never change."""

    def mark(cls: Class) -> Class:
        _CLASSES[name], _NAMES[cls] = cls, name
        return cls

    return mark


storable("grid")(Grid)
storable("subject-error")(SubjectError)


def encode(value: Any, put_array: Callable[[np.ndarray], Any]) -> Any:
    """The JSON tree of `value`. `put_array` stores a numeric array and returns a reference."""

    def tree(value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if value is pd.NA:
            return None
        if type(value) in _NAMES:
            state = {key: tree(item) for key, item in _state(value).items()}
            return {"object": [_NAMES[type(value)], state]}
        if isinstance(value, list):
            return [tree(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": tree(list(value))}
        if isinstance(value, set | frozenset):
            return {"set": tree(sorted(value, key=str))}
        if isinstance(value, Mapping):
            return {"dict": [[tree(key), tree(item)] for key, item in value.items()]}
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            return {"array": put_array(value)}
        if isinstance(value, np.ndarray) and value.dtype.kind in "UTO":
            tag = "objects" if value.dtype.kind == "O" else "strings"
            return {tag: tree([list(value.shape), value.ravel().tolist()])}
        if isinstance(value, pd.Series):
            index = value.index
            return {"series": tree([value.name, value.to_numpy(), index.name, index.to_numpy()])}
        if isinstance(value, pd.DataFrame):
            columns = {name: column.to_numpy() for name, column in value.items()}
            return {"table": tree([columns, value.index.name, value.index.to_numpy()])}
        raise TypeError(f"cannot save a {type(value).__name__}: it is not marked @storable")

    return tree(value)


def decode(tree: Any, get_array: Callable[[Any], np.ndarray]) -> Any:
    """The value that `encode` turned into `tree`."""

    def value(tree: Any) -> Any:
        if isinstance(tree, list):
            return [value(item) for item in tree]
        if not isinstance(tree, dict):
            return tree
        ((tag, body),) = tree.items()
        if tag == "array":
            return get_array(body)
        if tag == "object":
            name, state = body
            return _rebuild(name, {key: value(item) for key, item in state.items()})
        return _BUILDERS[tag](value(body))

    return value(tree)


_BUILDERS: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "tuple": tuple,
    "set": frozenset,
    "dict": dict,
    "strings": lambda body: np.array(body[1], dtype=str).reshape(body[0]),
    "objects": lambda body: np.fromiter(body[1], dtype=object).reshape(body[0]),
    "series": lambda body: pd.Series(body[1], pd.Index(body[3], name=body[2]), name=body[0]),
    "table": lambda body: pd.DataFrame(body[0], pd.Index(body[2], name=body[1])),
}


def _state(instance: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(instance):
        return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}
    return vars(instance)


def _rebuild(name: str, state: dict[str, Any]) -> Any:
    if name not in _CLASSES:
        importlib.import_module(_MODEL_MODULE)
    cls: Any = _CLASSES[name]
    if issubclass(cls, Exception):
        return cls(**state)
    instance = cls.__new__(cls)
    for key, item in state.items():
        if key.startswith("__"):
            raise ValueError(f"{key} is not an attribute of {name}")
        object.__setattr__(instance, key, item)
    return instance
