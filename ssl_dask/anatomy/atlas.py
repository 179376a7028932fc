"""The mean healthy heart, at ED and at ES."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from ..execution import map_items
from ..grid import Grid
from ..registration import GUIDED, Settings, groupwise
from ..storage import fingerprint, storable
from .pose import HEART_GRID
from .posed import PosedHeart
from .slices import most_probable, resampling_matrix
from .tissue import TissueModel

REGISTRATION_BYTES = 60 << 20


@storable("atlas")
@dataclass(frozen=True, eq=False, repr=False)
class Atlas:
    grid: Grid
    """Where registration runs."""
    field_grid: Grid
    """Where fields are stored."""
    images: np.ndarray
    """(phase, x, y, z)."""
    tissues: np.ndarray | None
    """(phase, tissue, x, y, z), from 0 to 1."""
    guided: bool
    """Whether tissue maps drive registration, beside the images."""
    tissue_model: TissueModel | None
    """Outlines the subjects that come with no mask."""
    preset: str
    controls: str = "NOR"
    masks_ignored: bool = False
    subjects: tuple[str, ...] = ()
    """The subjects that built it."""
    scans: tuple[str, ...] = ()
    """Their scans' fingerprints."""

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(*(getattr(self, field.name) for field in fields(self)))

    @cached_property
    def labels(self) -> np.ndarray | None:
        """The outline on the field grid, as (x, y, z, phase)."""
        if self.tissues is None:
            return None
        maps = self.tissues.swapaxes(0, 1)
        for source, target in zip(self.grid.axes, self.field_grid.axes, strict=True):
            maps = np.tensordot(maps, resampling_matrix(source, target), (2, 1))
        return np.moveaxis(most_probable(maps), 0, -1)

    def __repr__(self) -> str:
        shape = "×".join(map(str, self.field_grid.shape))
        return f"<Atlas {self.fingerprint[:8]} of {len(self.subjects)} subjects, fields of {shape}>"

    def _repr_html_(self) -> str:
        from ..report import atlas_html

        return atlas_html(self)


def registration_settings(guided: bool) -> Settings:
    return GUIDED if guided else Settings()


def mean_heart(hearts: Sequence[PosedHeart], guided: bool) -> tuple[np.ndarray, np.ndarray]:
    """Posed hearts' images and tissue maps, averaged in their mean shape, a phase at a time."""

    def in_parallel(function: Callable, items: Iterable) -> list:
        return map_items(
            function, list(items), description="Building the atlas", task_bytes=REGISTRATION_BYTES
        )

    phases = [
        groupwise(
            [heart.images[phase] for heart in hearts],
            [heart.tissues[phase] for heart in hearts],
            HEART_GRID.spacing,
            registration_settings(guided),
            in_parallel,
            guided=guided,
        )
        for phase in range(2)
    ]
    return np.array([image for image, _ in phases]), np.array([maps for _, maps in phases])
