"""One subject: what is known of them, and where their data lie."""

import glob
import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import InputError, SubjectError
from .scan import Scan
from .sources import Cine, Pair, Source, Unreadable, Warps, files_under, source_paths


@dataclass(frozen=True, slots=True)
class Subject:
    id: str
    source: Source
    label: str | None = None
    height: float | None = None
    """Centimetres."""
    weight: float | None = None
    """Kilograms."""
    group: str | None = None
    """Subjects that share a group stay in one fold."""
    fold: str | None = None
    columns: dict[str, str] = field(default_factory=dict, hash=False)
    """The table's other columns, as typed."""

    @property
    def has_masks(self) -> bool:
        source = self.source
        return isinstance(source, Pair | Cine) and bool(source.ed_mask or source.es_mask)

    @property
    def stamp(self) -> str:
        """Changes whenever the subject's files do. No voxel is read."""
        files = (file for path in source_paths(self.source) for file in _with_data_files(path))
        states = [_file_state(file) for file in files]
        return hashlib.sha256(repr((self.source, states)).encode()).hexdigest()[:32]

    def load(self, masks: bool = True) -> Scan:
        """Read the images, and the masks if asked. Raises SubjectError for any fault in them."""
        from .loading import load_scan

        if isinstance(self.source, Unreadable):
            raise SubjectError(self.id, self.source.cause)
        if isinstance(self.source, Warps):
            raise SubjectError(self.id, "It has warps but no images. Give ed and es, or cine.")
        try:
            return load_scan(self.source, masks)
        except (InputError, OSError) as error:
            raise SubjectError(self.id, str(error)) from error


def file_stem(subject_id: str) -> str:
    """A name for a subject's files that cannot leave its folder. Plain ids stay as they are."""
    stem = re.sub(r"[^A-Za-z0-9_.-]|^[.-]|\.$", "_", subject_id[:80])
    if stem == subject_id:
        return stem
    return f"{stem}-{hashlib.sha256(ascii(subject_id).encode()).hexdigest()[:8]}"


def _with_data_files(path: Path) -> list[Path]:
    if path.suffix.lower() in (".mhd", ".nhdr"):  # Their voxels lie in a file beside them.
        return sorted(path.parent.glob(f"{glob.escape(path.stem)}.*"))
    return files_under(path)


def _file_state(path: Path) -> tuple[int, int] | None:
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_size, stat.st_mtime_ns
