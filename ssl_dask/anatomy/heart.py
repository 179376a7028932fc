"""One subject's way onto the atlas: outlined, posed, then registered."""

from dataclasses import dataclass

import numpy as np

from ssl_dask.anatomy.atlas import Atlas, registration_settings
from ssl_dask.anatomy.outline import Outline, outline_subject
from ssl_dask.anatomy.pose import Pose, find_pose
from ssl_dask.anatomy.slices import most_probable
from ssl_dask.cohort import Scan, Subject
from ssl_dask.grid import Grid
from ssl_dask.registration import register_volumes, warp

LEAST_SIMILARITY = 0.4


@dataclass(frozen=True, eq=False)
class RegisteredHeart:
    scan: Scan
    pose: Pose
    images: np.ndarray
    """(phase, x, y, z): the scan in the heart frame."""
    tissues: np.ndarray
    """(phase, tissue, x, y, z): its outline there."""
    displacement: np.ndarray
    """(3, x, y, z, phase), from the atlas to `images`."""
    measured: dict

    @property
    def labels(self) -> np.ndarray:
        return most_probable(self.tissues.swapaxes(0, 1))


def pose_heart(outline: Outline, grid: Grid) -> tuple[Pose, np.ndarray, np.ndarray]:
    """The pose, and the images and tissue maps in the heart frame. Blood is near 1."""
    scan = outline.scan
    assert scan.masks is not None
    pose = find_pose(scan)
    images = pose.images(scan.images - scan.images.min(), grid)
    tissues = pose.tissues(scan.masks, grid)
    blood = np.average(images[0], weights=tissues[0, -1] + 1e-9)
    return pose, np.minimum(images / np.float32(blood or 1), 1.5), tissues


def register_heart(subject: Subject, atlas: Atlas, use_mask: bool) -> RegisteredHeart:
    outline = outline_subject(subject, atlas.tissue_model, use_mask)
    pose, images, tissues = pose_heart(outline, atlas.grid)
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
    warnings = list(outline.warnings)
    if similarity < LEAST_SIMILARITY:
        warnings.append(f"The scan matches the atlas poorly (similarity {similarity:.2f}).")
    measured = outline.measured | {"similarity": similarity, "warning": " ".join(warnings)}
    return RegisteredHeart(outline.scan, pose, images, tissues, np.stack(fields, -1), measured)


def _similarity(atlas: Atlas, phase: int, image: np.ndarray, field: np.ndarray) -> float:
    """The correlation of the registered image with the atlas, within the atlas's heart."""
    heart = np.s_[...] if atlas.tissues is None else atlas.tissues[phase].sum(axis=0) > 0.5
    warped = warp(image[None], field, atlas.grid.spacing)[0]
    a, b = (
        values[heart].ravel() - values[heart].mean() for values in (warped, atlas.images[phase])
    )
    return max(float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-12)), 0.0)
