"""Our warps, atlas and outlines as NIfTI files, for ANTs, ITK and image viewers."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from .. import storage
from ..anatomy.atlas import Atlas
from ..anatomy.heart import register_posed
from ..anatomy.outline import outline_subject
from ..anatomy.posed import PosedHeart
from ..anatomy.slices import most_probable
from ..cohort import Cohort, Subject, file_stem, subject_bytes, write_table
from ..cohort.scan import PHASES
from ..errors import InputError, SubjectError
from ..execution import keep_budget, map_items
from ..storage.files import Location
from .compute import reads_masks
from .template import Template, apply_affine, sample, within
from .warp_files import nifti_bytes

logger = logging.getLogger(__name__)

# No folder of a user's own has these names, so only an earlier export is ever replaced.
ATLAS, SUBJECTS, MANIFEST = EXPORTED = "exported-atlas", "exported-subjects", "exported.csv"
PREFIXES = [phase.lower() for phase in PHASES]
SUBJECT_BYTES = 6 << 20


def export_warps(
    cohort: Cohort, atlas: Atlas, directory: Location, masks: str = "use"
) -> list[SubjectError]:
    """Write the atlas, and each subject's warps, warped images and outlines.

    Returns the errors of the subjects that were left out.
    """
    if isinstance(atlas, Template):
        raise InputError("These fields came from your own warps, so there are none to export.")
    use_masks = reads_masks(masks, training=True)
    batch = max(keep_budget() // SUBJECT_BYTES, 2)
    rows, failures = [], []
    with storage.whole_folder(directory, EXPORTED) as folder:
        _write(folder / ATLAS, _atlas_files(atlas))
        for start in range(0, len(cohort), batch):
            subjects = list(cohort[start : start + batch])
            results = map_items(
                _subject_files,
                subjects,
                atlas,
                use_masks,
                description="Exporting warps",
                task_bytes=subject_bytes(subjects),
            )
            for subject, result in zip(subjects, results, strict=True):
                if isinstance(result, SubjectError):
                    logger.warning("Not exported: %s", result)
                    failures.append(result)
                    continue
                files, warning = result
                place = f"{SUBJECTS}/{file_stem(subject.id)}"
                _write(folder / place, files)
                warps = {f"{phase}_warp": f"{place}/{phase}_warp.nii.gz" for phase in PREFIXES}
                facts = {name: getattr(subject, name) for name in ("label", "height", "weight")}
                facts |= {"group": subject.group, "note": warning}
                rows.append({"subject": subject.id} | warps | facts)
        if not rows:
            raise InputError(f"No subject could be exported. {failures[0] if failures else ''}")
        write_table(pd.DataFrame(rows), folder / MANIFEST)
    return failures


def _write(folder: Path, files: dict[str, bytes]) -> None:
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / f"{name}.nii.gz").write_bytes(content)


def _atlas_files(atlas: Atlas) -> dict[str, bytes]:
    volumes = dict(zip(PREFIXES, atlas.images, strict=True))
    if atlas.tissues is not None:
        for phase, tissues in zip(PREFIXES, atlas.tissues, strict=True):
            volumes |= {f"{phase}_tissues": tissues, f"{phase}_mask": most_probable(tissues)}
    return {name: nifti_bytes(voxels, atlas.grid.affine) for name, voxels in volumes.items()}


def _subject_files(subject: Subject, atlas: Atlas, use_mask: bool) -> tuple[dict[str, bytes], str]:
    outline = outline_subject(subject, atlas.tissue_model, use_mask)
    heart, scan = register_posed(PosedHeart.of(outline), atlas), outline.scan
    assert scan.masks is not None
    points, affine = atlas.grid.points, atlas.grid.affine
    files = {}
    for index, phase in enumerate(PREFIXES):
        indices = heart.pose.to_scan(points + heart.displacement[..., index])
        image = scan.images[index]
        displacement = (apply_affine(scan.affine, indices) - points).astype(np.float32)
        warped = sample(image, indices) * within(image.shape, indices)
        files[f"{phase}_warp"] = nifti_bytes(displacement, affine, is_warp=True)
        files[f"{phase}_warped"] = nifti_bytes(warped, affine)
        files[f"{phase}_mask"] = nifti_bytes(scan.masks[index], scan.affine)
    return files, heart.measured["warning"]
