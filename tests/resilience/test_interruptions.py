"""The real commands, stopped in every way and run again."""

import os
import resource
import shutil
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ssl_dask as sd
from ssl_dask.cli import main
from ssl_dask.execution import workspace
from ssl_dask.fields import compute

COMMAND = "import sys; from ssl_dask.cli import main; sys.exit(main())"


@pytest.fixture(scope="module")
def unbroken(hearts, tmp_path_factory):
    """A store made in one go, which also lends its atlas."""
    cohort, path = sd.read_cohort(hearts), tmp_path_factory.mktemp("unbroken") / "fields.zarr"
    sd.compute_fields(cohort, sd.build_atlas(cohort, learn_tissues=False), path)
    return path


@pytest.fixture
def start():
    processes = []

    def start(*arguments, code=COMMAND, largest_file=resource.RLIM_INFINITY):
        limit = f"import resource as r; r.setrlimit(r.RLIMIT_FSIZE, ({largest_file},) * 2)\n"
        # A shell that runs the tests in the background has them ignore Ctrl-C.
        listen = "import signal as s; s.signal(s.SIGINT, s.default_int_handler)\n"
        command = [sys.executable, "-c", limit + listen + code, *map(str, arguments)]
        processes.append(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def registered(monkeypatch):
    """The subjects that this process registers."""
    subjects, register = [], compute.register_heart

    def counting(subject, *arguments, **options):
        subjects.append(subject.id)
        return register(subject, *arguments, **options)

    monkeypatch.setattr(compute, "register_heart", counting)
    return subjects


def run(*arguments):
    return main(list(map(str, arguments)))


def test_register_outlasts_a_full_disk_a_kill_and_ctrl_c(
    hearts, unbroken, tmp_path, start, wait_until, registered, capsys
):
    out = tmp_path / "fields.zarr"
    command = ["register", hearts, "--out", out, "--anatomy", unbroken, "--workers", 1]

    def finished():
        return len(list(out.glob("journal/[0-9]*")))

    full = start(*command, largest_file=3_000_000)
    assert "Traceback" not in full.communicate()[1] and full.returncode == 1

    killed = start(*command)
    wait_until(finished)
    killed.send_signal(signal.SIGSTOP)
    assert run(*command) == 2 and "another run is writing" in capsys.readouterr().err
    killed.kill()
    killed.wait()
    with pytest.raises(sd.InputError, match="unfinished"):
        sd.open_fields(out)

    before, interrupted = finished(), start(*command)
    wait_until(lambda: finished() > before)
    interrupted.send_signal(signal.SIGINT)
    assert "Traceback" not in interrupted.communicate()[1] and interrupted.returncode == 1

    left = 8 - finished()
    assert run(*command) == 0 and len(registered) == left
    xr.testing.assert_equal(sd.open_fields(out), sd.open_fields(unbroken))
    assert not list(tmp_path.rglob("*partial*"))


def test_a_killed_evaluation_goes_on_to_the_same_result(
    hearts, tmp_path, start, wait_until, registered
):
    scratch = tmp_path / "scratch"
    command = ["evaluate", hearts, "--folds", 2, "--scratch", scratch, "--out"]
    killed = start(*command, tmp_path / "broken")
    wait_until(lambda: list(scratch.glob("*/checkpoint-*")) and list(scratch.glob("*/*/journal/1")))
    killed.kill()
    killed.wait()
    assert not (tmp_path / "broken" / "predictions.csv").exists()

    assert run(*command, tmp_path / "broken") == 0
    resumed = len(registered)
    assert run(*command, tmp_path / "whole") == 0
    assert resumed < len(registered) - resumed
    tables = [pd.read_csv(tmp_path / name / "predictions.csv") for name in ("broken", "whole")]
    pd.testing.assert_frame_equal(*tables, check_exact=True)
    assert not list(scratch.iterdir())


def test_a_bad_subject_is_named_and_only_it_is_registered_once_mended(
    hearts, unbroken, tmp_path, registered, capsys
):
    shutil.copytree(hearts.parent, tmp_path / "hearts")
    manifest = tmp_path / "hearts" / hearts.name
    command = ["register", manifest, "--out", tmp_path / "f.zarr", "--anatomy", unbroken]
    subject = sd.read_cohort(manifest)[2]
    content = subject.source.es.read_bytes()
    subject.source.es.write_bytes(content[: len(content) // 2])
    assert run(*command) == 1 and subject.id in capsys.readouterr().err
    assert len(sd.open_fields(tmp_path / "f.zarr")) == 7

    subject.source.es.write_bytes(content)
    registered.clear()
    assert run(*command) == 0 and registered == [subject.id]
    np.testing.assert_array_equal(sd.open_fields(tmp_path / "f.zarr"), sd.open_fields(unbroken))


def test_the_next_run_clears_a_killed_run_s_scratch_but_not_a_live_one_s(
    tmp_path, start, wait_until
):
    code = (
        "import os, sys, time; from ssl_dask.execution import resources, workspace\n"
        "with resources(scratch=sys.argv[1]), workspace('key') as location:\n"
        "    os.mkdir(location); time.sleep(600)"
    )
    other = start(tmp_path, code=code)
    (left,) = wait_until(lambda: list(tmp_path.glob("*/workspace")))
    (tmp_path / "ssl-dask-scratch-notes").mkdir()
    with sd.resources(scratch=tmp_path):
        with workspace("key"):
            assert left.exists()
        other.kill()
        other.wait()
        with workspace("key"):
            pass
    assert [path.name for path in tmp_path.iterdir()] == ["ssl-dask-scratch-notes"]


@pytest.mark.skipif(not os.access("/proc/self/status", os.R_OK), reason="needs Linux's peak")
def test_fields_larger_than_the_limit_stay_within_it(tmp_path, start):
    code = (
        "import sys, dask.array as da, ssl_dask as sd\n"
        "shape = (48, 3, 100, 100, 64, 2)\n"
        "noise = da.random.default_rng(0).random(shape, dtype='f4', chunks=(1, *shape[1:]))\n"
        "with sd.resources(workers=8, memory_limit='700MB', scratch=sys.argv[1]):\n"
        "    sd.DirectionalSaab().fit_transform(sd.write_fields(noise, sys.argv[1] + '/f'))\n"
        "sys.stderr.write(open('/proc/self/status').read())"
    )
    status = start(tmp_path, code=code).communicate()[1]
    assert "VmHWM:" in status, status
    assert int(status.partition("VmHWM:")[2].split()[0]) * 1024 < 700e6
    assert [path.name for path in tmp_path.iterdir()] == ["f"]
    shutil.rmtree(tmp_path / "f")
