"""What voxels cannot decide one by one: which of the labelled tissue is really the ventricles."""

import numpy as np
from scipy import ndimage

from ...cohort.scan import LV, MYOCARDIUM
from ..landmarks import from_tissues
from ..slices import most_probable
from .view import at_level, level_axes

# A basal slice whose wall is thinner than this share of the others' shows the atrium.
THINNEST_WALL = 0.6
SMALLEST_CAVITY_PIXELS = 20


def ventricles_only(tissues: np.ndarray) -> np.ndarray:
    """The voxels (phase, z, x, y) to keep, of the view's tissue maps."""
    labels = most_probable(tissues)
    labels *= _largest_piece(labels > 0)
    towards_apex = from_tissues(tissues.sum(axis=1), level_axes(0)).towards_apex
    base = 0
    # ED first: the base descends as the ventricle empties, and never rises.
    for stack in sorted(labels[:, ::towards_apex], key=lambda stack: -np.sum(stack == LV)):
        base = max(base, _first_ventricular_slice(stack))
        stack[:base] = 0
    return labels > 0


def _largest_piece(heart: np.ndarray) -> np.ndarray:
    """Pieces are joined on a coarse grid, which bridges the RV's unlabelled wall."""
    pieces, _ = ndimage.label(at_level(heart, 2) > 0)
    sizes = np.bincount(pieces.ravel(), minlength=2)[1:]
    return (pieces == 1 + sizes.argmax()).repeat(4, axis=-1).repeat(4, axis=-2)


def _first_ventricular_slice(stack: np.ndarray) -> int:
    wall, cavity = ((stack == label).sum(axis=(1, 2)) for label in (MYOCARDIUM, LV))
    open_slices = np.flatnonzero(cavity > SMALLEST_CAVITY_PIXELS)
    if not len(open_slices):
        return 0
    thickness = (np.sqrt(wall + cavity) - np.sqrt(cavity))[open_slices]
    return int(open_slices[np.argmax(thickness >= THINNEST_WALL * np.median(thickness))])
