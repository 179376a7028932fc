"""A small beating heart, and ways to save it."""

import nibabel
import numpy as np
import pandas as pd
import pydicom
from scipy.spatial.transform import Rotation

from ssl_dask.cohort import read_cohort

SPACING = np.array([3.0, 3.0, 8.0])
RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
STRAIGHT = np.diag([*SPACING, 1])
# Slices across the usual long axis, as on a scanner.
OBLIQUE = np.eye(4)
OBLIQUE[:3, :3] = Rotation.align_vectors([[2, -2, -1], [1, 1, 0.2]], np.eye(3)[[2, 0]])[
    0
].as_matrix()
OBLIQUE[:3, 3] = -60, 20, 35
OBLIQUE = OBLIQUE @ STRAIGHT
FRAMES, ED, ES = 10, 3, 8


def beating_heart(seed=0):
    """Images and masks, (frame, x, y, z)."""
    x, y, z = np.ogrid[:40, :36, :6]
    squeeze = (1 - np.cos(2 * np.pi * (np.arange(1, FRAMES + 1) - ED) / FRAMES)) / 2
    radius = 8 - 0.4 * z - 3.5 * squeeze[:, None, None, None]
    distance = np.hypot(x - 23, y - 17)
    rv = np.hypot(x - 15, y - 19) < radius + 2
    masks = np.select([distance < radius, distance < radius + 3, rv], [3, 2, 1]).astype(np.uint8)
    noise = np.random.default_rng(seed).integers(0, 30, masks.shape)
    return (np.array([20, 400, 100, 450])[masks] + noise).astype(np.int16), masks


IMAGES, MASKS = beating_heart()
PAIR, PAIR_MASKS = IMAGES[[ED - 1, ES - 1]], MASKS[[ED - 1, ES - 1]]


def save_nifti(path, voxels, affine=OBLIQUE):
    path.parent.mkdir(parents=True, exist_ok=True)
    voxels = np.moveaxis(voxels, 0, -1) if voxels.ndim == 4 else voxels
    nibabel.save(nibabel.Nifti1Image(voxels, RAS @ affine), path)
    return path


def subject_of(**columns):
    return read_cohort(pd.DataFrame([{"subject": "s1", **columns}]))[0]


def save_pair(folder, images=PAIR, masks=PAIR_MASKS, save=save_nifti, suffix=".nii.gz"):
    """The manifest's columns for the saved files."""
    volumes = dict(zip(["ed", "es", "ed_mask", "es_mask"], [*images, *masks], strict=False))
    return {name: save(folder / f"{name}{suffix}", voxels) for name, voxels in volumes.items()}


def save_acdc(folder, info=f"ED: {ED}\nES: {ES}\nGroup: DCM\nHeight: 184.0\nWeight: 95.0\n"):
    for frame in (ED, ES):
        save_nifti(folder / f"{folder.name}_frame{frame:02}.nii.gz", IMAGES[frame - 1])
        save_nifti(folder / f"{folder.name}_frame{frame:02}_gt.nii.gz", MASKS[frame - 1])
    (folder / "Info.cfg").write_text(info)
    return folder


def dicom_header(series=5, **tags):
    dataset = pydicom.Dataset()
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    dataset.update(
        {
            "SOPClassUID": pydicom.uid.MRImageStorage,
            "SOPInstanceUID": pydicom.uid.generate_uid(),
            "Modality": "MR",
            "PatientName": "Quixote^Alonso",
            "PatientID": "HOSP4471",
            "PatientBirthDate": "19470929",
            "StudyInstanceUID": "1.2.3",
            "SeriesInstanceUID": f"1.2.3.{series}",
            "SeriesNumber": series,
            **tags,
        }
    )
    return dataset


def save_dicom(folder, images=IMAGES, affine=OBLIQUE, slices=None, series=5, first=1, **tags):
    """A classic file for each plane. Names and numbers follow neither place nor time."""
    folder.mkdir(parents=True, exist_ok=True)
    spacing = np.linalg.norm(affine[:3, :2], axis=0)
    planes = [(z, t) for z in slices or range(images.shape[3]) for t in range(len(images))]
    paths = {}
    for number, (z, t) in enumerate(planes[::-1], first):
        dataset = dicom_header(series, InstanceNumber=number, TriggerTime=t * (40 + z), **tags)
        dataset.ImageOrientationPatient = (affine[:3, :2] / spacing).T.round(6).ravel().tolist()
        dataset.ImagePositionPatient = (affine @ [0, 0, z, 1])[:3].round(4).tolist()
        dataset.PixelSpacing = spacing[::-1].round(6).tolist()
        dataset.set_pixel_data(images[t, :, :, z].T.copy(), "MONOCHROME2", 16)
        paths[z, t] = folder / f"QUIXOTE.{series}.{number}"
        dataset.save_as(paths[z, t], enforce_file_format=True)
    return paths
