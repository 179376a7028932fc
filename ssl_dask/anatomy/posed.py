"""A subject outlined and in the heart frame: all that can be done before there is an atlas."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from ..cohort import Subject
from ..execution import keep_budget
from .outline import Outline, outline_subject
from .pose import BRIGHTEST, Pose, pose_scan
from .tissue import TissueModel, generic_tissue_model

_memories: list[dict[tuple[str, bool], "PosedHeart"]] = []


@dataclass(frozen=True, eq=False)
class PosedHeart:
    pose: Pose
    layers: np.ndarray
    """(phase, image and tissues, x, y, z) on HEART_GRID, a byte a voxel."""
    measured: dict
    warnings: tuple[str, ...]

    @classmethod
    def of(cls, outline: Outline) -> "PosedHeart":
        pose, images, tissues = pose_scan(outline.scan)
        layers = np.concatenate([images[:, None] / BRIGHTEST, tissues], axis=1)
        return cls(pose, (layers * 255 + 0.5).astype(np.uint8), outline.measured, outline.warnings)

    @property
    def images(self) -> np.ndarray:
        """(phase, x, y, z), with blood near 1."""
        return self.layers[:, 0] * np.float32(BRIGHTEST / 255)

    @property
    def tissues(self) -> np.ndarray:
        """(phase, tissue, x, y, z), from 0 to 1."""
        return self.layers[:, 1:] / np.float32(255)


def pose_subject(subject: Subject, model: TissueModel | None, use_mask: bool) -> PosedHeart:
    masked = use_mask and subject.has_masks
    # A learned tissue model belongs to one fold, and so do its outlines.
    lasting = _memories and (masked or model is generic_tissue_model())
    memory, key = _memories[0] if lasting else {}, (subject.stamp, masked)
    heart = memory.get(key) or PosedHeart.of(outline_subject(subject, model, use_mask))
    if (len(memory) + 1) * heart.layers.nbytes <= keep_budget():
        memory[key] = heart
    return heart


@contextmanager
def remembering_poses() -> Iterator[None]:
    """Outline and pose each subject once in this process, for as many as fit in memory."""
    _memories.append({})
    try:
        yield
    finally:
        _memories.pop()
