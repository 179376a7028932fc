"""Greedy diffeomorphic registration of two volumes on one grid, from coarse to fine."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..grid import Grid
from .displacement import compose, warp
from .filters import as_float32, get_filter, grid_of
from .forces import forces, standardise_locally
from .jacobian import unfold


@dataclass(frozen=True)
class Settings:
    """Lengths are in voxels of the level at work, along the axis with the finest spacing."""

    iterations: tuple[int, ...] = (20, 20, 20, 4)
    window: float = 4.0
    floor: float = 0.1
    blur: float = 0.5
    fluid: float = 2.0
    elastic: float = 0.6
    reach: float = 1.0
    gain: float = 1.5
    damping: float = 0.01
    momentum: float = 0.5
    map_weight: float = 8.0
    fine: float = 1.0
    final: float = 0.7


GUIDED = Settings(iterations=(10, 15, 15, 6))


def register_volumes(
    fixed: np.ndarray,
    moving: np.ndarray,
    spacing: Sequence[float],
    *,
    fixed_maps: np.ndarray | None = None,
    moving_maps: np.ndarray | None = None,
    settings: Settings = Settings(),
    initial: np.ndarray | None = None,
) -> np.ndarray:
    """The displacement that carries `moving` (x, y, z) onto `fixed`. It never folds."""
    s = settings
    grid = grid_of(fixed, spacing)
    guided = fixed_maps is not None and moving_maps is not None
    stacks = [
        np.concatenate(
            [_standardise(image), *([s.map_weight * maps] if guided else [])], dtype=np.float32
        )
        for image, maps in ((fixed, fixed_maps), (moving, moving_maps))
    ]
    u = np.zeros((3, *grid.shape), np.float32) if initial is None else as_float32(initial)
    previous = grid
    for level, count in enumerate(s.iterations):
        shrink = 2 ** (len(s.iterations) - 1 - level)
        if not count:
            continue
        voxel = shrink * min(grid.spacing)
        images, field = _coarsen(grid, shrink), _coarsen(grid, max(shrink, 2))
        f, m = (
            get_filter(grid, images, s.blur * voxel * (shrink > 1))(stack).copy()
            for stack in stacks
        )
        for stack in f, m:
            stack[:1] = standardise_locally(stack[:1], images, field, s.window * voxel, s.floor)
        u, previous = get_filter(previous, field)(u), field
        up = get_filter(field, images)
        k = s.fine if shrink == 1 else 1
        fluid = get_filter(images, field, s.fluid * voxel * k)
        elastic = get_filter(field, field, s.elastic * voxel * k)
        step = np.zeros_like(u)
        steps = np.array(images.spacing, np.float32)
        for _ in range(count):
            force = forces(
                f, warp(m, up(u), images.spacing), steps, s.reach * voxel, s.damping / voxel**2
            )
            step *= s.momentum
            step += s.gain * fluid(force)
            u = elastic(compose(u, step, field.spacing))
        u = unfold(u, field.spacing)
    return unfold(
        get_filter(grid, grid, s.final * min(grid.spacing))(get_filter(previous, grid)(u)), spacing
    )


def _standardise(image: np.ndarray) -> np.ndarray:
    centred = image[None] - image.mean()
    return centred / (centred.std() or 1)


def _coarsen(grid: Grid, shrink: int) -> Grid:
    """The grid with voxels `shrink` times its finest spacing; coarser axes stay as they are."""
    voxel = shrink * min(grid.spacing)
    shape = [
        min(n, max(round(n * h / voxel), 4)) for n, h in zip(grid.shape, grid.spacing, strict=True)
    ]
    spacing = [
        h * (n - 1) / (m - 1) if m < n else h
        for n, m, h in zip(grid.shape, shape, grid.spacing, strict=True)
    ]
    return Grid(tuple(shape), tuple(spacing))
