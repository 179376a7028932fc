"""Saving things whole, checked and without pickle, on disk or at an fsspec URL."""

from .files import check_file_output, check_folder_output, locate, whole_file, whole_folder
from .fingerprints import fingerprint
from .objects import check_target, kind_of, load, save
from .trees import storable

__all__ = [
    "check_file_output",
    "check_folder_output",
    "check_target",
    "fingerprint",
    "kind_of",
    "load",
    "locate",
    "save",
    "storable",
    "whole_file",
    "whole_folder",
]
