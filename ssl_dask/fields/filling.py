"""Creating or extending a store a subject at a time, so that a stopped run loses almost nothing."""

import json
import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from .. import storage
from ..cohort.scan import PHASES
from ..errors import InputError, SubjectError
from ..execution import map_items, require_visible
from ..execution.resume import is_workspace
from ..execution.scratch import SHARE_SCRATCH, require_space
from ..grid import Grid
from ..storage import files
from ..storage.files import Location
from ..storage.locks import locked
from ..storage.objects import HEADER, make_header, write_group
from .layout import Layout, choose_chunk
from .ledger import (
    ATLAS,
    JOURNAL,
    KIND,
    UNFINISHED,
    Ledger,
    has_ledger,
    plain,
    plain_attrs,
    read_ledger,
)
from .schema import DIRECTIONS, NAME, SPACE, TISSUE_DIMS
from .view import write_view

logger = logging.getLogger(__name__)

Make = Callable[..., tuple[np.ndarray, Mapping[str, Any]]]


@dataclass(frozen=True)
class Entry:
    """A subject to store. `stamp` must change with whatever its field is made from."""

    id: str
    stamp: str
    coordinates: Mapping[str, Any]
    item: Any


@dataclass(frozen=True)
class _Job:
    item: Any
    id: str
    stamp: str
    row: int
    checksums: np.ndarray | None  # Of the field that the store already has for this stamp.


@dataclass(frozen=True)
class _Receipt:
    checksums: np.ndarray
    measured: dict[str, Any]


def fill_store(
    path: Location,
    entries: Sequence[Entry],
    make: Make,
    *shared: Any,
    grid: Grid,
    atlas: Any = None,
    attrs: Mapping[str, Any] | None = None,
    tissue: np.ndarray | None = None,
    task_bytes: int,
    description: str = "Registering",
) -> tuple[xr.DataArray, list[SubjectError]]:
    """Store `make(entry.item, *shared)` for each entry whose field is absent, stale or damaged.

    `make` runs on a worker, and gives the field and a dict of measurements. Returns the fields of
    the entries that succeeded, in order, and the failures.
    """
    location = storage.check_target(path, KIND)
    is_new = not files.exists(location)
    with locked(location, location):
        try:
            ledger = _open_ledger(location, _empty_ledger(grid, atlas, attrs or {}, tissue), atlas)
            jobs = _plan(location, ledger, entries, description)
            arguments = (ledger.layout(location), make, *shared)
            results = map_items(
                _fill, jobs, *arguments, description=description, task_bytes=task_bytes
            )
        except InputError:
            # A run that was refused leaves nothing behind.
            if is_new and not any(files.contents(f"{location}/{n}") for n in (NAME, JOURNAL)):
                files.remove(location)
            raise
        _record(location, ledger, jobs, results)
    rows = [job.row for job in jobs if not ledger.causes[job.row]]
    return ledger.open(location, rows), [r for r in results if isinstance(r, SubjectError)]


def prepare_folder(location: str) -> None:
    """Mark `location` as a store, and make sure that the workers can reach it."""
    if storage.kind_of(location) != KIND:
        write_group(location, {HEADER: make_header(KIND)})
    files.make_folder(f"{location}/{NAME}")
    files.remove_partials(f"{location}/{NAME}")
    require_visible(
        [f"{location}/zarr.json"], f"write to a shared folder or URL, and {SHARE_SCRATCH}"
    )


def _empty_ledger(
    grid: Grid, atlas: Any, attrs: Mapping[str, Any], tissue: np.ndarray | None
) -> Ledger:
    axes = {"direction": DIRECTIONS, **dict(zip(SPACE, grid.axes, strict=True)), "phase": PHASES}
    coordinates: dict[str, Any] = {dim: ((dim,), np.array(axis)) for dim, axis in axes.items()}
    if tissue is not None:
        coordinates["tissue"] = (TISSUE_DIMS, np.asarray(tissue, np.uint8))
    if atlas is not None:
        attrs = {**attrs, "atlas": atlas.fingerprint}
    shape = (len(DIRECTIONS), *map(int, grid.shape), len(PHASES))
    return Ledger(shape, choose_chunk(shape), coordinates, plain_attrs(attrs))


def _open_ledger(location: str, wanted: Ledger, atlas: Any) -> Ledger:
    """The store's ledger, if its fields are like the ones wanted, or else a new store's."""
    ledger = read_ledger(location) if has_ledger(location) else None
    if ledger is None and files.contents(f"{location}/{NAME}"):
        raise InputError(f"the field store at {location} has no ledger; remove it, and start again")
    if ledger is not None:
        for what, stored, new in (
            ("atlas", ledger.attrs.get("atlas"), wanted.attrs.get("atlas")),
            ("preset", ledger.attrs.get("preset"), wanted.attrs.get("preset")),
            ("grid", *([x.coordinates[dim] for dim in SPACE] for x in (ledger, wanted))),
        ):
            if storage.fingerprint(stored) != storage.fingerprint(new):
                raise InputError(
                    f"the fields in {location} were made with another {what}, and cannot be mixed "
                    f"with these; use the store's own {what}, or choose another output path"
                )
    prepare_folder(location)
    if atlas is not None and (ledger is None or not files.exists(f"{location}/{ATLAS}")):
        storage.save(atlas, f"{location}/{ATLAS}", ATLAS)
    return ledger or wanted


def _plan(location: str, ledger: Ledger, entries: Sequence[Entry], description: str) -> list[_Job]:
    """Give each entry its row, and note in the store which rows are about to be written."""
    if len({entry.id for entry in entries}) < len(entries):
        raise InputError("a subject appears twice; give each its own name")
    known = set(ledger.subjects)
    new = [entry.id for entry in entries if entry.id not in known]
    ledger.add(new)
    rows = {subject: row for row, subject in enumerate(ledger.subjects)}
    jobs, journal, size = [], files.contents(f"{location}/{JOURNAL}"), 0
    for entry in entries:
        row = rows[entry.id]
        if not ledger.causes[row] and not ledger.stamps[row]:
            raise InputError(
                f"{location} holds a field for {entry.id} that write_fields put there; "
                "choose another output path"
            )
        is_current = not ledger.causes[row] and ledger.stamps[row] == entry.stamp
        if not is_current:
            is_written = not ledger.causes[row] or str(row) in journal
            size += 0 if is_written else 4 * math.prod(ledger.shape)
            ledger.causes[row] = UNFINISHED
        ledger.set_row(ledger.given, row, entry.coordinates)
        checksums = ledger.checksums[row] if is_current else None
        jobs.append(_Job(entry.item, entry.id, entry.stamp, row, checksums))
    require_space(location, size, description)
    if current := sum(job.checksums is not None for job in jobs):
        logger.info("%d of %d subjects are already in %s", current, len(jobs), location)
    if current < len(jobs):
        ledger.save(location)
    files.make_folder(f"{location}/{JOURNAL}")
    return jobs


def _fill(job: _Job, layout: Layout, make: Make, *shared: Any) -> _Receipt | None:
    """Runs on a worker. Gives None if the store's field is still good."""
    if job.checksums is not None and _is_intact(job, layout, job.checksums):
        return None
    note = f"{layout.location}/{JOURNAL}/{job.row}"
    if (receipt := _read_note(note, job)) and _is_intact(job, layout, receipt.checksums):
        return receipt
    try:
        field, measured = make(job.item, *shared)
    except (InputError, OSError, MemoryError, ImportError):
        raise
    except Exception as error:  # Odd data that no check foresaw must not stop the other subjects.
        logger.debug("%s failed", job.id, exc_info=True)
        raise SubjectError(job.id, f"it failed unexpectedly, with {error!r}") from error
    if field.shape != layout.shape:
        raise SubjectError(job.id, f"its field has shape {field.shape}, not {layout.shape}")
    if not np.isfinite(field).all():
        raise SubjectError(job.id, "its field has NaN or infinite values; check its images")
    receipt = _Receipt(layout.write(job.row, field), {k: plain(v) for k, v in measured.items()})
    body = [job.id, job.stamp, receipt.checksums.tolist(), receipt.measured]
    files.write_bytes(note, json.dumps([storage.fingerprint(body), body]).encode())
    return receipt


def _read_note(note: str, job: _Job) -> _Receipt | None:
    """What an earlier run finished for this job, if anything."""
    try:
        digest, body = json.loads(files.read_bytes(note))
        subject, stamp, checksums, measured = body
    except (FileNotFoundError, ValueError, TypeError):
        return None
    if (digest, subject, stamp) != (storage.fingerprint(body), job.id, job.stamp):
        return None
    return _Receipt(np.array(checksums, np.uint32), measured)


def _is_intact(job: _Job, layout: Layout, checksums: np.ndarray) -> bool:
    try:
        layout.read(job.id, job.row, checksums, layout.whole, np.empty(layout.shape, "<f4"))
    except SubjectError:
        return False
    return True


def _record(location: str, ledger: Ledger, jobs: list[_Job], results: list[Any]) -> None:
    for job, result in zip(jobs, results, strict=True):
        if isinstance(result, SubjectError):
            ledger.causes[job.row] = result.cause
            ledger.set_row(ledger.measured, job.row, {})
            ledger.layout(location).erase(job.row)
        elif result is not None:
            ledger.causes[job.row], ledger.stamps[job.row] = "", job.stamp
            ledger.checksums[job.row] = result.checksums
            ledger.set_row(ledger.measured, job.row, result.measured)
    ledger.save(location)
    if not is_workspace(location):  # Nobody else will open it.
        write_view(location, ledger)
    if UNFINISHED not in ledger.causes:
        files.remove(f"{location}/{JOURNAL}")
