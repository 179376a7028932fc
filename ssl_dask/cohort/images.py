"""NIfTI, NRRD and MetaImage files, read into stacks."""

import math
import zlib
from collections.abc import Sequence
from pathlib import Path

import nibabel
import numpy as np

from ..errors import InputError
from .geometry import Stack, canonical, describe_grid, require_size

NIFTI_SUFFIXES = (".nii", ".nii.gz")
ITK_SUFFIXES = (".nrrd", ".nhdr", ".mha", ".mhd")
IMAGE_SUFFIXES = NIFTI_SUFFIXES + ITK_SUFFIXES

_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_NIFTI_UNIT_MM = {1: 1000.0, 3: 0.001}
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    zlib.error,
    nibabel.filebasedimages.ImageFileError,
    nibabel.spatialimages.HeaderDataError,
)


def require_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path} is missing. Restore the file, or correct its path.")


def read_image(path: Path, frames: Sequence[int] | None = None) -> Stack:
    """A 3-D or 4-D file. Of a 4-D one, only `frames` (counted from 1) are kept, if given."""
    require_file(path)
    if not path.name.lower().endswith(IMAGE_SUFFIXES):
        raise InputError(f"{path} is not an image that we read. Use {', '.join(IMAGE_SUFFIXES)}.")
    try:
        stack = _read_nifti(path, frames)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"{path} is truncated, damaged or unreadable. Copy or export it again."
        ) from error
    return canonical(stack)


def frame_indices(frames: Sequence[int] | None, count: int, name: str) -> list[int]:
    if frames is None:
        return list(range(count))
    if max(frames) > count:
        raise InputError(
            f"{name} has {count} frames, so it has no frame {max(frames)}. "
            "Correct the ED and ES frames."
        )
    return [frame - 1 for frame in frames]


def _read_nifti(path: Path, frames: Sequence[int] | None) -> Stack:
    image = nibabel.load(path)
    proxy = image.dataobj
    require_size(proxy.shape, str(path))
    shape = (*proxy.shape, 1, 1)[:3]
    count = math.prod(proxy.shape[3:])
    wanted = frame_indices(frames if count > 1 else None, count, str(path))
    size = math.prod(shape) * proxy.dtype.itemsize
    kept = {}
    with nibabel.openers.ImageOpener(path) as stream:
        stream.seek(proxy.offset)
        for index in range(count):
            frame = np.frombuffer(stream.read(size), proxy.dtype).reshape(shape, order="F")
            if index in wanted:
                kept[index] = frame
        stream.read(1)  # gzip checks its CRC only at the end.
    voxels = np.stack([kept[index] for index in wanted])
    if (proxy.slope, proxy.inter) != (1, 0):
        voxels = voxels * np.float32(proxy.slope) + np.float32(proxy.inter)
    return Stack(voxels, _nifti_affine(image, path), str(path))


def _nifti_affine(image: nibabel.Nifti1Image, path: Path) -> np.ndarray:
    affine = _RAS_TO_LPS @ image.affine
    in_affine = np.linalg.norm(affine[:3, :3], axis=0)
    in_header = np.abs(image.header["pixdim"][1:4]).astype(float)
    if np.allclose(in_affine, 1, atol=1e-3):  # As in ACDC: the affine holds directions alone.
        affine[:3, :3] *= in_header
    elif not (np.allclose(in_affine, in_header, 0.02) or np.allclose(in_header, 1)):
        raise InputError(
            f"{path} has {describe_grid(image.shape, in_affine)} by its affine, but "
            f"{describe_grid(image.shape, in_header)} by its pixdim. Correct the wrong one."
        )
    affine[:3] *= _NIFTI_UNIT_MM.get(int(image.header["xyzt_units"]) % 8, 1.0)
    return affine
