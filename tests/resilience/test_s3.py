import gc
import json
import time

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from fsspec import asyn

import ssl_dask as sd
from ssl_dask import storage
from ssl_dask.execution import checkpoint, keep, keeping, resumable
from ssl_dask.execution.scratch import Scratch
from ssl_dask.fields.filling import Entry, fill_store
from ssl_dask.grid import Grid
from ssl_dask.storage import files
from ssl_dask.storage.locks import LEASE_SECONDS, locked


def test_a_store_is_written_checked_and_not_overwritten(bucket, fields):
    stored = sd.write_fields(fields, url := f"{bucket}/fields.zarr")
    xr.testing.assert_identical(stored, fields)
    np.testing.assert_array_equal(xr.open_zarr(url).displacement[:2], fields[:2])
    with pytest.raises(sd.InputError, match="already holds"):
        sd.write_fields(fields + 1, url)
    with pytest.raises(sd.InputError, match="something else"):
        sd.write_fields(fields, bucket)
    files.write_bytes(f"{url}/displacement/c.3.0.0.0.0.0", b"short")
    with pytest.raises(sd.SubjectError, match=r"p3: .* truncated"):
        stored.load()


def test_a_stopped_store_goes_on(bucket):
    made = []

    def make(number):
        made.append(number)
        if len(made) == 3:
            raise KeyboardInterrupt
        return np.full((3, 2, 2, 2, 2), number), {}

    def fill():
        entries = [Entry(f"p{number}", "stamp", {}, number) for number in range(4)]
        with sd.resources(workers=1):
            grid = Grid((2, 2, 2), (1, 1, 1))
            return fill_store(f"{bucket}/f", entries, make, grid=grid, task_bytes=1)[0]

    with pytest.raises(KeyboardInterrupt):
        fill()
    assert fill().values[:, 0, 0, 0, 0, 0].tolist() == [0, 1, 2, 3] and len(made) == 5


def test_models_and_files_are_saved_and_replaced(bucket):
    for value in (1, 2):
        storage.save({"weights": np.full(3, value)}, f"{bucket}/model", "model")
        with storage.whole_file(f"{bucket}/out/table.csv") as staged:
            staged.write_text(str(value))
    assert storage.load(f"{bucket}/model", "model")["weights"].tolist() == [2, 2, 2]
    assert len(files.names_in(f"{bucket}/model")) == 2
    assert files.read_bytes(f"{bucket}/out/table.csv") == b"2"


def test_scratch_is_used_and_emptied(bucket, monkeypatch):
    monkeypatch.setattr(keeping, "room", lambda: 0)
    with sd.resources(scratch=bucket), resumable(f"{bucket}/out"):
        (array,) = keep(da.arange(10, chunks=4), description="Keeping", task_bytes=1)
        assert checkpoint("key", lambda: 1) == checkpoint("key", lambda: 2)
        assert len(files.names_in(bucket)) == 2
        assert array.sum().compute() == 45
    del array
    gc.collect()
    assert not files.names_in(bucket)


@pytest.mark.parametrize("has_lapsed", [False, True])
def test_another_machine_s_lease_holds_until_it_lapses(bucket, has_lapsed):
    note = ["elsewhere", 1, time.time() - has_lapsed * 2 * LEASE_SECONDS]
    files.write_bytes(f"{bucket}/store/{files.LOCK}", json.dumps(note).encode())
    try:
        with locked(f"{bucket}/store", "the store"):
            was_taken = True
    except sd.InputError:
        was_taken = False
    assert was_taken == has_lapsed


def test_scratch_that_is_collected_on_fsspecs_own_thread_is_removed(bucket, wait_until):
    async def let_go():
        held.clear()
        gc.collect()

    with sd.resources(scratch=f"{bucket}/scratch"):
        held = [Scratch()]
    location = held[0].location
    assert files.names_in(location)
    asyn.sync(asyn.get_loop(), let_go)
    wait_until(lambda: not files.names_in(location), seconds=10)
