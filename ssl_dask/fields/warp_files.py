"""The warp and affine files of ANTs, ITK and elastix."""

import gzip
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import SimpleITK as sitk

from ..cohort.geometry import RAS_LPS, Stack
from ..cohort.images import read_image
from ..cohort.sources import NIFTI_SUFFIXES, require_file
from ..errors import InputError

RAS_VECTORS, LPS_VECTORS = 1006, 1007  # NIfTI intent codes


def read_warp(path: Path) -> Stack:
    """A displacement image, whose three frames are LPS millimetres."""
    if "inversewarp" in path.name.lower():
        raise InputError(
            f"{path} is an inverse warp. Give the forward one, such as 1Warp.nii.gz, from a "
            "registration with the template as the fixed image."
        )
    warp = read_image(path)
    if len(warp.voxels) != 3:
        raise InputError(
            f"{path} is no warp: it has {len(warp.voxels)} values a voxel, and a displacement "
            "has 3. Give the field, and not the warped image."
        )
    if not path.name.lower().endswith(NIFTI_SUFFIXES):
        return warp
    image: Any = nibabel.load(path)
    intent = int(image.header["intent_code"])
    if intent not in (RAS_VECTORS, LPS_VECTORS):
        raise InputError(
            f"{path} does not say whether its vectors are voxels or millimetres, LPS or RAS. Save "
            "it in millimetres with the NIfTI intent 1007 (LPS, as ANTs does) or 1006 (RAS)."
        )
    if intent == RAS_VECTORS:
        return replace(warp, voxels=np.tensordot(RAS_LPS[:3, :3], warp.voxels, 1))
    return warp


def read_affine(path: Path) -> np.ndarray:
    """A linear ITK transform, such as 0GenericAffine.mat, as a 4×4 matrix in LPS millimetres."""
    require_file(path)
    refusal = InputError(
        f"{path} is not a 3-D linear transform in one of ITK's formats (.mat, .tfm, .txt, .h5). "
        "Give ANTs's 0GenericAffine.mat, or compose the affine into the warp and leave it out."
    )
    try:
        transform = sitk.ReadTransform(str(path))
    except RuntimeError as error:
        raise refusal from error
    if transform.GetDimension() != 3 or not transform.IsLinear():
        raise refusal
    origin, *ends = np.array([transform.TransformPoint(p) for p in np.eye(4, 3, -1).tolist()])
    affine = np.eye(4)
    affine[:3] = np.column_stack([*(ends - origin), origin])
    if not np.isfinite(affine).all():
        raise refusal
    return affine


def nifti_bytes(voxels: np.ndarray, affine: np.ndarray, is_warp: bool = False) -> bytes:
    """A .nii.gz file of (x, y, z) or (channel, x, y, z) voxels, with an affine in LPS."""
    if voxels.ndim == 4:
        voxels = np.moveaxis(voxels, 0, -1)
    image = nibabel.Nifti1Image(voxels[:, :, :, None] if is_warp else voxels, RAS_LPS @ affine)
    image.set_qform(image.affine, "scanner")
    image.set_sform(RAS_LPS @ affine, "scanner")
    image.header.set_xyzt_units("mm")
    if is_warp:
        image.header.set_intent(LPS_VECTORS)
    return gzip.compress(image.to_bytes(), compresslevel=1, mtime=0)
