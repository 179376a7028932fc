"""Recognise a cohort's layout."""

import os
from pathlib import Path

import pandas as pd

from .collection import Cohort
from .sources import Pair, Warps
from .subject import Subject


def read_cohort(source: str | os.PathLike[str] | pd.DataFrame) -> Cohort:
    if isinstance(source, pd.DataFrame):
        return _manifest(source.fillna("").astype(str), Path.cwd())
    path = Path(source).absolute()
    if (path / "manifest.csv").is_file():
        path /= "manifest.csv"
    if path.is_file():
        return _manifest(pd.read_csv(path, dtype=str, keep_default_na=False), path.parent)
    return Cohort(_acdc(info) for info in sorted(path.glob("*/Info.cfg")))


def _acdc(path: Path) -> Subject:
    info = dict(line.split(": ") for line in path.read_text().splitlines())
    frames = int(info["ED"]), int(info["ES"])
    stems = [f"{path.parent}/{path.parent.name}_frame{frame:02}" for frame in frames]
    files = [Path(f"{stem}{end}.nii.gz") for end in ("", "_gt") for stem in stems]
    size = float(info["Height"]), float(info["Weight"])
    return Subject(path.parent.name, Pair(*files, *frames), info.get("Group"), *size)


def _manifest(table: pd.DataFrame, folder: Path) -> Cohort:
    subjects = []
    for row in table.to_dict("records"):
        kind, names = (Pair, "ed es ed_mask es_mask")
        if "ed_warp" in row:
            kind, names = (Warps, "ed_warp es_warp ed_affine es_affine")
        files = [folder / v if (v := row.pop(name, "")) else None for name in names.split()]
        size = [float(v) if (v := row.pop(name, "")) else None for name in ("height", "weight")]
        label, group, fold = (row.pop(name, "") or None for name in ("label", "group", "fold"))
        subjects.append(Subject(row.pop("subject"), kind(*files), label, *size, group, fold, row))
    return Cohort(subjects)
