"""How much memory a cohort's largest subject takes to work on, before any voxel is read."""

import math
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from .geometry import require_size
from .images import DAMAGE, header_shape
from .sources import IMAGE_SUFFIXES, Cine, source_paths
from .subject import Subject

# Measured from reading to registering, with some room. Most of a cine's frames are only read.
FIXED_BYTES = 60 << 20
BYTES_A_VOXEL, BYTES_A_CINE_VOXEL = 55, 12
# A study's size is known only after reading every header, so a large one is assumed.
DICOM_SHAPE = (256, 256, 14, 30)


def subject_bytes(subjects: Iterable[Subject]) -> int:
    """Judged by the header of the largest file. Faults are left for loading to report."""
    shapes, sizes = [], {}
    for source in (subject.source for subject in subjects):
        if isinstance(source, Cine) and source.is_dicom:
            shapes = [DICOM_SHAPE]
        for path in source_paths(source)[:1]:
            if path.name.lower().endswith(IMAGE_SUFFIXES):
                with suppress(OSError, ValueError):
                    sizes[path] = path.stat().st_size
    return FIXED_BYTES + max(map(_bytes_for, shapes + _largest_shape(sizes)), default=0)


def _largest_shape(sizes: dict[Path, int]) -> list:
    with suppress(*DAMAGE):
        largest = max(sizes, key=sizes.__getitem__)
        shape = header_shape(largest)
        require_size(shape, str(largest))
        return [shape]
    return []


def _bytes_for(shape: tuple[int, ...]) -> int:
    return math.prod(shape[:3]) * max(BYTES_A_VOXEL, BYTES_A_CINE_VOXEL * math.prod(shape[3:]))
