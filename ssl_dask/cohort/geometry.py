"""One axis order for every stack, and whether two stacks share a grid."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..errors import InputError

MAX_VOXELS = 500_000_000
MIN_EXTENT_MM, MAX_EXTENT_MM = 25, 2000
MIN_SLICES = 3

RAS_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""From NIfTI's RAS to the LPS that we work in, and back."""

# In LPS. Lopsided, so that axis-aligned stacks never tie. In a true short-axis stack they turn z
# towards the apex and x away from the RV, and they leave an identity matrix as it is.
_TOWARDS_Z = np.array([0.7, -0.6, 0.1])
_TOWARDS_X = np.array([1.0, 0.3, 0.07])


@dataclass(frozen=True, eq=False)
class Stack:
    voxels: np.ndarray
    """(frame, x, y, z)."""
    affine: np.ndarray
    """From voxel indices to LPS millimetres."""
    name: str
    """What messages call it."""
    notes: tuple[str, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.voxels.shape[1:]

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)


def describe_grid(shape: tuple[int, ...], spacing: np.ndarray | tuple[float, ...]) -> str:
    return f"{'×'.join(map(str, shape))} voxels of {_triple(spacing, '×')} mm"


def require_size(shape: tuple[int, ...], name: str) -> None:
    """Refuse a header's claim before anything is allocated for it."""
    if min(shape, default=0) < 1 or np.prod(shape, dtype=float) > MAX_VOXELS:
        raise InputError(
            f"{name} claims {'×'.join(map(str, shape))} voxels, and we take 1 to {MAX_VOXELS:,}. "
            "If its header is right, crop it; if not, export it again."
        )


def frame_indices(frames: Sequence[int] | None, count: int, name: str) -> list[int]:
    """Positions from 0 for frames counted from 1. A 3-D image stands for whichever is asked."""
    if frames is None or count == 1:
        return list(range(count))
    if max(frames) > count:
        raise InputError(
            f"{name} has {count} frames, too few for frame {max(frames)} (counted from 1). "
            "Correct the ED and ES frames."
        )
    return [frame - 1 for frame in frames]


def canonical(stack: Stack) -> Stack:
    """The same voxels in the same places, on right-handed axes with the slices last."""
    _require_plausible(stack)
    spacing = stack.spacing
    directions = _axes(stack).T
    thickest = [axis for axis in range(3) if spacing[axis] > 0.9 * spacing.max()]
    z = min(thickest, key=lambda axis: (stack.shape[axis], -abs(directions[axis] @ _TOWARDS_Z)))
    x, y = sorted({0, 1, 2} - {z}, key=lambda axis: -abs(directions[axis] @ _TOWARDS_X))
    signs = np.ones(3, int)
    signs[0] = 1 if directions[x] @ _TOWARDS_X >= 0 else -1
    signs[2] = 1 if directions[z] @ _TOWARDS_Z >= 0 else -1
    signs[1] = np.sign(np.linalg.det(directions[[x, y, z]] * signs[:, None]))

    voxels = stack.voxels.transpose(0, x + 1, y + 1, z + 1)
    reindex = np.diag([*signs, 1.0])
    reindex[:3, 3] = np.where(signs < 0, np.subtract(voxels.shape[1:], 1), 0)
    return replace(
        stack,
        voxels=voxels[:, :: signs[0], :: signs[1], :: signs[2]],
        affine=stack.affine[:, [x, y, z, 3]] @ reindex,
    )


def require_same_grid(stack: Stack, reference: Stack) -> None:
    """Origins may differ by under a voxel, since drawing tools round them or move them by half."""
    relative = np.linalg.solve(reference.affine, stack.affine)
    if stack.shape != reference.shape or not np.allclose(stack.spacing, reference.spacing, 0.01):
        ours, theirs = (describe_grid(each.shape, each.spacing) for each in (stack, reference))
    elif not np.allclose(_axes(stack), _axes(reference), atol=0.02):
        ours, theirs = (
            "axes " + ", ".join(f"({_triple(axis)})" for axis in _axes(each).T.round(2))
            for each in (stack, reference)
        )
    elif np.abs(relative[:3, 3]).max() > 0.99:
        ours, theirs = (f"origin ({_triple(each.affine[:3, 3])}) mm" for each in (stack, reference))
    else:
        return
    raise InputError(
        f"{stack.name} is on another grid than {reference.name}: it has {ours}, against {theirs}. "
        "Check that the two belong together, then resample the one onto the other."
    )


def _axes(stack: Stack) -> np.ndarray:
    return stack.affine[:3, :3] / stack.spacing


def _triple(values: np.ndarray | tuple[float, ...], separator: str = ", ") -> str:
    return separator.join(f"{value + 0.0:.4g}" for value in values)


def _require_plausible(stack: Stack) -> None:
    if not (
        np.isfinite(stack.affine).all()
        and stack.spacing.all()
        and abs(np.linalg.det(_axes(stack))) > 0.5
    ):
        raise InputError(f"{stack.name} has no valid spacing and orientation. Export it again.")
    grid = describe_grid(stack.shape, stack.spacing)
    if min(stack.shape) < MIN_SLICES:
        raise InputError(
            f"{stack.name} has {grid}: fewer than {MIN_SLICES} slices. "
            "Give the whole short-axis stack."
        )
    extent = stack.spacing * stack.shape
    if extent.min() < MIN_EXTENT_MM or extent.max() > MAX_EXTENT_MM:
        raise InputError(
            f"{stack.name} has {grid}, which is not the size of a heart scan. "
            "Correct the spacing or its unit in the header."
        )
