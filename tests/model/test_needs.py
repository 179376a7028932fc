import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest

import ssl_dask as sd
from ssl_dask.cohort import Subject
from ssl_dask.execution import Needs, require_room

GB = 10**9


@pytest.fixture
def many(hearts, monkeypatch):
    """Gives a cohort of any size. Reading one of its scans fails the test."""
    monkeypatch.setattr(Subject, "load", pytest.fail)
    return lambda count: [replace(hearts[n % 15], id=f"s{n}") for n in range(count)]


@pytest.fixture
def disk(monkeypatch):
    usage = SimpleNamespace(free=1000 * GB)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    return usage


def test_the_paper_presets_limit_is_met_before_any_scan_is_read(many):
    with pytest.raises(sd.InputError, match="at most 5,000 labelled subjects"):
        sd.CardiacClassifier("paper").fit(many(5001))


def test_memory_for_the_classifier_is_refused_before_any_scan_is_read(many, disk):
    with sd.resources(memory_limit="1.5GB"), pytest.raises(sd.InputError, match="--memory-limit"):
        sd.CardiacClassifier("paper").fit(many(4000))


def test_the_store_and_the_scratch_space_count_together(many, disk):
    disk.free = 4.5 * GB  # The fields take 3.5 GB, and their channels 1.8.
    with (
        sd.resources(memory_limit="3GB"),
        pytest.raises(sd.InputError, match=r"1,000 subjects: this needs 5\.\d+ GB of disk"),
    ):
        sd.CardiacClassifier().fit(many(1000))


def test_what_a_stopped_run_has_stored_is_not_asked_for_again(disk, tmp_path):
    disk.free, store = 600, tmp_path / "store"
    with pytest.raises(sd.InputError, match="of disk"):
        require_room(Needs(1), "Fitting", str(store), 1000)
    (store / "chunks").mkdir(parents=True)
    (store / "chunks" / "first").write_bytes(bytes(500))
    require_room(Needs(1), "Fitting", str(store), 1000)
