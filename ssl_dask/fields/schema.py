"""The dimensions and coordinates of deformation fields, declared once."""

import uuid
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.array.core import normalize_chunks, slices_from_chunks

from ..cohort.scan import PHASES
from ..errors import InputError
from ..execution import require_visible
from ..grid import Grid
from .layout import ARRAY
from .reading import selection_of

NAME = ARRAY
DIMS = ("subject", "direction", "x", "y", "z", "phase")
SPACE = ("x", "y", "z")
DIRECTIONS = ("x", "y", "z")
TISSUE_DIMS = (*SPACE, "phase")


def as_fields(fields: Any) -> xr.DataArray:
    """Fields as float32, in the order of DIMS, with a coordinate on every dimension.

    Takes a DataArray in any order, or a NumPy or dask array in this order. Reads no values.
    """
    if isinstance(fields, xr.Dataset) and NAME in fields:
        fields = fields[NAME]
    if not isinstance(fields, xr.DataArray):
        fields = _labelled(fields)
    if "subject" in fields.coords and "subject" not in fields.dims:
        fields = _one_subject(fields)
    if set(fields.dims) != set(DIMS):
        raise InputError(f"fields need the dimensions {DIMS}, and these have {fields.dims}")
    if fields.dtype.kind not in "iuf":
        raise InputError(f"fields must be real numbers, in millimetres, not {fields.dtype}")
    if empty := [dim for dim in DIMS if not fields.sizes[dim]]:
        raise InputError(f"the fields are empty: their {empty[0]} dimension has length 0")
    if not fields.chunks and not fields.variable._in_memory:  # Opened by xarray without dask.
        fields = fields.chunk(subject=1, x="auto")
    fields = fields.transpose(*DIMS)
    if fields.dtype != np.float32:
        fields = fields.astype(np.float32)
    missing = {
        dim: _default_labels(dim, fields.sizes[dim]) for dim in DIMS if dim not in fields.coords
    }
    fields = fields.assign_coords(missing).rename(NAME)
    for dim, order in (("direction", DIRECTIONS), ("phase", PHASES)):
        labels = tuple(fields[dim].values.tolist())
        if labels != tuple(order) and sorted(map(str, labels)) == sorted(order):
            fields = fields.sel({dim: list(order)})
    if selection := selection_of(fields.data):
        require_visible([selection.layout.location], "keep the store where the workers can read it")
    return fields


def chunked(fields: xr.DataArray, chunks: Any) -> da.Array:
    """The values as a dask array with these chunks. An array in memory is not copied or hashed."""
    if fields.chunks:
        return fields.data.rechunk(chunks)
    values, name = fields.values, f"fields-{uuid.uuid4().hex}"
    chunks = normalize_chunks(chunks, values.shape, dtype=values.dtype)
    indices = np.ndindex(*map(len, chunks))
    graph = {
        (name, *index): values[block]
        for index, block in zip(indices, slices_from_chunks(chunks), strict=True)
    }
    return da.Array(graph, name, chunks, dtype=values.dtype)


def grid_of(fields: xr.DataArray) -> Grid:
    """The grid that the x, y and z coordinates describe."""
    axes = [np.asarray(fields[dim], float) for dim in SPACE]
    x, y, z = (len(axis) for axis in axes)
    dx, dy, dz = (float(np.diff(axis).mean()) if len(axis) > 1 else 1.0 for axis in axes)
    x0, y0, z0 = (float(axis[0]) for axis in axes)
    return Grid((x, y, z), (dx, dy, dz), (x0, y0, z0))


def _labelled(array: Any) -> xr.DataArray:
    if not isinstance(array, np.ndarray | da.Array):
        if not isinstance(array, list | tuple) and not hasattr(array, "__array__"):
            raise InputError(
                f"fields must be an xarray, NumPy or dask array, not a {type(array).__name__}; "
                "open a store with open_fields, or give scans to CardiacClassifier"
            )
        array = da.from_array(array) if hasattr(array, "chunks") else np.asarray(array)
    if array.ndim != len(DIMS):
        raise InputError(f"fields need the dimensions {DIMS}, and these have shape {array.shape}")
    return xr.DataArray(array, dims=DIMS)


def _one_subject(fields: xr.DataArray) -> xr.DataArray:
    """Undo `fields[i]`, which turns the subject's coordinates into scalars."""
    scalars = [name for name, value in fields.coords.items() if not value.ndim and name not in DIMS]
    columns = {name: ("subject", fields[name].values[None]) for name in scalars}
    return fields.expand_dims("subject").assign_coords(columns)


def _default_labels(dim: str, size: int) -> np.ndarray:
    if dim in SPACE:
        return np.arange(size, dtype=float)
    names = {"direction": DIRECTIONS, "phase": PHASES}.get(dim, ())
    return np.array(names) if len(names) == size else np.arange(size)
