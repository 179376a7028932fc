"""Greedy diffeomorphic registration of two volumes on one grid, from coarse to fine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..grid import Grid
from .displacement import compose, warp
from .filters import as_float32, get_filter, grid_of
from .forces import forces, standardise_locally
from .jacobian import unfold

ROUNDING = 0.55  # The last blur, in voxels, takes the kinks of interpolation out of the Jacobian.


@dataclass(frozen=True)
class Settings:
    """Lengths are in voxels of the level at work, along the axis with the finest spacing."""

    iterations: tuple[int, ...] = (20, 20, 20, 4)
    """From coarse to full resolution, each level twice as fine. Further coarse levels, in a large
    volume, repeat the first number."""
    fewest_voxels: int = 10
    """Along the longest axis of the coarsest level."""
    blur: float = 0.25
    """Smooths the volumes before they are shrunk."""
    window: float = 3.5
    """The Gaussian window of the local cross-correlation."""
    noise: float = 0.18
    """Local variance below this share of the whole image's counts for little."""
    map_weight: float = 10.0
    """A tissue map's step from 0 to 1, in local standard deviations of the image."""
    reach: float = 0.75
    """The longest step that one voxel may ask for."""
    damping: float = 0.003
    """Shortens the steps where the squared slope is below this."""
    fluid: float = 1.7
    """Smooths each step."""
    elastic: float = 0.75
    """Smooths the whole field after each step."""
    gain: float = 0.95
    """Makes up for the length that smoothing takes from a step."""
    momentum: float = 0.5
    """The share of each step that carries over to the next."""


DEFAULT = Settings()
GUIDED = Settings(
    iterations=(10, 15, 15, 6),
    blur=0.9,
    window=4.0,
    noise=0.1,
    reach=0.55,
    damping=0.01,
    fluid=2.2,
    elastic=0.6,
    gain=1.25,
    momentum=0.6,
)


def register_volumes(
    fixed: np.ndarray,
    moving: np.ndarray,
    spacing: Sequence[float],
    *,
    fixed_maps: np.ndarray | None = None,
    moving_maps: np.ndarray | None = None,
    settings: Settings = DEFAULT,
    initial: np.ndarray | None = None,
) -> np.ndarray:
    """The displacement that carries `moving` (x, y, z) onto `fixed`. It never folds.

    Soft tissue maps (tissue, x, y, z), from 0 to 1, are matched together with the images.
    """
    target = _channels(fixed, fixed_maps, settings.map_weight)
    source = _channels(moving, moving_maps, settings.map_weight)
    if target.shape != source.shape:
        raise ValueError(f"cannot register {source.shape} images and maps to {target.shape}")
    grid = previous = grid_of(fixed, spacing)
    u = np.zeros((3, *grid.shape), np.float32) if initial is None else as_float32(initial)
    for shrink, iterations in _levels(grid, settings):
        # Even at full resolution the field has half: it is smooth, and so costs a quarter or less.
        field = _coarsen(grid, max(shrink, 2))
        u = get_filter(previous, field)(u)
        u, previous = _refine(target, source, u, grid, field, shrink, iterations, settings), field
    rounding = get_filter(grid, grid, ROUNDING * min(grid.spacing))
    return unfold(rounding(get_filter(previous, grid)(u)), grid.spacing)


def _refine(
    target: np.ndarray,
    source: np.ndarray,
    u: np.ndarray,
    grid: Grid,
    field: Grid,
    shrink: int,
    iterations: int,
    settings: Settings,
) -> np.ndarray:
    """Improve `u`, which lies on `field`, with the volumes of `grid` shrunk by `shrink`."""
    level, voxel = _coarsen(grid, shrink), shrink * min(grid.spacing)
    if shrink > 1:  # Full resolution comes last, and may overwrite its volumes.
        target, source = map(get_filter(grid, level, settings.blur * voxel), (target, source))
    for channels in target, source:
        channels[:1] = standardise_locally(
            channels[:1], level, field, settings.window * voxel, settings.noise
        )
    enlarge = get_filter(field, level)
    fluid = get_filter(level, field, settings.fluid * voxel)
    elastic = get_filter(field, field, settings.elastic * voxel)
    spacing = np.array(level.spacing, np.float32)
    step = np.zeros_like(u)
    for _ in range(iterations):
        warped = warp(source, enlarge(u), level.spacing)
        force = forces(target, warped, spacing, settings.reach * voxel, settings.damping / voxel**2)
        step *= settings.momentum
        step += settings.gain * fluid(force)
        u = elastic(compose(u, step, field.spacing))
    return unfold(u, field.spacing)


def _channels(image: np.ndarray, maps: np.ndarray | None, map_weight: float) -> np.ndarray:
    """The image at unit variance, then the weighted maps."""
    centred = as_float32(image - image.mean(dtype=float).astype(np.float32))[None]
    centred /= max(centred.max(), -centred.min()) or 1  # Squares must stay within float32.
    centred /= centred.std() or 1
    if maps is None:
        return centred
    return as_float32(np.concatenate([centred, np.float32(map_weight) * maps]))


def _levels(grid: Grid, settings: Settings) -> Iterator[tuple[int, int]]:
    """Each level's shrink factor and number of iterations."""
    longest = max(np.multiply(grid.shape, grid.spacing)) / min(grid.spacing)
    coarsest = max(int(np.log2(longest / settings.fewest_voxels)), 1)
    for level in range(coarsest, -1, -1):
        if count := settings.iterations[max(len(settings.iterations) - 1 - level, 0)]:
            yield 2**level, count


def _coarsen(grid: Grid, shrink: int) -> Grid:
    """The grid with voxels `shrink` times its finest spacing. Coarser axes stay as they are."""
    voxel = shrink * min(grid.spacing)
    x, y, z = (
        min(count, max(round(count * step / voxel), 4))
        for count, step in zip(grid.shape, grid.spacing, strict=True)
    )
    return grid.with_shape((x, y, z))
