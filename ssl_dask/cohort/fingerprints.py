"""Fingerprints of content, which find copies of one scan."""

import hashlib

import numpy as np

from ..errors import InputError, SubjectError
from .scan import Scan
from .sources import Warps, require_file, source_paths
from .subject import Subject


def scan_fingerprint(scan: Scan) -> str:
    """Equal for copies of a scan, whatever their format, axis order or intensity scale.

    It hashes how many voxels in each plane are brighter than the image's median and upper decile.
    Only the order of intensities enters, and each profile is read from its lesser end.
    """
    digest = hashlib.sha256()
    for image in scan.images:
        ordered = np.sort(image, axis=None)
        ordered = ordered[min(np.searchsorted(ordered, ordered[0], "right"), ordered.size - 1) :]
        levels = sum((image >= ordered[ordered.size * n // 10]).view(np.uint8) for n in (5, 9))
        over_x = np.sum(levels, axis=0, dtype=np.int32)
        over_yz = np.reshape(levels, (len(image), -1)).sum(axis=1, dtype=np.int32)
        profiles = (each.tolist() for each in (over_yz, over_x.sum(axis=1), over_x.sum(axis=0)))
        digest.update(repr(sorted(min(each, each[::-1]) for each in profiles)).encode())
    return digest.hexdigest()[:32]


def subject_fingerprint(subject: Subject) -> str:
    """The fingerprint of the subject's scan, or of their warps' files. Raises SubjectError."""
    if not isinstance(subject.source, Warps):
        return scan_fingerprint(subject.load(masks=False))
    digest = hashlib.sha256()
    try:
        for path in source_paths(subject.source):
            require_file(path)
            with path.open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
    except InputError as error:
        raise SubjectError(subject.id, str(error)) from error
    return digest.hexdigest()[:32]
