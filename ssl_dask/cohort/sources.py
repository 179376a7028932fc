"""Where a subject's data lie."""

from dataclasses import dataclass, fields
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Pair:
    """A 3-D image at ED and one at ES, and the frames of the cine that they were, if known."""

    ed: Path
    es: Path
    ed_mask: Path | None = None
    es_mask: Path | None = None
    ed_frame: int | None = None
    es_frame: int | None = None


@dataclass(frozen=True, slots=True)
class Cine:
    """A 4-D image, or DICOM. Frames count from 1. A mask may be 3-D, or 4-D like the cine."""

    cine: Path
    ed_frame: int | None = None
    es_frame: int | None = None
    ed_mask: Path | None = None
    es_mask: Path | None = None


@dataclass(frozen=True, slots=True)
class Warps:
    """Displacement fields from another registration tool, with the affines that go with them."""

    ed: Path
    es: Path
    ed_affine: Path | None = None
    es_affine: Path | None = None


@dataclass(frozen=True, slots=True)
class Unreadable:
    """A subject whose description is at fault. It is reported when the subject is loaded."""

    cause: str


Source = Pair | Cine | Warps | Unreadable


def source_paths(source: Source) -> list[Path]:
    values = (getattr(source, field.name) for field in fields(source))
    return [value for value in values if isinstance(value, Path)]
