"""Scans altered in the ways that users' scans differ, and subjects that hold them."""

from dataclasses import replace

import nibabel
import numpy as np
from scipy import ndimage

from ssl_dask.cohort import Subject
from ssl_dask.cohort.sources import Pair


def both(change):
    def apply(scan):
        masks = None if scan.masks is None else change(scan.masks)
        return replace(scan, images=change(scan.images), masks=masks)

    return apply


def turned(scan, degrees=37):
    return replace(scan, images=ndimage.rotate(scan.images, degrees, (1, 2), order=1), masks=None)


# The voxels change and the header does not, so only the anatomy tells what happened.
EXACT_CHANGES = {
    "flipped": both(lambda voxels: voxels[:, ::-1]),
    "transposed": both(lambda voxels: voxels.swapaxes(1, 2)),
    "reversed": both(lambda voxels: voxels[..., ::-1]),
    "rescaled": lambda scan: replace(scan, images=scan.images * 0.037 + 11),
}


def subject_of(scan, folder, name, **facts):
    paths = []
    for kind, phases in (("image", scan.images), ("mask", scan.masks)):
        for phase, voxels in enumerate([] if phases is None else phases):
            paths.append(folder / f"{name}-{kind}{phase}.nii")
            image = nibabel.Nifti1Image(np.ascontiguousarray(voxels), np.diag([*scan.spacing, 1]))
            nibabel.save(image, paths[-1])
    return Subject(name, Pair(*paths), **facts)


def dice(found, true):
    """For the RV, the myocardium and the LV."""
    return np.array(
        [
            2 * np.sum((found == k) & (true == k)) / (np.sum(found == k) + np.sum(true == k))
            for k in (1, 2, 3)
        ]
    )
