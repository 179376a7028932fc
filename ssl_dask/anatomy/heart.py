"""One subject's way onto the atlas: outlined, posed, then registered."""

from dataclasses import dataclass

import numpy as np

from ..cohort import Subject
from ..registration import register_volumes, warp
from .atlas import Atlas, registration_settings
from .pose import Pose
from .posed import PosedHeart, pose_subject

LEAST_SIMILARITY = 0.5


@dataclass(frozen=True, eq=False)
class RegisteredHeart:
    pose: Pose
    images: np.ndarray
    """(phase, x, y, z): the scan in the heart frame."""
    tissues: np.ndarray
    """(phase, tissue, x, y, z): its outline there."""
    displacement: np.ndarray
    """(3, x, y, z, phase), from the atlas to `images`."""
    measured: dict


def register_heart(subject: Subject, atlas: Atlas, use_mask: bool) -> RegisteredHeart:
    return register_posed(pose_subject(subject, atlas.tissue_model, use_mask), atlas)


def register_posed(heart: PosedHeart, atlas: Atlas) -> RegisteredHeart:
    images, tissues = heart.images, heart.tissues
    guides = atlas.tissues if atlas.guided else None
    fields = [
        register_volumes(
            atlas.images[phase],
            images[phase],
            atlas.grid.spacing,
            fixed_maps=None if guides is None else guides[phase],
            moving_maps=None if guides is None else tissues[phase],
            settings=registration_settings(atlas.guided),
        )
        for phase in range(2)
    ]
    similarity = min(_similarity(atlas, phase, images[phase], fields[phase]) for phase in range(2))
    warnings = list(heart.warnings)
    if similarity < LEAST_SIMILARITY:
        warnings.append(f"The scan matches the atlas poorly (similarity {similarity:.2f}).")
    measured = heart.measured | {"similarity": similarity, "warning": " ".join(warnings)}
    return RegisteredHeart(heart.pose, images, tissues, np.stack(fields, -1), measured)


def _similarity(atlas: Atlas, phase: int, image: np.ndarray, field: np.ndarray) -> float:
    """The correlation of the registered image with the atlas, within the atlas's heart."""
    heart = np.s_[...] if atlas.tissues is None else atlas.tissues[phase].sum(axis=0) > 0.5
    warped = warp(image[None], field, atlas.grid.spacing)[0]
    a, b = (
        values[heart].ravel() - values[heart].mean() for values in (warped, atlas.images[phase])
    )
    return max(float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-12)), 0.0)
