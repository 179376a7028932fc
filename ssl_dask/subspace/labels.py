"""The coordinates of a layer's results."""

from collections.abc import Sequence

import dask.array as da
import numpy as np
import xarray as xr

from ..fields.schema import SPACE
from .layers import Layer


def labelled(
    values: da.Array, source: xr.DataArray, layers: Sequence[Layer], last: str
) -> xr.DataArray:
    """What `layers` made of `source`, with each voxel at the centre of its receptive field."""
    kept = {
        name: coordinate.variable
        for name, coordinate in source.coords.items()
        if set(coordinate.dims) <= {"subject", "direction"}
    }
    centres = {name: _centres(source, axis, layers) for axis, name in enumerate(SPACE)}
    return xr.DataArray(
        values,
        dims=("subject", "direction", *SPACE, last),
        coords={**kept, **centres, last: np.arange(values.shape[-1])},
        attrs=source.attrs,
    )


def _centres(source: xr.DataArray, axis: int, layers: Sequence[Layer]) -> xr.Variable:
    coordinate = source[SPACE[axis]]
    positions = coordinate.values.astype(float)
    if SPACE[axis] == "z" and layers[0].interlace is not None:
        spread = np.repeat if layers[0].interlace else np.tile
        positions = spread(positions, source.sizes["phase"])
    first, last = positions, positions
    for layer in layers:
        starts = np.arange(layer.pooled_shape[axis]) * layer.pool[axis]
        stops = np.minimum(starts + layer.pool[axis] + layer.window[axis] - 1, len(last))
        first, last = first[starts], last[stops - 1]
    return xr.Variable(SPACE[axis], (first + last) / 2, coordinate.attrs)
