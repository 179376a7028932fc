"""NIfTI, NRRD and MetaImage files, read into stacks."""

import math
import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from ..errors import InputError
from .geometry import RAS_LPS, Stack, canonical, describe_grid, frame_indices, require_size
from .sources import IMAGE_SUFFIXES, NIFTI_SUFFIXES, require_file

_FLOAT32_MAX = np.finfo(np.float32).max
_NIFTI_UNIT_MM = {1: 1000.0, 3: 0.001}
_NRRD_UNIT_MM = {"": 1, "mm": 1, "cm": 10, "m": 1000, "um": 0.001, "microns": 0.001}
DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    OverflowError,
    RuntimeError,
    zlib.error,
    nibabel.filebasedimages.ImageFileError,
    nibabel.spatialimages.HeaderDataError,
)


def read_image(path: Path, frames: Sequence[int] | None = None) -> Stack:
    """A 3-D or 4-D file. Of a 4-D one, only `frames` (counted from 1) are kept, if given."""
    require_file(path)
    if not path.name.lower().endswith(IMAGE_SUFFIXES):
        raise InputError(f"{path} is not an image that we read. Use {', '.join(IMAGE_SUFFIXES)}.")
    read = _read_nifti if path.name.lower().endswith(NIFTI_SUFFIXES) else _read_itk
    try:
        stack = read(path, frames)
    except InputError:
        raise
    except DAMAGE as error:
        raise InputError(
            f"{path} is truncated, damaged or unreadable. Copy or export it again."
        ) from error
    if stack.voxels.dtype.kind == "f" and not np.abs(stack.voxels).max() <= _FLOAT32_MAX:
        raise InputError(f"{path} holds NaN or infinite values. Export it again without them.")
    return canonical(stack)


def header_shape(path: Path) -> tuple[int, ...]:
    if path.name.lower().endswith(NIFTI_SUFFIXES):
        image: Any = nibabel.load(path)
        return image.shape
    reader = _itk_reader(path)
    return (*reader.GetSize(), reader.GetNumberOfComponents())


def _read_nifti(path: Path, frames: Sequence[int] | None) -> Stack:
    image: Any = nibabel.load(path)
    proxy = image.dataobj
    require_size(proxy.shape, str(path))
    if proxy.dtype.kind not in "uif":
        raise InputError(f"{path} holds colour or complex voxels. Export the magnitude images.")
    shape = (*proxy.shape, 1, 1)[:3]
    count = math.prod(proxy.shape[3:])
    wanted = frame_indices(frames, count, str(path))
    size = math.prod(shape) * proxy.dtype.itemsize
    kept = {}
    with nibabel.openers.ImageOpener(str(path)) as stream:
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
    affine = RAS_LPS @ image.affine
    in_affine = np.linalg.norm(affine[:3, :3], axis=0)
    in_header = np.abs(image.header["pixdim"][1:4]).astype(float)
    if np.allclose(in_affine, 1, atol=1e-3):  # As in ACDC: the affine holds directions alone.
        affine[:3, :3] *= in_header
    elif not (np.allclose(in_affine, in_header, 0.05) or np.allclose(in_header, 1)):
        raise InputError(
            f"{path} has {describe_grid(image.shape, in_affine)} by its affine, but "
            f"{describe_grid(image.shape, in_header)} by its pixdim. Correct the wrong one."
        )
    affine[:3] *= _NIFTI_UNIT_MM.get(int(image.header["xyzt_units"]) % 8, 1.0)
    return affine


def _itk_reader(path: Path) -> Any:
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if path.suffix.lower() in (".nrrd", ".nhdr") else "MetaImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


def _read_itk(path: Path, frames: Sequence[int] | None) -> Stack:
    import SimpleITK as sitk

    require_size(header_shape(path), str(path))
    reader = _itk_reader(path)
    dimensions = reader.GetDimension()
    if dimensions < 3:
        raise InputError(f"{path} is a single slice. Give the whole short-axis stack.")
    image = reader.Execute()
    # Time is the fourth axis, or, as 3D Slicer saves it, each voxel's components.
    voxels = sitk.GetArrayViewFromImage(image)
    voxels = np.moveaxis(
        voxels.reshape(-1, *image.GetSize()[2::-1], image.GetNumberOfComponentsPerPixel()), 0, -1
    )
    voxels = voxels.reshape(*voxels.shape[:3], -1).T
    affine = np.eye(4)
    affine[:3, :3] = (np.reshape(image.GetDirection(), (dimensions, -1)) * image.GetSpacing())[
        :3, :3
    ]
    affine[:3, 3] = image.GetOrigin()[:3]
    if reader.GetImageIO() == "NrrdImageIO":
        affine[:3] *= _nrrd_unit(path)
    return Stack(voxels[frame_indices(frames, len(voxels), str(path))], affine, str(path))


def _nrrd_unit(path: Path) -> float:
    """ITK passes over a NRRD's units."""
    with path.open("rb") as stream:
        header = stream.read(2**16).partition(b"\n\n")[0].decode("latin-1")
    found = re.search(r'^(?:space )?units: *(?:"" +)?"(.*?)"', header, re.MULTILINE)
    unit = found[1] if found else ""
    if unit not in _NRRD_UNIT_MM:
        raise InputError(f"{path} is measured in {unit!r}. Export it in mm, cm or m.")
    return _NRRD_UNIT_MM[unit]
