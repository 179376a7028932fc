"""Subjects and their scans, from the layouts and formats that researchers have."""

from .collection import Cohort
from .findings import Findings, check
from .fingerprints import scan_fingerprint, subject_fingerprint
from .layouts import read_cohort
from .scan import Scan
from .sizes import subject_bytes
from .sources import Warps
from .subject import Subject, file_stem
from .tables import write_table

__all__ = [
    "Cohort",
    "Findings",
    "Scan",
    "Subject",
    "Warps",
    "check",
    "file_stem",
    "read_cohort",
    "scan_fingerprint",
    "subject_bytes",
    "subject_fingerprint",
    "write_table",
]
