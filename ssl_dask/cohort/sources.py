"""Where a subject's data lie."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path

from ..errors import InputError

NIFTI_SUFFIXES = (".nii", ".nii.gz")
IMAGE_SUFFIXES = (*NIFTI_SUFFIXES, ".nrrd", ".nhdr", ".mha", ".mhd")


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
    ed_mask: Path | None = None
    es_mask: Path | None = None
    ed_frame: int | None = None
    es_frame: int | None = None

    @property
    def is_dicom(self) -> bool:
        return not self.cine.name.lower().endswith(IMAGE_SUFFIXES)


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


def require_file(path: Path) -> None:
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises for some impossible names)
        raise InputError(f"{path} is missing. Restore the file, or correct its path.")


def walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder under `root` with its files' names, in order, less hidden ones.

    Links are followed, since cohorts are often assembled from them, but never round in a circle.
    """
    for folder, children, names in os.walk(root, followlinks=True):
        path = Path(folder)
        if path.is_symlink() and any(path.samefile(parent) for parent in path.parents):
            children.clear()
            continue
        children[:] = sorted(child for child in children if not child.startswith((".", "__MACOSX")))
        yield path, sorted(name for name in names if not name.startswith("."))


def files_under(path: Path) -> list[Path]:
    """A folder's files at any depth, or else the path itself."""
    return [folder / name for folder, names in walk(path) for name in names] or [path]
