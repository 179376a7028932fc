"""The layout of the ACDC challenge: a folder for each subject, with an Info.cfg."""

import logging
import re
from pathlib import Path

from ..errors import InputError
from .cells import parse_frame, parse_height, parse_weight, tidy
from .collection import listing
from .sources import IMAGE_SUFFIXES, Cine, Pair, Unreadable
from .subject import Subject
from .tables import read_text

logger = logging.getLogger(__name__)

_MAX_INFO_BYTES = 100_000
_SUFFIX = "|".join(map(re.escape, IMAGE_SUFFIXES))
_IMAGE = re.compile(rf"_(?:frame(\d+)(_gt)?|4d)(?:{_SUFFIX})\Z", re.IGNORECASE)
_ENTRY = re.compile(r"\W*(ed|es|group|height|weight)\W*?[:=](.*)", re.IGNORECASE)


def acdc_subjects(root: Path, folders: dict[Path, list[str]]) -> list[Subject]:
    found = [
        folder
        for folder, names in folders.items()
        if any(name.lower() == "info.cfg" or _IMAGE.search(name) for name in names)
    ]
    sets = sorted({folder.parent for folder in found})
    if len(sets) > 1:
        training = [each for each in sets if each.name.lower() == "training"]
        if len(training) != 1:
            raise InputError(
                f"{root} holds several sets of subjects: {listing([str(each) for each in sets])}. "
                "Name the one that you mean."
            )
        logger.warning("Reading only %s. Name another folder to read that one.", training[0])
        sets = training
    # A folder that has lost all its files is still a subject, and is reported as one.
    emptied = [each for each in folders if re.fullmatch(r"patient\d+", each.name)]
    chosen = sorted(folder for folder in {*found, *emptied} if folder.parent in sets)
    return [_subject(folder, folders[folder]) for folder in chosen]


def _subject(folder: Path, names: list[str]) -> Subject:
    path = folder / next((name for name in names if name.lower() == "info.cfg"), "Info.cfg")
    name = folder.name if folder.name != ".." else folder.resolve().name
    label = None
    try:
        info = _read_info(path)
        label = info.get("group") or None
        try:
            size = parse_height(info.get("height", "")), parse_weight(info.get("weight", ""))
            ed, es = (parse_frame(info.get(key.lower(), ""), key) for key in ("ED", "ES"))
            if not (ed and es):
                raise InputError("ED or ES is not given. Add lines such as 'ED: 1' and 'ES: 12'.")
        except InputError as error:
            raise InputError(f"In {path}: {error}") from None
    except InputError as error:
        return Subject(name, Unreadable(str(error)), label)
    return Subject(name, _source(folder, names, ed, es), label, *size)


def _read_info(path: Path) -> dict[str, str]:
    info: dict[str, str] = {}
    for line in read_text(path, _MAX_INFO_BYTES).splitlines():
        line = tidy(re.split(r"(?:^|\s)[#;]", line[:1000])[0])
        if entry := _ENTRY.fullmatch(line):
            key, value = entry[1].lower(), entry[2].strip(" \"',;")
            if info.setdefault(key, value) != value:
                raise InputError(f"{path} gives {entry[1]} twice. Keep the right one.")
    return info


def _source(folder: Path, names: list[str], ed: int, es: int) -> Pair | Cine:
    files = {
        (int(found[1]) if found[1] else None, bool(found[2])): folder / name
        for name in names
        if (found := _IMAGE.search(name))
    }

    def pair(is_mask: bool) -> list[Path]:
        """The files that are there, or else the names that they should have."""
        end = "_gt" * is_mask + ".nii.gz"
        return [
            files.get((frame, is_mask)) or folder / f"{folder.name}_frame{frame:02}{end}"
            for frame in (ed, es)
        ]

    ed_mask, es_mask = pair(True) if any(is_mask for _, is_mask in files) else (None, None)
    if (None, False) in files and not {(ed, False), (es, False)} & set(files):
        return Cine(files[None, False], ed_mask, es_mask, ed, es)
    ed_image, es_image = pair(False)
    return Pair(ed_image, es_image, ed_mask, es_mask, ed, es)
