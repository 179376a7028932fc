"""Back through the Saab layers: the gradient of a score with respect to their input.

The layers are linear but for max-pooling, so they scale with their input. The gradient times the
input therefore sums to exactly what the input adds to the score.
"""

import numpy as np

from ..subspace.layers import NO_POOL, Layer
from ..subspace.pooling import pooled_responses


def input_gradient(
    layers: list[Layer],
    all_anchors: list[np.ndarray],
    inputs: np.ndarray,
    maps: list[np.ndarray],
    slopes: list[np.ndarray],
) -> np.ndarray:
    """For one subject's (direction, x, y, z, phase), its pooled maps, and the slopes by those."""
    volumes = [layers[0].volumes(inputs[None])[0], *maps[:-1]]
    gradient = np.zeros_like(maps[-1])
    steps = zip(layers, all_anchors, volumes, slopes, strict=True)
    for layer, anchors, volume, its_slopes in reversed(list(steps)):
        responses = pooled_responses(
            np.ascontiguousarray(volume[None]), anchors, layer.window, NO_POOL
        )[0]
        gradient = _unfilter(_unpool(gradient + its_slopes, responses, layer), anchors, layer)
    directions, x, y, z, phases = inputs.shape
    if layers[0].interlace:
        return gradient.reshape(inputs.shape)
    return gradient.reshape(directions, x, y, phases, z).swapaxes(3, 4)


def _unpool(gradient: np.ndarray, responses: np.ndarray, layer: Layer) -> np.ndarray:
    """Hand each pooled voxel's slope to the response that won, or share it between those tied."""
    directions, x, y, z, filters = responses.shape
    (nx, ny, nz), (px, py, pz) = layer.pooled_shape, layer.pool
    padded = np.full((directions, nx * px, ny * py, nz * pz, filters), -np.inf, np.float32)
    padded[:, :x, :y, :z] = responses
    cells = padded.reshape(directions, nx, px, ny, py, nz, pz, filters)
    winners = cells == cells.max(axis=(2, 4, 6), keepdims=True)
    ties = winners.sum(axis=(2, 4, 6), keepdims=True, dtype=np.float32)
    shares = winners * (gradient.reshape(ties.shape).astype(np.float32) / ties)
    return shares.reshape(padded.shape)[:, :x, :y, :z]


def _unfilter(gradient: np.ndarray, anchors: np.ndarray, layer: Layer) -> np.ndarray:
    """Filtering's transpose: the mirrored anchors, with filters and channels exchanged."""
    kernels = anchors.reshape(len(anchors), layer.filters, *layer.window, layer.channels)
    mirrored = np.flip(kernels, (2, 3, 4)).swapaxes(1, 5).reshape(len(anchors), layer.channels, -1)
    padded = np.pad(gradient, [(0, 0), *((size - 1,) * 2 for size in layer.window), (0, 0)])
    return pooled_responses(padded[None], mirrored, layer.window, NO_POOL)[0]
