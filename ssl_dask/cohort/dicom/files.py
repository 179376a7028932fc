"""What we need from one DICOM file: its planes, their pixels, and whose study it is."""

import io
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pydicom

from ...errors import InputError
from ..geometry import require_size

# What anonymisers leave behind, which would otherwise make one patient of a whole cohort.
_PLACEHOLDERS = re.compile(
    rb"anon[a-z]*|unknown|none|removed|redacted|de-?identified|patient|n/?a|"
)
# Where an enhanced file keeps what a classic one has at its top level.
_MACROS = (
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelMeasuresSequence",
    "FrameContentSequence",
    "CardiacSynchronizationSequence",
    "PixelValueTransformationSequence",
)
_OTHER_SEQUENCES = ("perf", "tag", "flow", "lge", "psir", "map", "molli", "scout", "locali")


@dataclass(frozen=True, eq=False)
class Plane:
    """One slice at one time: a classic file, or a frame of an enhanced one."""

    path: Path = field(repr=False)
    index: int
    study: tuple[bytes, ...] = field(repr=False)
    series: tuple[float, bytes]
    """Its number, then its UID."""
    number: float
    time: float
    protocol: tuple[Any, ...]
    """Equal for the slices of one stack, even if each is a series of its own."""
    named_otherwise: bool
    """Whether its description speaks of perfusion, tagging or the like."""
    derived: bool
    shape: tuple[int, int]
    steps: np.ndarray
    """(2, 3): the millimetres, in LPS, from one pixel to the next along a row and down a column."""
    position: np.ndarray
    scale: tuple[float, float]


@dataclass(frozen=True, repr=False)
class Visit:
    """Held only while a cohort is being read, since it identifies the patient."""

    patient: bytes
    """Equal for the studies of one patient, and empty if the header does not tell."""
    identifiers: tuple[bytes, ...]
    study: tuple[bytes, ...]
    series: bytes
    height: str
    weight: str


def read_planes(path: Path) -> list[Plane]:
    """The file's grey-scale magnitude planes: none if it is not DICOM, or not such an image."""
    try:
        header = _read_header(path)
        kind = {_raw(header, "ComplexImageComponent"), *_raw(header, "ImageType").split(b"\\")[2:]}
        if header.get("SamplesPerPixel", 1) != 1 or kind & {b"P", b"PHASE", b"VELOCITY MAP"}:
            return []
        shared = header.get("SharedFunctionalGroupsSequence") or []
        frames = header.get("PerFrameFunctionalGroupsSequence") or [pydicom.Dataset()]
        return [
            _plane(path, index, header, _macros([frame, *shared]))
            for index, frame in enumerate(frames)
        ]
    except Exception:  # pydicom has no one error for a malformed file.
        return []


def names_patient(text: str, paths: Iterable[Path]) -> bool:
    """Whether `text` repeats the patient's id, surname or birth date from the first image."""
    visit = first_visit(paths)
    return visit is not None and any(part in text.lower().encode() for part in visit.identifiers)


def first_visit(paths: Iterable[Path]) -> Visit | None:
    """From the first of the files that is a DICOM image."""
    for path in paths:
        try:
            header = _read_header(path)
            if "Rows" in header:
                return _visit(header)
        except Exception:
            continue
    return None


def read_pixels(planes: list[Plane]) -> np.ndarray:
    """(plane, x, y), on the scanner's scale. Each file is decoded once."""
    pixels = np.empty((len(planes), *planes[0].shape), np.float32)
    by_file = defaultdict(list)
    for position, plane in enumerate(planes):
        by_file[plane.path].append(position)
    for positions in by_file.values():
        members = [planes[position] for position in positions]
        name = f"Image {members[0].number:g} of DICOM series {members[0].series[0]:g}"
        try:
            pixels[positions] = np.swapaxes(_decode(members, name), 1, 2)
        except InputError:
            raise
        except Exception:
            raise InputError(f"{name} is truncated or damaged. Export the series again.") from None
    return pixels


def _decode(planes: list[Plane], name: str) -> np.ndarray:
    path, shape, indices = planes[0].path, planes[0].shape, [plane.index for plane in planes]
    # From memory, or pydicom's warnings would quote the file's name.
    dataset = pydicom.dcmread(io.BytesIO(path.read_bytes()), force=True)
    require_size((*shape, int(dataset.get("NumberOfFrames") or 1)), name)
    dataset.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
    if dataset.file_meta.TransferSyntaxUID.is_compressed:
        import SimpleITK as sitk  # It brings the JPEG codecs that pydicom lacks, and it rescales.

        return sitk.GetArrayFromImage(sitk.ReadImage(path, imageIO="GDCMImageIO"))[indices]
    slope, intercept = np.array([plane.scale for plane in planes], np.float32).T[..., None, None]
    return dataset.pixel_array.reshape(-1, *shape[::-1])[indices] * slope + intercept


def _read_header(path: Path) -> pydicom.Dataset:
    with path.open("rb") as stream:
        start = stream.read(132)
        # Old archives leave out the preamble, and begin with a tag of group 2 or 8.
        if start[128:] != b"DICM" and start[:2] not in (b"\x02\x00", b"\x08\x00"):
            raise ValueError("not DICOM")
        stream.seek(0)
        return pydicom.dcmread(stream, stop_before_pixels=True, force=True)


def _raw(dataset: pydicom.Dataset, keyword: str) -> bytes:
    """A value as stored. Decoding it would be slow, and pydicom's warnings would quote it."""
    element = dataset.get_item(keyword)
    value = None if element is None else element.value
    return value.strip(b" \0") if isinstance(value, bytes) else b""


def _macros(groups: list[pydicom.Dataset]) -> list[pydicom.Dataset]:
    return [item for group in groups for name in _MACROS for item in group.get(name, [])]


def _plane(path: Path, index: int, header: pydicom.Dataset, macros: list[pydicom.Dataset]) -> Plane:
    def numbers(keyword: str) -> list[float]:
        text = next(filter(None, (_raw(each, keyword) for each in (*macros, header))), None)
        return [float(part) for part in text.split(b"\\")] if text else []

    def number(keyword: str, default: float = 0) -> float:
        return next(iter(numbers(keyword)), default)

    times = numbers("TriggerTime") + [
        each.get(keyword)
        for keyword in ("NominalCardiacTriggerDelayTime", "TemporalPositionIndex")
        for each in (*macros, header)
    ]
    times += numbers("TemporalPositionIdentifier")
    spacing = np.reshape(numbers("PixelSpacing")[::-1], (2, 1))
    steps = np.reshape(numbers("ImageOrientationPatient"), (2, 3)) * spacing
    position = np.reshape(numbers("ImagePositionPatient"), 3)
    if not (np.abs([*steps, position]).max() < 1e6 and np.cross(*steps).any()):
        raise ValueError("no geometry")
    shape = int(header.Columns), int(header.Rows)
    description = _raw(header, "SeriesDescription").lower().decode("latin-1")
    derived = _raw(header, "ImageType").startswith(b"DERIVED")
    named_otherwise = any(word in description for word in _OTHER_SEQUENCES)
    sequence = _raw(header, "Modality"), _raw(header, "ScanningSequence")
    return Plane(
        path,
        index,
        _study(header),
        (number("SeriesNumber"), _raw(header, "SeriesInstanceUID")),
        number("InstanceNumber"),
        float(next((time for time in times if time is not None), 0)),
        (shape, sequence, named_otherwise, derived),
        named_otherwise,
        derived,
        shape,
        steps,
        position,
        (number("RescaleSlope", 1), number("RescaleIntercept")),
    )


def _study(header: pydicom.Dataset) -> tuple[bytes, ...]:
    return _raw(header, "StudyInstanceUID"), _raw(header, "PatientID")


def _visit(header: pydicom.Dataset) -> Visit:
    values = (_raw(header, f"Patient{each}").lower() for each in ("ID", "Name", "BirthDate"))
    code, name, born = (
        b"" if _PLACEHOLDERS.fullmatch(each.strip(b"0x^-_ ")) else each for each in values
    )
    return Visit(
        code or (name + born if name and born else b""),
        tuple(part for part in (code, name.partition(b"^")[0], born) if len(part) > 2),
        _study(header),
        _raw(header, "SeriesInstanceUID"),
        _raw(header, "PatientSize").decode("latin-1"),
        _raw(header, "PatientWeight").decode("latin-1"),
    )
