"""One Saab layer's geometry, and its work on one batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from ..errors import InputError
from ..grid import Triple
from .moments import Moments, union_moments
from .pooling import pooled_responses, pooled_shape
from .volumes import merge_phases

PAPER_WINDOWS = ((3, 3, 6), (3, 3, 3))
NO_POOL = (1, 1, 1)


@dataclass(frozen=True)
class Layer:
    shape: Triple  # of its input, with the phases merged into z
    channels: int
    window: Triple
    pool: Triple
    filters: int
    interlace: bool | None  # None: its input is a pooled map, which has no phases

    @property
    def union_size(self) -> int:
        return prod(self.window) * self.channels

    @property
    def pooled_shape(self) -> Triple:
        return pooled_shape(self.shape, self.window, self.pool)

    @property
    def growth(self) -> float:
        return prod(self.pooled_shape) * self.filters / (prod(self.shape) * self.channels)

    def volumes(self, batch: np.ndarray) -> np.ndarray:
        if self.interlace is None:
            return batch
        return np.ascontiguousarray(merge_phases(batch, self.interlace))


def layer_moments(batch: np.ndarray, layer: Layer) -> Moments:
    return union_moments(layer.volumes(batch), layer.window)


def pooled_map(batch: np.ndarray, layer: Layer, anchors: np.ndarray) -> np.ndarray:
    return pooled_responses(layer.volumes(batch), anchors, layer.window, layer.pool)


def plan_layers(
    field_shape: Sequence[int], filters: Any, windows: Any, pool: Any, interlace: bool
) -> list[Layer]:
    """The layers for (direction, x, y, z, phase) fields, windows and filters clipped to fit."""
    counts = _counts(filters, "filters", "a count for each layer, such as (5, 5, 15)")
    windows = PAPER_WINDOWS if windows is None else windows
    if not np.iterable(windows) or not any(np.iterable(window) for window in windows):
        windows = [windows]
    windows = [as_triple(window, "each window") for window in windows]
    pool = as_triple(pool, "pool")

    _, x, y, z, phases = field_shape
    shape, channels = (x, y, z * phases), 1
    layers: list[Layer] = []
    for depth, count in enumerate(counts):
        wx, wy, wz = map(min, windows[min(depth, len(windows) - 1)], shape)
        count = min(count, wx * wy * wz * channels)
        layer = Layer(shape, channels, (wx, wy, wz), pool, count, None if layers else interlace)
        layers.append(layer)
        shape, channels = layer.pooled_shape, count
    return layers


def as_triple(value: Any, name: str) -> Triple:
    x, y, z = _counts(value, name, "a size along x, y and z, such as (3, 3, 3)", length=3)
    return x, y, z


def _counts(value: Any, name: str, wanted: str, length: int | None = None) -> list[int]:
    counts = list(value) if np.iterable(value) else []
    whole = all(isinstance(count, int | np.integer) and count > 0 for count in counts)
    if not counts or not whole or length not in (None, len(counts)):
        raise InputError(f"{name} must be {wanted}, in whole numbers from 1 up, not {value!r}.")
    return [int(count) for count in counts]
