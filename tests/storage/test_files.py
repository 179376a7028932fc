import pytest

from ssl_dask import storage
from ssl_dask.errors import InputError
from ssl_dask.storage.locks import locked


def names(folder):
    return [path.name for path in folder.iterdir()]


def test_a_file_appears_whole_or_not_at_all(tmp_path):
    target = tmp_path / "new" / "table.csv"
    with storage.whole_file(target) as staged:
        staged.write_text("first")
        assert staged.suffix == ".csv" and not target.exists()
    with pytest.raises(KeyboardInterrupt), storage.whole_file(target) as staged:
        staged.write_text("sec")
        raise KeyboardInterrupt
    assert target.read_text() == "first"
    assert names(target.parent) == ["table.csv"]


def test_a_folder_replaces_only_our_own_files(tmp_path):
    for name in ("a", "b"):
        with storage.whole_folder(tmp_path / "out", ours={"a", "b"}) as staged:
            (staged / name).touch()
        assert names(tmp_path / "out") == [name]
    with pytest.raises(InputError, match=r"something else \(b\)"):
        storage.check_folder_output(tmp_path / "out", ours={"a"})


def test_what_a_killed_writer_left_is_removed_but_not_a_live_one_s(tmp_path):
    (tmp_path / ".t[1].csv.partial-0" / "staged").mkdir(parents=True)
    with storage.whole_file(tmp_path / "t[1].csv") as slow:
        with storage.whole_file(tmp_path / "t[1].csv") as quick:
            quick.write_text("quick")
        slow.write_text("slow")
    assert names(tmp_path) == ["t[1].csv"]
    assert (tmp_path / "t[1].csv").read_text() == "slow"


def test_impossible_outputs_are_refused_before_the_work(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="is a folder"):
        storage.check_file_output(tmp_path)
    with pytest.raises(InputError, match="cannot write"):
        storage.check_target(tmp_path / "file" / "model", "model")
    with pytest.raises(InputError, match="must not hold"):
        storage.check_target("memory://bucket/*", "model")
    with pytest.raises(InputError, match="cannot open"):
        storage.check_target("nonesuch://bucket/model", "model")


def test_a_lock_has_one_holder_at_a_time(tmp_path):
    for _ in range(2):
        with (
            locked(str(tmp_path), "it"),
            pytest.raises(InputError, match="another run"),
            locked(str(tmp_path), "it"),
        ):
            pass
