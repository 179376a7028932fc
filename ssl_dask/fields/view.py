"""The Zarr metadata and coordinate arrays that let plain xarray open a store."""

import re
import warnings
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BytesCodec, Crc32cCodec
from zarr.storage import MemoryStore

from ..storage import files
from ..storage.objects import HEADER, make_header
from .ledger import ATLAS, JOURNAL, KIND, LEDGER, Ledger
from .schema import DIMS, NAME

_ROOT = "zarr.json"


def write_view(location: str, ledger: Ledger) -> None:
    """Describe every row of the ledger. A row with no field reads as NaN."""
    buffers: dict[str, Any] = {}
    _build(MemoryStore(buffers), ledger)
    for key in sorted(buffers, key=lambda key: key == _ROOT):
        files.make_folder(f"{location}/{key}".rpartition("/")[0])
        files.write_bytes(f"{location}/{key}", buffers[key].to_bytes())


def _build(store: MemoryStore, ledger: Ledger) -> None:
    rows = list(range(len(ledger.subjects)))
    columns = ledger.subject_coordinates(rows)
    if any(ledger.causes):
        columns["failure"] = np.array(ledger.causes, object)
    coordinates = ledger.coordinates | {name: (("subject",), v) for name, v in columns.items()}
    attrs = ledger.attrs
    group = zarr.create_group(store, zarr_format=3, attributes=attrs | {HEADER: make_header(KIND)})
    taken, names = {*DIMS, NAME, LEDGER, ATLAS, JOURNAL}, []
    keys: Any = {"name": "default", "separator": "."}
    for name, (dims, values) in coordinates.items():
        if name not in DIMS:
            name = _folder_name(name, taken)
            names.append(name)
        is_text = values.dtype.kind in "OUT"
        array = group.create_array(
            name,
            shape=values.shape,
            chunks=values.shape,
            dtype=str if is_text else values.dtype,
            dimension_names=dims,
            chunk_key_encoding=keys,
            config={"write_empty_chunks": True},
        )
        array[...] = values.astype(str).astype(object) if is_text else values
    group.create_array(
        NAME,
        shape=(len(rows), *ledger.shape),
        chunks=(1, *ledger.chunk),
        dtype="float32",
        fill_value=np.nan,
        serializer=BytesCodec(endian="little"),
        compressors=Crc32cCodec(),
        dimension_names=DIMS,
        chunk_key_encoding=keys,
        attributes=attrs | ({"coordinates": " ".join(names)} if names else {}),
    )
    # xarray warns if the metadata is not consolidated, and Zarr warns when it is.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata")
        zarr.consolidate_metadata(store)


def _folder_name(name: str, taken: set[str]) -> str:
    """A column's name made safe as a folder's, on file systems that ignore case too."""
    safe = re.sub(r"\W+", "_", name).strip("_")[:60] or "column"
    while safe.lower() in taken:
        safe += "_"
    taken.add(safe.lower())
    return safe
