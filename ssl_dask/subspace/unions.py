"""Neighbourhood unions spelled out, for study. The Saab layers never form them."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view

from ..errors import InputError
from ..fields.schema import SPACE, as_fields
from ..grid import Triple
from .labels import labelled
from .layers import NO_POOL, Layer, as_triple
from .pieces import as_dask, cut


def neighborhood_unions(
    fields: Any, window: Triple = (3, 3, 6), *, interlace: bool = True
) -> xr.DataArray:
    """Every window of the fields, or of a pooled map, as a lazy array.

    The dimensions are (subject, direction, x, y, z, union). The stride is 1, with no padding. A
    union is flattened in C order over (x, y, z, channel), after the phases are merged into z.
    """
    pooled = isinstance(fields, xr.DataArray) and "channel" in fields.dims
    source = fields.transpose("subject", "direction", *SPACE, ...) if pooled else as_fields(fields)
    subjects, directions, x, y, z, last = source.shape
    shape, channels = ((x, y, z), last) if pooled else ((x, y, z * last), 1)
    window = as_triple(window, "window")
    if any(np.greater(window, shape)):
        raise InputError(f"A window of {window} does not fit in {shape} voxels. Use a smaller one.")

    layer = Layer(shape, channels, window, NO_POOL, 0, None if pooled else interlace)
    layer = replace(layer, filters=layer.union_size)
    pieces = cut(as_dask(source), source["subject"].values, window, growth=layer.growth)
    result_shape = (subjects, directions, *layer.pooled_shape, layer.union_size)
    unions = pieces.map_to_array(_unions, layer, shape=result_shape)
    return labelled(unions, source, [layer], "union").rename("unions")


def _unions(batch: np.ndarray, layer: Layer) -> np.ndarray:
    windows = sliding_window_view(layer.volumes(batch), layer.window, axis=(2, 3, 4))
    return np.moveaxis(windows, 5, -1).copy().reshape(*windows.shape[:5], -1)
