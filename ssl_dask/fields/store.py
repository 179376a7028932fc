"""Field stores: opening one, and writing one from an array."""

import logging
import os
from collections import Counter
from typing import Any

import numpy as np
import xarray as xr

from .. import storage
from ..errors import InputError
from ..execution import compute
from ..execution.scratch import require_space
from ..storage import files
from ..storage.files import Location
from ..storage.locks import locked
from ..storage.objects import read_header
from .filling import prepare_folder
from .layout import Layout, choose_chunk
from .ledger import ATLAS, KIND, UNFINISHED, Ledger, has_ledger, plain, plain_attrs, read_ledger
from .reading import selection_of
from .schema import as_fields, chunked
from .view import write_view

logger = logging.getLogger(__name__)


def open_fields(path: Location) -> xr.DataArray:
    """The fields in a store, as a lazy array. Each chunk is checked when it is read."""
    location = files.locate(path)
    ledger = read_ledger(location)
    rows = [row for row, cause in enumerate(ledger.causes) if not cause]
    if UNFINISHED in ledger.causes and not rows:
        raise InputError(
            f"the field store at {location} is unfinished; run the command that made it again"
        )
    if missing := _missing(ledger):
        subject, cause = next(iter(missing.items()))
        logger.warning(
            "%s has no field for %d of its subjects (%s: %s)",
            *(location, len(missing), subject, cause),
        )
    return ledger.open(location, rows)


def write_fields(fields: Any, path: Location, *, overwrite: bool = False) -> xr.DataArray:
    """Store fields that were made elsewhere, whole or not at all, and return them opened.

    An earlier store at `path` is replaced only with `overwrite`, and anything else never is.
    """
    fields, location = as_fields(fields), storage.check_target(path, KIND)
    if repeated := [s for s, n in Counter(fields["subject"].values.tolist()).items() if n > 1]:
        raise InputError(f"the subject {repeated[0]} appears twice; give each its own name")
    if not files.exists(location) and not files.is_url(location):
        with files.whole_folder(location) as staged:
            _write(fields, str(staged))
        return open_fields(location)
    with locked(location, location):
        if has_ledger(location) and (files.is_url(location) or not overwrite):
            remedy = "remove it" if files.is_url(location) else "pass overwrite=True"
            raise InputError(f"{location} already holds a field store; {remedy} to replace it")
        if files.is_url(location):
            _write(fields, location)
        else:
            with files.whole_folder(location, files.contents(location)) as staged:
                _write(fields, str(staged))
    return open_fields(location)


def is_field_store(path: Any) -> bool:
    return isinstance(path, str | os.PathLike) and storage.kind_of(path) == KIND


def read_atlas(path: Location) -> Any:
    """The atlas that a store's fields were registered to, or None."""
    location = files.locate(path)
    read_header(location, KIND)
    saved = f"{location}/{ATLAS}"
    return storage.load(saved, ATLAS) if files.exists(f"{saved}/zarr.json") else None


def missing_subjects(path: Location) -> dict[str, str]:
    """The subjects that a store was given but has no field for, each with the cause."""
    return _missing(read_ledger(files.locate(path)))


def subject_stamps(fields: xr.DataArray, *recipe: Any) -> list[str] | None:
    """A stamp of what `recipe` makes of each subject, if the values come straight from a store."""
    if not (selection := selection_of(fields.data)):
        return None
    region = [(span.start, span.stop) for span in selection.region]
    common = storage.fingerprint(region, fields.dims, recipe)
    return [
        storage.fingerprint(common, str(subject), checksums.tobytes())
        for subject, checksums in zip(selection.subjects, selection.checksums, strict=True)
    ]


def _missing(ledger: Ledger) -> dict[str, str]:
    return {s: cause for s, cause in zip(ledger.subjects, ledger.causes, strict=True) if cause}


def _write(fields: xr.DataArray, location: str) -> None:
    ledger = _new_ledger(fields)
    layout = ledger.layout(location)
    prepare_folder(location)
    require_space(location, fields.nbytes, "Writing fields")
    source_bytes = 4 * np.prod(fields.data.chunksize) if fields.chunks else 0
    data = chunked(fields, layout.blocks(layout.whole))
    # A block spans all of a subject's chunks, or else exactly one.
    counts = [
        (n,) if k == 1 else (1,) * k
        for n, k in zip(layout.counts, data.numblocks[1:3], strict=True)
    ]
    receipts = data.map_blocks(
        _write_block,
        layout,
        data.chunksize[:3],
        chunks=(data.chunks[0], *counts, (1,), (1,), (2,)),
        meta=np.empty((0,) * 6, np.uint32),
    )
    task_bytes = int(source_bytes + 8 * np.prod(data.chunksize))
    (receipts,) = compute(receipts, description="Writing fields", task_bytes=task_bytes)
    ledger.checksums = receipts[..., 0, 0, 0]
    if len(broken := np.flatnonzero(receipts[..., 0, 0, 1].any(axis=(1, 2)))):
        names = ", ".join(str(ledger.subjects[row]) for row in broken[:10])
        logger.warning("NaN or infinite values in the fields of %d: %s", len(broken), names)
    if (source := selection_of(fields.data)) and (atlas := read_atlas(source.layout.location)):
        storage.save(atlas, f"{location}/{ATLAS}", ATLAS)
    write_view(location, ledger)
    ledger.save(location)


def _new_ledger(fields: xr.DataArray) -> Ledger:
    shape, count = fields.shape[1:], len(fields)
    columns, coordinates = {}, {}
    for name, coordinate in fields.coords.items():
        if coordinate.dims == ("subject",):
            columns[str(name)] = [plain(value) for value in coordinate.values]
        elif "subject" in coordinate.dims:
            raise InputError(f"cannot store the coordinate {name}, over {coordinate.dims}; drop it")
        else:
            values = coordinate.values
            values = values if values.dtype.kind in "biuf" else values.astype(str)
            coordinates[str(name)] = (tuple(map(str, coordinate.dims)), values)
    return Ledger(
        shape,
        choose_chunk(shape),
        coordinates,
        plain_attrs(fields.attrs),
        subjects=columns.pop("subject"),
        stamps=[""] * count,
        causes=[""] * count,
        given=columns,
    )


def _write_block(
    block: np.ndarray, layout: Layout, steps: tuple[int, ...], block_id: Any = None
) -> np.ndarray:
    """Gives each chunk's checksum, and whether the subject has values that are not finite."""
    first, direction, x = (index * step for index, step in zip(block_id, steps, strict=False))
    receipts = []
    for row, subject in enumerate(block, first):
        checksums = layout.write(row, subject, direction, x)
        broken = np.full_like(checksums, not np.isfinite(subject).all())
        receipts.append(np.stack([checksums, broken], axis=-1))
    return np.array(receipts)[:, :, :, None, None]
