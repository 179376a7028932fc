from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

import ssl_dask as sd
from ssl_dask.anatomy.generated import write_generated_cohort
from ssl_dask.cohort import Cohort
from ssl_dask.cohort.sources import Unreadable
from ssl_dask.fields.schema import DIMS
from ssl_dask.report import evaluation_report, write_subject_reports


@pytest.fixture(scope="package")
def hearts(tmp_path_factory):
    """Four each of three classes, interleaved."""
    cohort = sd.read_cohort(write_generated_cohort(tmp_path_factory.mktemp("hearts"), per_class=4))
    return cohort[[label in ("NOR", "DCM", "HCM") for label in cohort.labels]]


@pytest.fixture(scope="package")
def model(hearts):
    atlas = sd.build_atlas(hearts[:9], learn_tissues=False)
    return sd.CardiacClassifier(anatomy=atlas).fit(hearts[:9])


@pytest.fixture(scope="package")
def tested(hearts):
    lost = replace(hearts[0], id="lost", source=Unreadable("Its image is missing."))
    return Cohort([lost, *hearts[9:]])


@pytest.fixture(scope="package")
def result(model, tested):
    return sd.evaluate(tested, model=model)


@pytest.fixture(scope="package")
def pages(model, tested, result, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    write_subject_reports(model, tested[:2], folder)
    (folder / f"{tested[1].id}.html").rename(folder / "subject.html")
    (folder / "evaluation.html").write_text(evaluation_report(result), encoding="utf-8")
    return folder


@pytest.fixture(scope="package")
def bare_fields():
    """Fields made elsewhere, of two classes whose names would harm a page or a figure."""

    def make(shape=(3, 10, 9, 4, 2), ids=None):
        values = np.random.default_rng(0).normal(size=(12, *shape)).astype(np.float32)
        values[::2, :, :5] += 1
        labels = ["<script>alert(1)</script>", r"$\bad{$ 心"] * 6
        coords = {"subject": ids or [f"<i>{n}" for n in range(12)], "label": ("subject", labels)}
        return xr.DataArray(values, coords, DIMS)

    return make
