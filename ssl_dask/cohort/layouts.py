"""Recognise a cohort's layout."""

import os
from pathlib import Path

import pandas as pd

from ..errors import InputError
from .acdc import acdc_subjects
from .collection import Cohort
from .manifest import read_manifest
from .mnms import is_mnms_table, mnms_subjects
from .sources import walk
from .subject import Subject
from .tables import TABLE_SUFFIXES, NoHeaderError


def read_cohort(source: str | os.PathLike[str] | pd.DataFrame) -> Cohort:
    """The subjects in a manifest, a DataFrame like one, or a folder of ACDC, M&Ms or DICOM.

    No voxel is read. A fault in one subject's files shows when that subject is loaded or checked.
    """
    if isinstance(source, pd.DataFrame):
        return read_manifest(source)
    path = Path(source).expanduser().absolute()
    if not path.exists():
        raise InputError(f"There is no folder or manifest at {path}. Check the path.")
    if path.is_dir():
        return _read_folder(path)
    try:
        return read_manifest(path)
    except NoHeaderError:
        if is_mnms_table(path) and (found := mnms_subjects(path.parent, dict(walk(path.parent)))):
            return Cohort(found)
        raise


def _read_folder(root: Path) -> Cohort:
    manifests = [path for end in TABLE_SUFFIXES if (path := root / f"manifest{end}").is_file()]
    if len(manifests) > 1:
        raise InputError(f"{root} holds more than one manifest. Name the one that you mean.")
    if manifests:
        return read_manifest(manifests[0])
    folders = dict(walk(root))
    for find in (acdc_subjects, mnms_subjects, _dicom_subjects):
        if subjects := find(root, folders):
            return Cohort(subjects)
    raise InputError(
        f"Found no subjects in {root}. We read folders laid out as ACDC (with Info.cfg), as M&Ms "
        "(with <id>_sa.nii.gz) or as DICOM. List any other images in a manifest: a table with the "
        "columns subject, label, and either ed and es, or cine."
    )


def _dicom_subjects(root: Path, folders: dict[Path, list[str]]) -> list[Subject]:
    from .dicom.studies import dicom_subjects  # pydicom is slow to import.

    return dicom_subjects(root, folders)
