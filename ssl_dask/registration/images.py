"""Registration of SimpleITK images, in their physical space."""

import numpy as np
import SimpleITK as sitk

from .pairwise import Settings, register_volumes


def register(fixed: sitk.Image, moving: sitk.Image, settings: Settings = Settings()) -> sitk.Image:  # noqa: B008
    """The displacement image that `DisplacementFieldTransform` takes to resample `moving`."""
    moving = sitk.Resample(
        moving, fixed, outputPixelType=sitk.sitkFloat32, useNearestNeighborExtrapolator=True
    )
    u = register_volumes(
        sitk.GetArrayFromImage(fixed).T,
        sitk.GetArrayFromImage(moving).T,
        fixed.GetSpacing(),
        settings=settings,
    )
    field = sitk.GetImageFromArray(u.T @ np.reshape(fixed.GetDirection(), (3, 3)).T, isVector=True)
    field.CopyInformation(fixed)
    return field
