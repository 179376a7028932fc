import dataclasses
import errno
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr

from ssl_dask import storage
from ssl_dask.errors import InputError, SubjectError
from ssl_dask.execution import resources
from ssl_dask.fields.filling import Entry, fill_store
from ssl_dask.fields.store import missing_subjects, open_fields, read_atlas, write_fields
from ssl_dask.grid import Grid

GRID = Grid((4, 3, 2), (1.0, 2.0, 3.0))


@storage.storable("test-atlas")
@dataclasses.dataclass
class FakeAtlas:
    fingerprint: str = "one"


def fill(path, numbers, *, faults=None, stamps=None, label="A", **options):
    """Store a constant field for each number. Also gives the numbers that had to be made."""
    made = []

    def make(number):
        if number in (faults or {}):
            raise faults[number]
        made.append(number)
        return np.full((3, *GRID.shape, 2), number, np.float32), {"square": float(number**2)}

    entries = [Entry(f"p{n}", (stamps or {}).get(n, "s"), {"label": label}, n) for n in numbers]
    options = {"grid": GRID, "atlas": FakeAtlas(), "task_bytes": 1} | options
    with resources(workers=1):
        fields, failures = fill_store(path, entries, make, **options)
    return SimpleNamespace(fields=fields, failures=failures, made=sorted(made))


def values(fields):
    return fields.values[:, 0, 0, 0, 0, 0].tolist()


def test_only_new_and_changed_subjects_are_made(tmp_path):
    fill(tmp_path, [0, 1, 2])
    run = fill(tmp_path, [4, 2, 1, 3], stamps={2: "edited"}, label="B")
    assert run.made == [2, 3, 4]
    assert values(run.fields) == [4, 2, 1, 3]
    for fields in (open_fields(tmp_path), xr.open_zarr(tmp_path).displacement):
        assert values(fields) == [0, 1, 2, 4, 3]
        assert fields.square.values.tolist() == [0, 1, 4, 16, 9]
        assert fields.label.values.tolist() == list("ABBBB")
    assert read_atlas(tmp_path) == FakeAtlas()


def test_a_damaged_field_is_made_again(tmp_path):
    fill(tmp_path, range(3))
    shutil.copy(*sorted(tmp_path.glob("displacement/c.*"))[:2])
    run = fill(tmp_path, range(3))
    assert (run.made, values(run.fields)) == ([1], [0, 1, 2])


def test_bad_subjects_are_listed_and_tried_again(tmp_path, caplog):
    fill(tmp_path, [1])
    faults = {1: SubjectError("p1", "truncated"), 2: ZeroDivisionError()}
    run = fill(tmp_path, [0, 1, 2, np.nan, 3], faults=faults, stamps={1: "edited"})
    assert [error.subject for error in run.failures] == ["p1", "p2", "pnan"]
    assert values(run.fields) == values(open_fields(tmp_path)) == [0, 3]
    assert missing_subjects(tmp_path)["p1"] == "truncated" and "p1: truncated" in caplog.text
    assert xr.open_zarr(tmp_path).displacement.sel(subject="p1").isnull().all()
    assert fill(tmp_path, range(4)).made == [1, 2]


@pytest.mark.parametrize("stop", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_a_stopped_run_goes_on_to_the_same_store(tmp_path, stop):
    with pytest.raises(type(stop)):
        fill(tmp_path / "a", range(9), faults={4: stop})
    with pytest.raises(InputError, match="unfinished"):
        open_fields(tmp_path / "a")
    done = [int(path.name) for path in (tmp_path / "a" / "journal").iterdir()]
    assert len(done) > 1
    run = fill(tmp_path / "a", range(9), stamps={done[0]: "edited meanwhile"})
    assert run.made == sorted(set(range(9)) - set(done[1:]))
    xr.testing.assert_identical(run.fields, fill(tmp_path / "b", range(9)).fields)


def test_a_stopped_extension_leaves_the_earlier_subjects_readable(tmp_path):
    fill(tmp_path, range(2))
    with pytest.raises(KeyboardInterrupt):
        fill(tmp_path, range(5), faults={3: KeyboardInterrupt()})
    assert values(open_fields(tmp_path)) == values(xr.open_zarr(tmp_path).displacement) == [0, 1]
    assert list(missing_subjects(tmp_path)) == ["p2", "p3", "p4"]


@pytest.mark.parametrize(
    "other",
    [
        {"atlas": FakeAtlas("two")},
        {"grid": Grid(GRID.shape, (2.0,) * 3)},
        {"attrs": {"preset": "x"}},
    ],
)
def test_unlike_fields_are_never_mixed(tmp_path, other):
    fill(tmp_path, [0])
    with pytest.raises(InputError, match=r"another (atlas|grid|preset)"):
        fill(tmp_path, [1], **other)
    assert values(open_fields(tmp_path)) == [0]


def test_a_second_writer_is_refused(tmp_path):
    def make(_):
        with pytest.raises(InputError, match="another run is writing"):
            fill(tmp_path, [5])
        return np.ones((3, *GRID.shape, 2)), {}

    fill_store(tmp_path, [Entry("p", "s", {}, 0)], make, grid=GRID, task_bytes=1)
    assert values(open_fields(tmp_path)) == [1]


def test_a_copied_subset_keeps_its_atlas_and_is_not_written_over(tmp_path):
    write_fields(fill(tmp_path / "a", range(3)).fields[:2], tmp_path / "b")
    assert read_atlas(tmp_path / "b") == FakeAtlas()
    with pytest.raises(InputError, match="write_fields put there"):
        fill(tmp_path / "b", [0])


def test_too_little_disk_or_memory_is_refused_and_leaves_nothing(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="of memory"):
        fill(tmp_path / "f", range(3), task_bytes=10**15)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    with pytest.raises(InputError, match="of disk"):
        fill(tmp_path / "f", range(3))
    assert not list(tmp_path.iterdir())
