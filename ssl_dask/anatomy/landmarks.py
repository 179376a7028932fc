"""Where a heart lies in a stack, as told by its outline or by its motion.

Every estimate turns, flips and reverses with the stack, and treats ED and ES alike. That is why
nothing downstream depends on how a scan was stored.
"""

from dataclasses import dataclass

import numpy as np

from .slices import slice_moments

# A slice with this share of the largest slice's area has its own centre half trusted.
TRUSTED_AREA = 0.03


@dataclass(frozen=True, eq=False)
class Landmarks:
    centres: np.ndarray
    """(z, 2): the LV's centre in each slice, in mm. It follows breath-hold shifts."""
    towards_rv: np.ndarray
    """The in-plane unit vector from the LV to the RV."""
    towards_apex: int
    """+1 if the slices run from base to apex, otherwise -1."""
    middle: float
    """The slice, with its fraction, that holds the LV's centre of mass."""


def _unit(vector: np.ndarray) -> np.ndarray:
    length = np.linalg.norm(vector)
    return vector / length if length > 0 else np.array([1.0, 0.0])


def _middle(areas: np.ndarray) -> float:
    return float(np.average(np.arange(len(areas)), weights=areas + 1e-9))


def _tapering_end(areas: np.ndarray) -> int:
    """+1 if the areas trail off towards the last slice, as a ventricle does towards its apex."""
    return 1 if _middle(np.sqrt(areas)) >= _middle(areas**2) else -1


def from_tissues(tissues: np.ndarray, axes: list[np.ndarray]) -> Landmarks:
    """Landmarks from tissue maps (tissue, z, x, y), summed over the phases."""
    rv_areas, rv_centres = slice_moments(tissues[0], axes)
    lv_areas, lv_centres = slice_moments(tissues[1] + tissues[2], axes)
    slices = np.arange(len(lv_areas))
    nearby = np.exp(-np.abs(slices[:, None] - slices)) * (lv_areas + 1e-9) + 1e-300
    expected = nearby @ lv_centres / nearby.sum(axis=1, keepdims=True)
    trust = (lv_areas / (lv_areas + TRUSTED_AREA * lv_areas.max() + 1e-9))[:, None]
    centres = trust * lv_centres + (1 - trust) * expected
    return Landmarks(
        centres,
        _unit((rv_areas * lv_areas) @ (rv_centres - centres)),
        _tapering_end(lv_areas + rv_areas),
        _middle(lv_areas),
    )


def from_motion(images: np.ndarray, axes: list[np.ndarray]) -> Landmarks:
    """A first guess from images (phase, z, x, y) that are centred on the peak of their motion."""
    near = np.exp(-np.add.outer(axes[0] ** 2, axes[1] ** 2) / (2 * 45.0**2))
    moving, _ = slice_moments(np.abs(images[0] - images[1]) * near, axes)
    _, bright = slice_moments(images.sum(axis=(0, 1)) * near, axes)
    return Landmarks(
        np.zeros((len(moving), 2)), _unit(bright), _tapering_end(moving), _middle(moving)
    )
