import gc
import pickle
import shutil
from pathlib import Path
from types import SimpleNamespace

import dask.array as da
import numpy as np
import pytest

from ssl_dask.errors import InputError
from ssl_dask.execution import (
    checkpoint,
    keep,
    keep_budget,
    keeping,
    resources,
    resumable,
    workspace,
)

VALUES = np.arange(600.0).reshape(10, 60)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Scratch space, and memory for one copy of VALUES."""
    gc.collect()
    held = sum(held.block.nbytes for held in keeping._in_memory)
    monkeypatch.setattr(keeping, "room", lambda: (held + 1.5 * VALUES.nbytes) / keeping.KEEP_SHARE)
    with resources(scratch=tmp_path / "scratch"):
        yield tmp_path / "scratch"


def kept(*others):
    return keep(da.from_array(VALUES, (4, 60)) + 0, *others, description="Keeping", task_bytes=1)


def test_an_array_is_computed_once_with_the_others():
    calls = []
    array = da.from_array(VALUES, (4, 60)).map_blocks(lambda b: calls.append(1) or b, meta=VALUES)
    held, total = keep(array, array.sum(), description="", task_bytes=1)
    np.testing.assert_array_equal(held, VALUES)
    assert (total, held.chunks, len(calls)) == (VALUES.sum(), array.chunks, 3)


def test_what_does_not_fit_spills_for_as_long_as_it_is_needed(scratch):
    (first,) = kept()
    assert not scratch.exists() and keep_budget() < VALUES.nbytes
    derived = kept()[0][5:] * 2
    pickle.loads(pickle.dumps(derived))
    gc.collect()
    assert len(list(scratch.iterdir())) == 1
    np.testing.assert_array_equal(derived, VALUES[5:] * 2)
    del first, derived
    gc.collect()
    assert not list(scratch.iterdir()) and keep_budget() > VALUES.nbytes


def test_damaged_scratch_is_an_error(scratch):
    arrays = [*kept(), *kept()]
    next(scratch.glob("*/[!.]*")).write_bytes(b"")
    with pytest.raises(InputError, match=r"scratch file .* is truncated"):
        arrays[1].compute()


def test_too_little_scratch_is_refused_with_the_figure(scratch, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**9))
    with pytest.raises(InputError, match=r"needs 8 GB of disk .* 1 GB free"):
        keep(da.zeros(10**9), description="Keeping", task_bytes=1)


def test_a_workspace_goes_even_after_a_failure(scratch):
    with pytest.raises(KeyboardInterrupt), workspace("key") as location:
        Path(location).mkdir()
        raise KeyboardInterrupt
    assert not list(scratch.iterdir())


def test_resumable_work_outlives_a_failure_and_goes_after_success(tmp_path):
    with pytest.raises(KeyboardInterrupt), resumable(tmp_path / "out"), workspace("a") as location:
        Path(location).mkdir()
        for key in ("same", "changed", "damaged"):
            checkpoint(key, lambda key=key: key)
        raise KeyboardInterrupt
    for path in tmp_path.glob("*/checkpoint-*/zarr.json"):
        path.write_text(path.read_text().replace("damaged", "altered"))
    with resumable(tmp_path / "out"):
        with workspace("a") as same, workspace("b") as other:
            assert Path(same).exists() and not Path(other).exists()
        results = [checkpoint(key, lambda: "new") for key in ("same", "changed!", "damaged")]
    assert results == ["same", "new", "new"]
    assert not list(tmp_path.iterdir())


def test_a_refused_run_leaves_no_folder(tmp_path):
    with pytest.raises(InputError), resumable(tmp_path / "out"):
        raise InputError("bad")
    assert not list(tmp_path.iterdir())
