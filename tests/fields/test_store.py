import os
import pickle
import shutil
import warnings
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import xarray as xr

from ssl_dask.errors import InputError, SubjectError
from ssl_dask.fields import layout, reading
from ssl_dask.fields.schema import DIMS, as_fields, grid_of
from ssl_dask.fields.store import is_field_store, open_fields, subject_stamps, write_fields

VALUES = np.random.default_rng(0).normal(size=(7, 3, 11, 5, 4, 2)).astype(np.float32)
FIELDS = as_fields(VALUES).assign_coords(
    subject=[f"p{number}" for number in range(7)],
    label=("subject", ["A", "B", "", "A", "心", "B", "A"]),
    height=("subject", [170, np.nan, 160, 150, 180, 190, 175]),
    built_atlas=("subject", np.arange(7) < 2),
    tissue=(DIMS[2:], np.ones(VALUES.shape[2:], np.uint8)),
    x=np.arange(11) * 1.5 - 3,
)


@pytest.fixture(params=["a chunk a subject", "a chunk a direction", "slabs"])
def store(request, tmp_path, monkeypatch):
    if request.param != "a chunk a subject":
        monkeypatch.setattr(layout, "WHOLE_SUBJECT_BYTES", 0)
    if request.param == "slabs":
        monkeypatch.setattr(layout, "LARGEST_CHUNK_BYTES", 700)
        monkeypatch.setattr(layout, "BLOCK_BYTES", 1000)
    write_fields(FIELDS.assign_attrs(site="x"), tmp_path / "f.zarr")
    return tmp_path / "f.zarr"


def test_fields_come_back_lazy_and_labelled(store):
    fields = open_fields(store)
    assert isinstance(fields.data, da.Array) and is_field_store(store)
    xr.testing.assert_identical(fields, FIELDS.assign_attrs(site="x"))
    xr.testing.assert_equal(pickle.loads(pickle.dumps(fields)), FIELDS)


def test_plain_xarray_opens_a_store_with_no_warning(store):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        plain = xr.open_zarr(store)[open_fields(store).name].load()
    assert plain.dims == DIMS
    np.testing.assert_array_equal(plain, VALUES)
    for name, coordinate in FIELDS.coords.items():
        np.testing.assert_equal(plain[name].values.tolist(), coordinate.values.tolist())
    np.testing.assert_array_equal(as_fields(xr.open_zarr(store, chunks=None)), VALUES)


def test_any_selection_and_chunking_equals_numpy_s(store):
    rng, data = np.random.default_rng(1), open_fields(store).data
    for _ in range(25):
        subjects = [rng.integers(-7, 7, 5), rng.random(7) < 0.6, slice(None, None, -2), 3, -1]
        ends = [np.sort(rng.choice(length + 1, 2, replace=False)) for length in VALUES.shape[1:]]
        steps = rng.choice([1, 2], 5, p=[0.95, 0.05])
        key = (subjects[rng.integers(5)], *map(slice, *np.transpose(ends), steps))
        part = data[key]
        part = part.rechunk(tuple(rng.integers(2, 9, part.ndim).tolist()))
        np.testing.assert_array_equal(part.compute(scheduler="synchronous"), VALUES[key])


def test_selecting_and_rechunking_leave_one_task_a_chunk(store):
    part = as_fields(open_fields(store)[[5, 0, 3, 1]]).isel(x=slice(2, 9)).chunk(subject=2, y=3)
    assert len(part.data.dask) == part.data.npartitions


def test_an_assignment_is_not_lost_by_selecting(store):
    fields = open_fields(store)
    fields[2] = 0
    assert not fields[[2]].chunk(x=2).values.any()
    np.testing.assert_array_equal(FIELDS.chunk() - open_fields(store), 0)


@pytest.mark.parametrize("harm", ["missing", "truncated", "altered", "longer", "swapped"])
def test_a_damaged_chunk_names_its_subject(store, harm):
    path, other = (sorted(store.glob(f"displacement/c.{row}.*"))[-1] for row in (4, 5))
    content = path.read_bytes()
    path.unlink()
    if harm != "missing":
        altered = bytes([content[0] ^ 1]) + content[1:]
        contents = {"truncated": content[:-9], "altered": altered, "longer": content + b"\0"}
        path.write_bytes(contents.get(harm, other.read_bytes()))
    fields = open_fields(store)
    cause = {"longer": "altered", "swapped": "not the one"}.get(harm, harm)
    with pytest.raises(SubjectError, match=f"^p4: .* is {cause}"):
        fields.sum().compute()
    np.testing.assert_array_equal(fields.drop_sel(subject="p4"), np.delete(VALUES, 4, 0))


def test_any_damage_is_an_input_error_or_harmless(tmp_path, damage):
    write_fields(FIELDS, tmp_path / "good")
    rng, refused = np.random.default_rng(0), 0
    for trial in range(100):
        try:
            with damage(tmp_path / "good" / ["", "ledger"][trial % 2], rng):
                xr.testing.assert_identical(open_fields(tmp_path / "good").load(), FIELDS)
        except InputError:
            refused += 1
    assert refused > 30


def test_any_order_chunking_and_type_is_written_alike(tmp_path):
    odd = FIELDS.astype(float).sel(phase=["ES", "ED"]).transpose(*DIMS[::-1]).chunk(x=4, subject=3)
    xr.testing.assert_identical(write_fields(odd, tmp_path / "odd"), FIELDS)


def test_column_names_cannot_leave_or_break_the_store(tmp_path):
    names = ["../out", "ledger", "zarr.json", "LABEL", "body mass", ".."]
    fields = FIELDS.assign_coords({name: ("subject", np.arange(7)) for name in names})
    xr.testing.assert_identical(write_fields(fields, tmp_path / "f"), fields)
    assert [path.name for path in tmp_path.iterdir()] == ["f"]
    assert len(xr.open_zarr(tmp_path / "f").coords) == len(fields.coords)


def test_a_store_is_replaced_only_on_request_and_only_by_a_whole_one(store):
    with pytest.raises(InputError, match="overwrite=True"):
        write_fields(VALUES + 1, store)
    failing = da.from_array(VALUES).map_blocks(lambda block: 1 / 0, meta=VALUES)
    with pytest.raises(ZeroDivisionError):
        write_fields(failing, store, overwrite=True)
    xr.testing.assert_equal(open_fields(store), FIELDS)
    shorter = write_fields(open_fields(store)[:2], store, overwrite=True)
    xr.testing.assert_equal(shorter, FIELDS[:2])
    with pytest.raises(InputError, match="something else"):
        write_fields(VALUES, store.parent, overwrite=True)


def test_a_nan_is_stored_with_a_warning_that_names_the_subject(tmp_path, caplog):
    write_fields(FIELDS.where(FIELDS.subject != "p3"), tmp_path / "f")
    assert "p3" in caplog.text


def test_a_stamp_follows_a_subjects_values_but_not_the_path(tmp_path):
    first, same = (write_fields(FIELDS, tmp_path / name) for name in "ab")
    assert subject_stamps(first)[1:] == subject_stamps(same[1:])
    others = [write_fields(FIELDS + 1, tmp_path / "c"), first.isel(x=slice(1, None))]
    stamps = [*map(subject_stamps, [first, *others]), subject_stamps(first, "a recipe")]
    assert len(np.unique(stamps)) == 4 * len(FIELDS)
    assert subject_stamps(first * 2) is None


def test_plain_arrays_get_unit_spacing_and_one_subject_keeps_its_label():
    assert grid_of(as_fields(VALUES)).spacing == (1, 1, 1)
    assert grid_of(FIELDS).origin == (-3, 0, 0)
    xr.testing.assert_equal(as_fields(FIELDS[1]), FIELDS[[1]])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (VALUES[0], "dimensions"),
        (FIELDS.rename(x="row"), "dimensions"),
        (VALUES[:0], "empty"),
        (VALUES.astype(complex), "real numbers"),
        ("fields.zarr", "open_fields"),
        (FIELDS[[0, 0]], "p0 appears twice"),
    ],
)
def test_what_is_not_fields_is_refused(tmp_path, fields, cause):
    with pytest.raises(InputError, match=cause):
        write_fields(fields, tmp_path / "f")
    assert not list(tmp_path.iterdir())


def test_a_store_of_format_1_still_opens(tmp_path):
    """The archive was written by release 0.1.0, and must never be written again."""
    shutil.unpack_archive(Path(__file__).with_name("store-format-1.zip"), tmp_path)
    fields = open_fields(tmp_path)
    np.testing.assert_array_equal(fields, np.arange(96).reshape(2, 3, 2, 2, 2, 2))
    assert fields.label.values.tolist() == ["NOR", ""] and fields.tissue.all()
    assert grid_of(fields).spacing == (1.5, 1, 1) and fields.attrs == {"preset": "default"}


@pytest.mark.skipif(not hasattr(os, "posix_fadvise"), reason="this system takes no such advice")
def test_only_a_selection_too_large_to_stay_cached_is_dropped_as_it_is_read(tmp_path, monkeypatch):
    fields, advised = write_fields(FIELDS, tmp_path / "f"), []
    monkeypatch.setattr(os, "posix_fadvise", lambda *advice: advised.append(advice[-1]))
    monkeypatch.setattr(reading, "default_limit", lambda: fields.nbytes)
    np.testing.assert_array_equal(fields[:2], FIELDS[:2])
    assert not advised
    np.testing.assert_array_equal(fields[1:], FIELDS[1:])
    assert advised == [os.POSIX_FADV_DONTNEED] * (len(FIELDS) - 1)
