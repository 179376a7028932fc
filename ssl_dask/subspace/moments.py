"""The exact mean and scatter of a batch's neighbourhood unions, and how two sets of them merge."""

from math import prod
from typing import NamedTuple

import numpy as np

from ..grid import Triple
from ..jit import kernel
from .lags import cut_axis, lag_cycles, lag_scatter
from .volumes import offsets, read_only, segment_sums

UNIONS_A_BLOCK = 512


class Moments(NamedTuple):
    unions: int
    mean: np.ndarray  # (direction, union)
    scatter: np.ndarray  # (direction, union, union), about the mean


def merge_moments(*parts: Moments) -> Moments:
    counts = np.array([part.unions for part in parts])
    means = np.stack([part.mean for part in parts], axis=1)
    mean = np.average(means, axis=1, weights=counts)
    scatter = _gram((means - mean[:, None]) * np.sqrt(counts)[:, None])
    for part in parts:
        scatter += part.scatter
    return Moments(int(counts.sum()), mean, scatter)


def union_moments(batch: np.ndarray, window: Triple) -> Moments:
    subjects, directions, x, y, z, channels = batch.shape
    count = (x - window[0] + 1) * (y - window[1] + 1) * (z - window[2] + 1)
    means = _union_sums(batch, window) / count
    mean = means.mean(axis=1)
    size = mean.shape[1]
    if count * size * (size / 12 + 2) < lag_cycles((x, y, z), channels, window):
        return Moments(subjects * count, mean, _window_scatter(batch, mean, window))

    # Each subject is centred on its own, so its share does not depend on the rest of the batch.
    centres = means.reshape(directions, subjects, -1, channels).mean(axis=2).astype(np.float32)
    scatter = lag_scatter(batch, centres.swapaxes(0, 1).copy(), window)
    scatter -= _gram((means - np.tile(centres, prod(window))) * np.sqrt(count))
    if subjects > 1:
        scatter += _gram((means - mean[:, None]) * np.sqrt(count))
    return Moments(subjects * count, mean, scatter)


def _gram(rows: np.ndarray) -> np.ndarray:
    return rows.swapaxes(-1, -2) @ rows


def _union_sums(batch: np.ndarray, window: Triple) -> np.ndarray:
    """The sum of each subject's unions, as (direction, subject, union)."""
    cuts = [cut_axis(size, width) for size, width in zip(batch.shape[2:5], window, strict=True)]
    segments = [np.repeat(np.arange(len(edges) - 1), np.diff(edges)) for edges, _ in cuts]
    sums = segment_sums(batch, segments[0], segments[1])
    for held in (cuts[0][1], cuts[1][1], cuts[2][1][:, segments[2]]):
        sums = np.tensordot(sums, held.astype(float), (2, 1))
    return sums.transpose(1, 0, 3, 4, 5, 2).reshape(batch.shape[1], len(batch), -1)


def _window_scatter(batch: np.ndarray, mean: np.ndarray, window: Triple) -> np.ndarray:
    """Blocks of unions through BLAS: the faster way for a map that is mostly boundary."""
    subjects, directions, x, y, z, channels = batch.shape
    strides = (y * z * channels, z * channels, channels)
    positions = (x - window[0] + 1, y - window[1] + 1, z - window[2] + 1)
    starts = offsets((subjects, *positions), (batch[0].size, *strides))
    steps = offsets((*window, channels), (*strides, 1))
    values = read_only(batch.reshape(-1))
    scatter = np.zeros((directions, len(steps), len(steps)))
    for direction in range(directions):
        for first in range(0, len(starts), UNIONS_A_BLOCK):
            block = starts[first : first + UNIONS_A_BLOCK] + direction * x * strides[0]
            unions = np.empty((len(block), len(steps)))
            _gather(values, block, steps, mean[direction], unions)
            scatter[direction] += _gram(unions)
    return scatter


@kernel
def _gather(
    values: np.ndarray, starts: np.ndarray, steps: np.ndarray, mean: np.ndarray, unions: np.ndarray
) -> None:
    for row in range(len(starts)):
        for k in range(len(steps)):
            unions[row, k] = values[np.uintp(starts[row] + steps[k])] - mean[k]
