import subprocess
import sys
from pathlib import Path

import pytest

import ssl_dask as sd

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path):
    def run_example(name, *arguments):
        command = [sys.executable, EXAMPLES / name, *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert "Warning" not in done.stderr
        return done.stdout

    return run_example


@pytest.fixture
def folder(hearts):
    return hearts[0].source.ed.parents[1]


def test_laptop(run, folder, tmp_path):
    assert "15 subjects tested" in run("laptop.py", folder)
    assert (tmp_path / "laptop-run" / "report.html").exists()


def test_cluster(run, folder):
    assert "Fitted on 15 subjects" in run("cluster.py", folder)


def test_grid_search(run, hearts, fitted, tmp_path):
    sd.compute_fields(hearts, fitted.atlas_, tmp_path / "fields.zarr")
    assert "Best:" in run("grid_search.py", "fields.zarr")


def test_explain(run, folder, hearts, fitted, tmp_path):
    fitted.save(tmp_path / "model.zarr")
    run("explain.py", "model.zarr", folder, hearts.ids[0])
    assert (tmp_path / "evidence.png").stat().st_size > 10_000
