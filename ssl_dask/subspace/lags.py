"""The scatter matrix of stride-1 windows, from lag products, with no window ever formed.

Entry (a, b) sums v(q) v(q + b - a) over a box of voxels q that starts at a. The boxes of different
entries differ only near the faces. So x and y are cut into regions that every box holds whole or
not at all, each lag is summed once a region, and z stays apart in the vector lanes until the end.
"""

from functools import lru_cache
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from ..grid import Triple
from ..jit import kernel
from .simd import COLUMNS, LANES, ROWS, add_products, aligned_zeros, round_up
from .volumes import copy_centred, offsets, read_only

LINES_A_RUN = 128  # few enough to stay in cache, and for float32 sums to stay accurate


def cut_axis(size: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The edges of an axis's segments, and whether each window offset's box holds each segment."""
    starts = np.arange(width)
    stops = starts + size - width + 1
    edges = np.union1d(starts, stops)
    return edges, (starts[:, None] <= edges[:-1]) & (edges[1:] <= stops[:, None])


def lag_cycles(shape: Triple, channels: int, window: Triple) -> float:
    """Roughly the processor cycles that one volume takes."""
    return min(_cycles(shape, channels, window, axes) for axes in _AXES)


def lag_scatter(batch: np.ndarray, centres: np.ndarray, window: Triple) -> np.ndarray:
    """Σ u uᵀ by direction, over a batch's unions less (subject, direction, channel) centres."""
    subjects, directions, *shape, channels = batch.shape
    plan = _plan(tuple(shape), channels, window)
    size = np.prod(window) * channels
    pitch = round_up(plan.length, LANES)
    table_shape = (np.diff(plan.regions[:, 1]).max(), len(plan.z_lags), pitch)
    half = np.zeros((directions, size, size))
    _add_scatter(
        read_only(batch.reshape(subjects, directions, -1)),
        centres,
        plan,
        aligned_zeros(plan.packed_size),
        aligned_zeros(np.prod(table_shape)).reshape(table_shape),
        np.empty((*table_shape[:2], plan.width)),
        half,
    )
    scatter = half + half.swapaxes(1, 2)
    scatter *= plan.weights
    return scatter


# The last axis runs along the vector lanes. In a thin volume y fills them better than z.
_AXES = ([0, 1, 2], [0, 2, 1])


def _cycles(shape: Triple, channels: int, window: Triple, axes: list[int]) -> float:
    x, y, z = (shape[axis] for axis in axes)
    wx, wy, wz = (window[axis] for axis in axes)
    regions = (2 * wx - 1) * (2 * wy - 1)
    lags = round_up(channels * (2 * wz - 1), COLUMNS) * round_up(
        channels * (regions + 1) // 2, ROWS
    )
    vectors = -(-z // LANES)
    products = lags * x * y * vectors / 2
    boundaries = lags * regions * (10 + 3 * vectors) + wx * wy * (wx * wy * wz * channels) ** 2
    return products + boundaries + x * y * z * channels * (1 if axes[2] == 2 else 2)


class _Plan(NamedTuple):
    """Where everything is, for one shape. Positions are in the packed (x, y, channel, z) copy."""

    lines: np.ndarray  # for copy_centred
    length: int  # of a line
    stride: int  # along a line, in the volume
    width: int  # of the window, along a line
    union_stride: int  # along a line, in a union
    packed_size: int
    z_lags: np.ndarray  # the shift to each (channel, z lag)
    regions: np.ndarray  # where each region's share of the next three starts
    starts: np.ndarray  # of the region's lines
    xy_lags: np.ndarray  # the shift to each (channel, x lag, y lag) that the region needs
    uses: np.ndarray  # (xy lag, row, column): the blocks of the scatter that the region adds to
    weights: np.ndarray  # a half where a block is its own mirror image


@lru_cache(maxsize=32)
def _plan(shape: Triple, channels: int, window: Triple) -> _Plan:
    axes = min(_AXES, key=lambda axes: _cycles(shape, channels, window, axes))
    x, y, z = (shape[axis] for axis in axes)
    wx, wy, wz = (window[axis] for axis in axes)
    volume_strides = (channels * np.array([shape[1] * shape[2], shape[2], 1]))[axes]
    union_strides = (channels * np.array([window[1] * window[2], window[2], 1]))[axes]
    pitch = (-(-z // LANES) | 1) * LANES  # odd, so that lines spread over the cache's sets
    strides = (y * channels * pitch, channels * pitch, pitch)
    margin = round_up(wz, LANES)

    starts: list[int] = []
    xy_lags: list[int] = []
    uses: list[tuple[int, int, int]] = []
    regions = [(0, 0, 0)]
    for (x0, x1, in_x), (y0, y1, in_y) in product(_segments(x, wx), _segments(y, wy)):
        corner = margin + x0 * strides[0] + y0 * strides[1]
        starts += list(corner + offsets((x1 - x0, y1 - y0), strides[:2]))
        needed: dict[int, int] = {}
        for channel, a, b in product(range(channels), product(in_x, in_y), np.ndindex(wx, wy)):
            if b >= a:
                shift = (b[0] - a[0]) * strides[0] + (b[1] - a[1]) * strides[1] + channel * pitch
                row = b[0] * union_strides[0] + b[1] * union_strides[1] + channel
                column = a[0] * union_strides[0] + a[1] * union_strides[1]
                uses.append((needed.setdefault(shift, len(needed)), row, column))
        xy_lags += _padded(list(needed), ROWS)
        regions.append((len(starts), len(xy_lags), len(uses)))

    lines = [
        offsets((x, y, channels), (*volume_strides[:2], 1)),
        offsets((x, y, channels), strides) + margin,
        offsets((x, y, channels), (0, 0, 1)),
    ]
    z_lags = offsets((channels, 2 * wz - 1), (pitch, 1)) - (wz - 1)
    line_of_union = offsets((*window, channels), (*np.array([wy, 1, 0])[axes], 0))
    return _Plan(
        lines=np.stack(lines, axis=1),
        length=z,
        stride=int(volume_strides[2]),
        width=wz,
        union_stride=int(union_strides[2]),
        packed_size=x * strides[0] + 2 * margin,
        z_lags=np.array(_padded(list(z_lags), COLUMNS)),
        regions=np.array(regions),
        starts=np.array(starts),
        xy_lags=np.array(xy_lags),
        uses=np.array(uses),
        weights=np.where(line_of_union[:, None] == line_of_union, 0.5, 1).astype(np.float32),
    )


def _segments(size: int, width: int) -> list[tuple[int, int, list[int]]]:
    edges, held = cut_axis(size, width)
    return [
        (start, stop, np.flatnonzero(holders).tolist())
        for (start, stop), holders in zip(pairwise(edges), held.T, strict=True)
    ]


def _padded(shifts: list[int], multiple: int) -> list[int]:
    return shifts + shifts[-1:] * (-len(shifts) % multiple)


@kernel
def _add_scatter(
    batch: np.ndarray,
    centres: np.ndarray,
    plan: _Plan,
    packed: np.ndarray,
    table: np.ndarray,
    sums: np.ndarray,
    scatter: np.ndarray,
) -> None:
    for direction in range(batch.shape[1]):
        for subject in range(batch.shape[0]):
            volume, centre = batch[subject, direction], centres[subject, direction]
            copy_centred(volume, centre, packed, plan.lines, plan.length, plan.stride)
            for region in range(len(plan.regions) - 1):
                first, last = plan.regions[region], plan.regions[region + 1]
                xy_lags = plan.xy_lags[first[1] : last[1]]
                _add_lags(packed, plan.starts[first[0] : last[0]], xy_lags, plan.z_lags, table)
                _drain_along_z(table[: len(xy_lags)], plan.length, sums)
                uses = plan.uses[first[2] : last[2]]
                _add_blocks(sums, uses, len(centre), plan.union_stride, scatter[direction])


@kernel
def _add_lags(
    packed: np.ndarray,
    starts: np.ndarray,
    xy_lags: np.ndarray,
    z_lags: np.ndarray,
    table: np.ndarray,
) -> None:
    """table[j, i, z] += Σ packed[start + xy_lags[j] + z] * packed[start + z_lags[i] + z]"""
    for first in range(0, len(starts), LINES_A_RUN):
        run = starts[first : first + LINES_A_RUN]
        for z in range(0, table.shape[2], LANES):
            for i in range(0, len(z_lags), COLUMNS):
                for j in range(0, len(xy_lags), ROWS):
                    add_products(table[j:, i:, z:], packed[z:], xy_lags[j:], z_lags[i:], run)


@kernel
def _drain_along_z(table: np.ndarray, length: int, sums: np.ndarray) -> None:
    """Sum the table over each window offset's range of z, and leave it zero."""
    width = sums.shape[2]
    count = length - width + 1
    for j in range(table.shape[0]):
        for i in range(table.shape[1]):
            total = 0.0
            for z in range(count):
                total += table[j, i, z]
            sums[j, i, 0] = total
            for z in range(width - 1):
                total += np.float64(table[j, i, np.uintp(z + count)]) - np.float64(table[j, i, z])
                sums[j, i, z + 1] = total
    flat = table.reshape(table.size)
    for i in range(len(flat)):
        flat[i] = 0


@kernel
def _add_blocks(
    sums: np.ndarray, uses: np.ndarray, channels: int, stride: int, scatter: np.ndarray
) -> None:
    width = sums.shape[2]
    for use in range(len(uses)):
        lags, row, column = sums[uses[use, 0]], uses[use, 1], uses[use, 2]
        for b in range(width):
            target = scatter[row + b * stride]
            for a in range(width):
                for channel in range(channels):
                    lag = channel * (2 * width - 1) + width - 1 + a - b
                    target[np.uintp(column + a * stride + channel)] += lags[np.uintp(lag), b]
