"""Convolution with the anchors and max-pooling, fused: only one plane of responses ever exists."""

from functools import lru_cache

import numpy as np

from ..grid import Triple
from ..jit import kernel
from .simd import (
    COLUMNS,
    LANES,
    ROWS,
    aligned_zeros,
    raise_to_responses,
    round_up,
)
from .volumes import copy_centred, offsets, read_only, segment_sums

TILE = COLUMNS * LANES
LOWEST = np.finfo(np.float32).min


def pooled_shape(shape: tuple[int, ...], window: Triple, pool: Triple) -> Triple:
    x, y, z = (-(-(n - w + 1) // p) for n, w, p in zip(shape, window, pool, strict=True))
    return x, y, z


def pooled_responses(
    batch: np.ndarray, anchors: np.ndarray, window: Triple, pool: Triple
) -> np.ndarray:
    """The next layer's batch, from (direction, filter, union) anchors."""
    subjects, directions, x, y, z, channels = batch.shape
    filters = anchors.shape[1]
    sums = segment_sums(batch, np.zeros(x, int), np.zeros(y, int))
    centres = (sums.sum(axis=(2, 3, 4)) / (x * y * z)).astype(np.float32)
    gains = anchors.reshape(directions, filters, -1, channels).sum(axis=2)
    plane = round_up((y - window[1] + 1) * z, TILE)
    shape = pooled_shape((x, y, z), window, pool)
    pooled = np.empty((subjects, directions, *shape, filters), np.float32)
    _pool_batch(
        read_only(batch.reshape(subjects, directions, -1)),
        centres,
        np.einsum("dfc,sdc->sdf", gains, centres.astype(float), order="C"),
        np.ascontiguousarray(anchors, np.float32),
        *_layout((x, y, z), channels, window),
        (x - window[0] + 1, y - window[1] + 1, z - window[2] + 1),
        pool,
        z,
        aligned_zeros(batch[0, 0].size + TILE + z),
        aligned_zeros(filters * plane).reshape(-1, plane),
        pooled,
    )
    return pooled


@lru_cache(maxsize=32)
def _layout(shape: Triple, channels: int, window: Triple) -> tuple[np.ndarray, np.ndarray]:
    """The lines that make an (x, channel, y, z) copy, and the steps through a union in it."""
    x, y, z = shape
    lines = [
        offsets((x, channels), strides)
        for strides in ((y * z * channels, 1), (y * z * channels, y * z), (0, 1))
    ]
    return np.stack(lines, axis=1), offsets((*window, channels), (channels * y * z, z, 1, y * z))


@kernel
def _pool_batch(
    batch: np.ndarray,
    centres: np.ndarray,
    centre_responses: np.ndarray,
    weights: np.ndarray,
    lines: np.ndarray,
    steps: np.ndarray,
    valid: Triple,
    pool: Triple,
    depth: int,
    packed: np.ndarray,
    plane: np.ndarray,
    pooled: np.ndarray,
) -> None:
    channels = centres.shape[2]
    area = batch.shape[2] // len(lines)
    for subject in range(batch.shape[0]):
        for direction in range(batch.shape[1]):
            volume, centre = batch[subject, direction], centres[subject, direction]
            copy_centred(volume, centre, packed, lines, area, channels)
            for x in range(pooled.shape[2]):
                for f in range(plane.shape[0]):
                    for p in range(plane.shape[1]):
                        plane[f, p] = LOWEST
                for source in range(x * pool[0], min((x + 1) * pool[0], valid[0])):
                    _convolve(packed[source * channels * area :], weights[direction], steps, plane)
                added = centre_responses[subject, direction]
                _pool_plane(plane, valid, pool, depth, added, pooled[subject, direction, x])


@kernel
def _convolve(
    packed: np.ndarray, weights: np.ndarray, steps: np.ndarray, plane: np.ndarray
) -> None:
    # y and z run as one axis, to fill the lanes. Windows that wrap around are never read back.
    for p in range(0, plane.shape[1], TILE):
        for f in range(0, len(weights), ROWS):
            raise_to_responses(plane[f:, p:], packed[p:], weights[f:], steps)


@kernel
def _pool_plane(
    plane: np.ndarray, valid: Triple, pool: Triple, depth: int, added: np.ndarray, out: np.ndarray
) -> None:
    last = valid[2] - 1
    for y in range(out.shape[0]):
        for f in range(out.shape[2]):
            line, shift = plane[f, y * pool[1] * depth :], added[f]
            for other in range(1, min(pool[1], valid[1] - y * pool[1])):
                below = line[other * depth :]
                for z in range(valid[2]):
                    line[z] = max(line[z], below[z])
            for z in range(out.shape[1]):
                first = z * pool[2]
                end = min(first + pool[2] - 1, last)
                largest = max(line[np.uintp(first)], line[np.uintp(end)])
                if pool[2] > 2:  # spares the usual pool a loop
                    for other in range(first + 1, end):
                        largest = max(largest, line[np.uintp(other)])
                out[y, z, f] = largest + shift
