import json
import os
import subprocess
import sys
import time
import uuid
from pathlib import Path

import numpy as np
import pytest

from ssl_dask.anatomy.generated import write_generated_cohort
from ssl_dask.cohort import read_cohort
from ssl_dask.cohort.manifest import write_manifest
from ssl_dask.fields.schema import as_fields

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


@pytest.fixture(name="wait_until", scope="session")
def wait_until_fixture():
    return wait_until


class Cluster:
    """A real `dask scheduler` and `dask worker` processes, on loopback."""

    def __init__(self, folder):
        self.folder, self.workers, self.poison = folder, [], folder / "poison"
        record = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", record)
        wait_until(lambda: record.exists() and record.read_text().endswith("}"))
        self.address = json.loads(record.read_text())["address"]

    def add_worker(self, threads=1, memory="2GB", **env):
        options = ["--no-nanny", "--nthreads", str(threads), "--memory-limit", memory]
        options += [
            "--local-directory",
            self.folder,
            "--preload",
            Path(__file__).with_name("poison.py"),
        ]
        self.workers.append(self._start("worker", self.address, *options, **env))

    def close(self):
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.wait()

    def _start(self, *arguments, **env):
        with (self.folder / f"{arguments[0]}-{uuid.uuid4().hex}.log").open("w") as log:
            command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
            env = os.environ | env | {"POISON": str(self.poison)}
            return subprocess.Popen(command, cwd=self.folder, env=env, stdout=log, stderr=log)


@pytest.fixture
def cluster(tmp_path_factory):
    """A scheduler with no workers yet."""
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    cluster.close()


@pytest.fixture(scope="session")
def s3_server():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def bucket(s3_server, monkeypatch):
    """The URL of a new bucket on a mock S3 server, for this process and those that it starts."""
    import fsspec

    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ENDPOINT_URL": s3_server,
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, value)
    name = uuid.uuid4().hex
    fsspec.filesystem("s3", endpoint_url=s3_server).mkdir(name)
    return f"s3://{name}"


@pytest.fixture(scope="session")
def hearts(tmp_path_factory):
    """A manifest of eight generated hearts, of two classes."""
    folder = tmp_path_factory.mktemp("hearts")
    cohort = read_cohort(write_generated_cohort(folder / "cohort", per_class=4))
    write_manifest(cohort[np.isin(cohort.labels, ["NOR", "DCM"])], folder / "manifest.csv")
    return folder / "manifest.csv"


@pytest.fixture(scope="session")
def fields():
    values = np.random.default_rng(0).normal(size=(12, 3, 14, 14, 8, 2)).astype(np.float32)
    values[::2] *= 2
    return as_fields(values).assign_coords(
        subject=[f"p{number}" for number in range(12)], label=("subject", ["A", "B"] * 6)
    )
