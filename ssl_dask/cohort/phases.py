"""Find ED and ES in a cine, with no fitted model."""

from dataclasses import replace

import numpy as np

from ..errors import InputError
from .geometry import Stack
from .masks import settle_labels
from .scan import LV

_WORKING_MM = 3.0
_HEART_RADIUS_MM = 30.0
_NEARLY_FULL = 0.85


def estimate_frames(cine: np.ndarray, spacing: np.ndarray) -> tuple[int, int]:
    """The frames with the most and the least blood in the ventricles, counted from 1."""
    blood = _blood_curve(cine, spacing)
    blood -= blood.min()
    ed, last = blood.argmax(), len(cine) - 1
    # A gated cine ends at the R wave, which marks ED. An earlier peak is fresh, bright inflow.
    if ed >= 0.75 * last and blood[last] > _NEARLY_FULL * blood[ed]:
        ed = last - 1 + blood[-2:].argmax()
    return int(ed) + 1, int(blood.argmin()) + 1


def _blood_curve(cine: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """For each frame, a soft count of the voxels brighter than muscle where the image beats."""
    from scipy import ndimage

    frames, width, height, depth = cine.shape
    step = max(1, round(_WORKING_MM / spacing[:2].max()))
    # The ends are left out: at the base, the atria fill as the ventricles empty.
    middle = slice(depth // 4, depth - depth // 4)
    cropped = cine[:, : width // step * step, : height // step * step, middle]
    small = cropped.reshape(frames, width // step, step, height // step, step, -1).mean(axis=(2, 4))
    pixel = spacing[:2] * step
    x, y = np.ogrid[: small.shape[1], : small.shape[2]]

    def window(centre: np.ndarray, radius: float) -> np.ndarray:
        squared = ((x - centre[0]) * pixel[0]) ** 2 + ((y - centre[1]) * pixel[1]) ** 2
        return np.exp(-squared / (2 * radius**2))

    beat = np.abs(np.tensordot(np.exp(2j * np.pi * np.arange(frames) / frames), small, 1))
    activity = ndimage.gaussian_filter(beat.sum(axis=2), 0.5 * _HEART_RADIUS_MM / pixel)
    activity *= window(np.divide(activity.shape, 2), 3 * _HEART_RADIUS_MM)
    heart = window(np.argwhere(activity == activity.max())[0], _HEART_RADIUS_MM)

    # Voxels that a wall crosses are muscle at one time and blood at another.
    weights = heart[..., None] * beat**2 + 1e-30
    muscle, blood = (np.average(each, weights=weights) for each in (small.min(0), small.max(0)))
    # Clipped far below the blood's brightness, which changes with its flow.
    return np.einsum("txyz,xy->t", np.clip(small, muscle, muscle + (blood - muscle) / 4), heart)


def frames_from_masks(masks: Stack) -> tuple[int, int]:
    """Of the frames that were drawn on, those with the largest and the smallest LV cavity."""
    drawn = np.flatnonzero(masks.voxels.any(axis=(1, 2, 3)))
    if len(drawn) < 2:
        raise InputError(
            f"The mask {masks.name} does not show which frames are ED and ES. "
            "Give ed_frame and es_frame."
        )
    frames = [replace(masks, voxels=masks.voxels[frame : frame + 1]) for frame in drawn]
    largest = max(frames, key=lambda frame: np.count_nonzero(frame.voxels))
    volumes = [np.count_nonzero(settle_labels(largest, frame)[1] == LV) for frame in frames]
    return int(drawn[np.argmax(volumes)]) + 1, int(drawn[np.argmin(volumes)]) + 1
