"""One subject's voxels, with the geometry settled."""

from dataclasses import dataclass

import numpy as np

PHASES = ("ED", "ES")
TISSUES = ("rv", "myocardium", "lv")
RV, MYOCARDIUM, LV = 1, 2, 3  # The background is 0.


@dataclass(frozen=True, eq=False)
class Scan:
    """A short-axis stack at ED and ES. Axes x and y lie in the slices, and z runs across them."""

    images: np.ndarray
    """(phase, x, y, z), float32, finite, on the file's own intensity scale."""
    affine: np.ndarray
    """4×4, from voxel indices to LPS millimetres."""
    masks: np.ndarray | None = None
    """(phase, x, y, z), uint8, with the labels RV, MYOCARDIUM and LV."""
    frames: tuple[int, int] | None = None
    """The ED and ES frames in the cine, counted from 1, where they are known."""
    cine: np.ndarray | None = None
    """(frame, x, y, z). Kept only when `frames` is an estimate that a tissue model can better."""
    notes: tuple[str, ...] = ()
    """What reading had to mend or doubts, such as a missing slice, for the user to see."""

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)
