import dataclasses
import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import zarr

from ssl_dask import storage
from ssl_dask.errors import InputError, SubjectError
from ssl_dask.grid import Grid
from ssl_dask.storage import objects

VALUE = {
    "weights": np.arange(24, dtype=np.float32).reshape(2, 3, 4).T,
    "flags": np.array([True, False]),
    "scalar": np.array(2.5),
    "empty": np.zeros((0, 3)),
    "classes": np.array(["NOR", "心"]),
    "names": np.array(["a", None], object),
    ("tuple", 1): [None, True, -(2**70), float("inf"), "text", frozenset({1, 2})],
    "grid": Grid((4, 5, 6), (1.0, 1.5, 2.0)),
    "unknown": float("nan"),
}


def test_values_come_back_as_they_were(tmp_path):
    storage.save(VALUE, tmp_path / "m.zarr", "model")
    loaded = storage.load(tmp_path / "m.zarr", "model")
    np.testing.assert_equal(loaded, VALUE)
    assert loaded["weights"].dtype == np.float32
    assert len(list(zarr.open_group(tmp_path / "m.zarr").arrays())) == 4


def test_tables_and_subject_errors_come_back(tmp_path):
    table = pd.DataFrame({"n": [1, 2], "label": ["A", "B"]}, pd.Index(["p", "q"], name="subject"))
    storage.save((table, table["n"], SubjectError("p", "why")), tmp_path / "c", "checkpoint")
    frame, column, error = storage.load(tmp_path / "c", "checkpoint")
    pd.testing.assert_frame_equal(frame, table)
    pd.testing.assert_series_equal(column, table["n"])
    assert str(error) == "p: why"


def test_an_unmarked_class_is_refused_and_nothing_is_left(tmp_path):
    unmarked = dataclasses.make_dataclass("Unmarked", ["x"])(1)
    with pytest.raises(TypeError, match="Unmarked"):
        storage.save([np.ones(3), unmarked], tmp_path / "m", "model")
    assert not list(tmp_path.iterdir())


def test_a_tree_that_names_other_code_does_not_run_it(tmp_path):
    tree = json.dumps({"object": ["os.mkdir", {"path": str(tmp_path / "ran")}]})
    header = objects.make_header("model") | {"tree": tree, "fingerprint": storage.fingerprint(tree)}
    objects.write_group(str(tmp_path), {objects.HEADER: header})
    with pytest.raises(InputError, match="damaged"):
        storage.load(tmp_path, "model")
    assert not (tmp_path / "ran").exists()


def test_a_failed_save_leaves_the_earlier_one(tmp_path, monkeypatch):
    def full_disk(*arguments):
        raise OSError(28, "No space left on device")

    storage.save(np.zeros(3), tmp_path / "m", "model")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(objects, "write_group", full_disk)
        storage.save(np.ones(3), tmp_path / "m", "model")
    assert storage.load(tmp_path / "m", "model").tolist() == [0, 0, 0]
    storage.save(np.full(3, 2), tmp_path / "m", "model")
    assert storage.load(tmp_path / "m", "model").tolist() == [2, 2, 2]
    assert len(list((tmp_path / "m").glob("array-*"))) == 1


@pytest.mark.parametrize("other", ["file", "folder", "zarr", "kind"])
def test_something_else_is_never_overwritten(tmp_path, other):
    target = tmp_path / "out"
    if other == "file":
        target.write_text("thesis")
    elif other == "folder":
        target.mkdir()
        (target / "array-notes").write_text("thesis")
    elif other == "zarr":
        zarr.create_group(target)
    else:
        storage.save(1, target, "atlas")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with pytest.raises(InputError, match="left as it is"):
        storage.save(VALUE, target, "model")
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def test_wrong_paths_kinds_and_versions_say_so(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="does not exist"):
        storage.load(tmp_path / "absent", "model")
    with pytest.raises(InputError, match="not an ssl-dask model"):
        storage.load(tmp_path, "model")
    storage.save(1, tmp_path / "a", "atlas")
    with pytest.raises(InputError, match="atlas, not the model"):
        storage.load(tmp_path / "a", "model")
    monkeypatch.setattr(objects, "FORMAT_VERSION", 0)
    with pytest.raises(InputError, match="upgrade"):
        storage.load(tmp_path / "a", "atlas")


def test_any_damage_is_an_input_error_or_harmless(tmp_path, damage):
    storage.save(VALUE, tmp_path / "good", "model")
    rng, refused = np.random.default_rng(0), 0
    for _ in range(120):
        try:
            with damage(tmp_path / "good", rng):
                np.testing.assert_equal(storage.load(tmp_path / "good", "model"), VALUE)
        except InputError:
            refused += 1
    assert refused > 60


def test_fingerprints_tell_things_apart():
    things = [1, 1.0, "1", True, None, [1], [[1]], ["a", "b"], ["ab"], {"a": "b"}]
    things += [np.zeros(4), np.zeros((2, 2)), np.zeros(4, np.int64), np.ones(4)]
    assert len(set(map(storage.fingerprint, things))) == len(things)
    weights = VALUE["weights"]
    assert storage.fingerprint(weights) == storage.fingerprint(weights.copy(order="C"))


def test_fingerprints_are_the_same_in_another_process():
    code = "from ssl_dask.storage import fingerprint as f; print(f({'b', 'a', 'c'}, {'k': 0.1}))"
    env = os.environ | {"PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
    assert printed.strip() == storage.fingerprint({"a", "b", "c"}, {"k": 0.1})
