"""Registration of SimpleITK images, in their physical space."""

import numpy as np
import SimpleITK as sitk

from ..errors import InputError
from .pairwise import Settings, register_volumes

FEWEST_SLICES = 3
# After rigid alignment, a coarser start only pulls an organ along with its neighbours.
ALIGNED = Settings(iterations=(20, 20, 4), fewest_voxels=20, window=2.5, noise=0.1)


def register(fixed: sitk.Image, moving: sitk.Image, settings: Settings = ALIGNED) -> sitk.Image:
    """The displacement image that `DisplacementFieldTransform` takes to resample `moving` onto
    `fixed`. It lies on the grid of `fixed`, and never folds.

    The images may differ in grid, direction and pixel type, but must overlap in physical space.
    """
    target, source = _voxels(fixed, "fixed"), _voxels(moving, "moving")
    if not fixed.IsSameImageGeometryAs(moving):
        _require_overlap(fixed, moving)
        moving = sitk.Resample(
            moving, fixed, outputPixelType=sitk.sitkFloat32, useNearestNeighborExtrapolator=True
        )
        source = sitk.GetArrayViewFromImage(moving).T
    u = register_volumes(target, source, fixed.GetSpacing(), settings=settings)
    physical = u.T.reshape(-1, 3) @ np.reshape(fixed.GetDirection(), (3, 3)).T
    field = sitk.GetImageFromArray(physical.reshape(u.T.shape), isVector=True)
    field.CopyInformation(fixed)
    return field


def _voxels(image: sitk.Image, name: str) -> np.ndarray:
    if not isinstance(image, sitk.Image):
        raise InputError(f"The {name} image must be a SimpleITK image, not {type(image).__name__}.")
    voxels = sitk.GetArrayViewFromImage(image).T
    if image.GetDimension() != 3 or voxels.ndim != 3 or voxels.dtype.kind == "c":
        raise InputError(
            f"The {name} image must be 3-D with one real value a voxel, and is "
            f"{image.GetDimension()}-D, {image.GetPixelIDTypeAsString()}. Extract one volume."
        )
    if min(voxels.shape) < FEWEST_SLICES:
        raise InputError(
            f"The {name} image has the size {image.GetSize()}, and needs {FEWEST_SLICES} voxels "
            "or more along each axis."
        )
    if not np.isfinite(voxels).all():
        raise InputError(f"The {name} image holds NaN or infinite values. Replace them.")
    return voxels


def _require_overlap(fixed: sitk.Image, moving: sitk.Image) -> None:
    filled = sitk.Image(moving.GetSize(), sitk.sitkUInt8) + 1
    filled.CopyInformation(moving)
    shared = sitk.Resample(filled, fixed, interpolator=sitk.sitkNearestNeighbor)
    if not sitk.GetArrayViewFromImage(shared).any():
        raise InputError(
            f"The images do not overlap: the fixed one starts at {fixed.GetOrigin()} mm and the "
            f"moving one at {moving.GetOrigin()} mm. Align them rigidly first."
        )
