import shutil
import socket
import threading
import time
from types import SimpleNamespace

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import default_client

import ssl_dask as sd
from ssl_dask.anatomy.tissue import fit_tissue_model
from ssl_dask.anatomy.tissue.practice import practice_scan
from ssl_dask.execution import Needs, keep, keeping, map_items, progress, require_room, task_budget
from ssl_dask.execution import cluster as scheduling
from ssl_dask.execution.memory import MB


def run(function, items, task_bytes=1):
    return map_items(function, items, description="Trying", task_bytes=task_bytes)


@pytest.fixture
def losing_workers(cluster, monkeypatch):
    """Runs a job on the cluster. In each `doomed` step, a worker dies and another starts."""
    submitting = scheduling._submitting

    def run_job(job, doomed):
        def poisoning(client, description, task_bytes):
            assert not cluster.poison.exists()
            if doomed(description):
                cluster.poison.touch()
                cluster.add_worker()
            return submitting(client, description, task_bytes)

        monkeypatch.setattr(scheduling, "_submitting", poisoning)
        cluster.add_worker()
        with sd.resources(scheduler=cluster.address):
            result = job()
        return result, sum(worker.poll() is not None for worker in cluster.workers)

    return run_job


def test_losing_a_worker_in_every_stage_changes_nothing(losing_workers, hearts, fields):
    def job():
        cohort = sd.read_cohort(hearts)
        atlas = sd.build_atlas(cohort, learn_tissues=False)
        model = sd.CardiacClassifier(anatomy=atlas).fit(cohort)
        paper = sd.SSLClassifier("paper", layers=2).fit(fields)
        return model.predict_proba(cohort[:2]), paper.predict_proba(fields)

    def is_new_kind(description):
        stage = description.split()[0] + description.partition(":")[2]
        return stage not in stages and not stages.add(stage)

    expected, stages = job(), set()
    found, lost = losing_workers(job, is_new_kind)
    assert lost == len(stages) >= 5
    for probabilities, unbroken in zip(found, expected, strict=True):
        np.testing.assert_allclose(probabilities, unbroken, atol=1e-5)


def test_losing_a_worker_while_the_tissue_model_learns_changes_nothing(losing_workers):
    def learn():
        model = fit_tissue_model(range(2), practice_scan, levels=(2, 2))
        return np.concatenate([stage.weights[0].ravel() for stage in model.stages])

    expected = learn()
    # Once while the last stage's voxels are drawn, and once while its network trains.
    found, lost = losing_workers(learn, lambda description: description.endswith("2 of 2"))
    assert lost == 2
    np.testing.assert_array_equal(found, expected)


def test_queued_workers_are_waited_for_and_tasks_fit_them(cluster, caplog, wait_until, monkeypatch):
    def start_a_worker_once_awaited():
        wait_until(lambda: "Waiting for a worker" in caplog.text)
        cluster.add_worker(threads=3, memory="1.2GB")

    def interval(_):
        began = time.monotonic()
        time.sleep(0.1)
        return began, time.monotonic()

    def overlap(task_bytes):
        starts, ends = np.transpose(sorted(run(interval, range(6), task_bytes)))
        return (starts[1:] < ends[:-1]).any()

    threading.Thread(target=start_a_worker_once_awaited).start()
    with sd.resources(scheduler=cluster.address):
        assert 100 * MB < task_budget() < 1200 * MB / 3
        assert overlap(task_budget()) and not overlap(300 * MB)
        with pytest.raises(sd.InputError, match=r"worker with 2\.2 GB .* has 1\.2 GB"):
            run(str, [1], task_bytes=1000 * MB)

        broken = da.ones(4, chunks=2).map_blocks(lambda block: 1 / 0, meta=np.ones(0))
        with pytest.raises(ZeroDivisionError):
            keep(broken, description="Keeping", task_bytes=1)

        shown = []
        bar = progress.contextmanager(lambda _: (yield lambda *counts: shown.append(counts)))
        monkeypatch.setattr(scheduling, "progress_bar", bar)
        run(interval, range(6))
        assert shown[-1][0] == shown[-1][1] >= 6


def test_a_worker_of_another_version_is_named_before_any_work(cluster, tmp_path):
    (tmp_path / "ssl_dask.py").write_text("__version__ = '0.0.1'")
    cluster.add_worker(PYTHONPATH=str(tmp_path))
    with (
        sd.resources(scheduler=cluster.address),
        pytest.raises(sd.InputError, match=r"worker at tcp.* has ssl-dask 0\.0\.1"),
    ):
        run(pytest.fail, ["ran"])


def test_a_step_that_another_version_joined_gives_no_result(cluster, tmp_path, wait_until):
    def wait_for(signal):
        (tmp_path / "began").touch()
        deadline = time.monotonic() + 60
        while not signal.exists() and time.monotonic() < deadline:
            time.sleep(0.02)

    def join_midway(client):
        wait_until((tmp_path / "began").exists)
        cluster.add_worker(PYTHONPATH=str(tmp_path))
        wait_until(lambda: len(client.nthreads()) == 2)
        (tmp_path / "joined").touch()

    (tmp_path / "ssl_dask.py").write_text(f"__version__, __path__ = '0.0.1', {sd.__path__}")
    cluster.add_worker()
    with sd.resources(scheduler=cluster.address):
        threading.Thread(target=join_midway, args=[default_client()]).start()
        with pytest.raises(sd.InputError, match=r"has ssl-dask 0\.0\.1"):
            run(wait_for, [tmp_path / "joined"])


def test_a_worker_that_cannot_see_the_data_says_so_before_any_work(cluster, fields, hearts):
    def unmount(folder):
        from ssl_dask.storage import files

        exists = files.exists
        files.exists = lambda location: folder not in location and exists(location)

    # A memory:// URL is real here, and absent from every other process.
    private = sd.write_fields(fields, f"memory://{cluster.folder.name}/fields.zarr")
    cluster.add_worker()
    with sd.resources(scheduler=cluster.address):
        with pytest.raises(sd.InputError, match=r"cannot see memory://.*fields\.zarr"):
            sd.DirectionalSaab().fit(private)
        with pytest.raises(sd.InputError, match="cannot see memory://"):
            sd.write_fields(fields, f"memory://{cluster.folder.name}/new.zarr")
        default_client().run(unmount, str(hearts.parent))
        with pytest.raises(sd.InputError, match=r"cannot see .*patient.*workers share"):
            sd.build_atlas(sd.read_cohort(hearts))


def test_workers_share_a_store_and_scratch_on_s3(bucket, cluster, fields, monkeypatch):
    expected = sd.DirectionalSaab((3, 4)).fit_transform(fields)[-1].values
    monkeypatch.setattr(scheduling, "total_room", lambda client: 0)
    cluster.add_worker()
    with sd.resources(scheduler=cluster.address, scratch=f"{bucket}/scratch"):
        stored = sd.write_fields(fields, f"{bucket}/fields.zarr")
        np.testing.assert_array_equal(
            sd.DirectionalSaab((3, 4)).fit_transform(stored)[-1], expected
        )


def test_what_the_workers_can_hold_needs_no_scratch_space(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=MB))
    monkeypatch.setattr(keeping, "room", lambda: 0)  # The client's own memory has no say.
    cluster.add_worker()
    with sd.resources(scheduler=cluster.address, scratch=tmp_path):
        require_room(Needs(1, kept=100 * MB), "Fitting")
        with pytest.raises(sd.InputError, match="of disk"):
            require_room(Needs(1, kept=1000 * MB), "Fitting")


def test_an_address_with_no_scheduler_is_refused():
    with socket.socket() as unanswered, dask.config.set({"distributed.comm.timeouts.connect": 0.2}):
        unanswered.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        with (
            pytest.raises(sd.InputError, match="no dask scheduler"),
            sd.resources(scheduler=address),
        ):
            pass
