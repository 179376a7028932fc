import dask.array as da
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from ssl_dask import SSLClassifier, load_model, write_fields
from ssl_dask.cli import main
from ssl_dask.fields.schema import as_fields
from ssl_dask.subspace import cascade
from ssl_dask.supervised import shared_work
from ssl_dask.supervised.extraction import Extractor

from .toys import hearts, shifted

Y = np.repeat([0, 1], 6)
TRAIN, TEST = shifted(Y, 0), shifted(Y, 1)


@pytest.fixture
def passes(monkeypatch):
    """The kind of each pass over the fields' values, less those within a fit."""
    calls, fitting = [], []

    def count(name, kind):
        method = getattr(Extractor, name)

        def counted(*arguments):
            calls.extend([] if fitting else [kind])
            fitting.append(kind)
            result = method(*arguments)
            fitting.pop()
            return result

        monkeypatch.setattr(Extractor, name, counted)

    count("_fit_by_region", "fit")
    count("_fit_by_voxel", "fit")
    count("_lazy_rows", "transform")
    return calls


@pytest.mark.parametrize("source", ["numpy", "dask", "store"])
def test_a_grid_search_runs_the_saab_layers_once_a_fold(source, passes, tmp_path):
    fields = {
        "numpy": lambda: TRAIN,
        "dask": lambda: da.from_array(TRAIN),
        "store": lambda: write_fields(TRAIN, tmp_path / "fields.zarr"),
    }[source]()
    grid = {"C": [0.1, 1], "selection": ["none", "entropy"]}
    GridSearchCV(SSLClassifier(), grid, cv=2, refit=False, error_score="raise").fit(fields, Y)
    assert sorted(passes) == ["fit"] * 2 + ["transform"] * 2


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_ablations_share_work_and_change_no_result(preset, passes):
    variants = [{"layers": 8}, {"layers": 3}, {"selection": "binned"}, {"C": 3}, {"ridge": 0.5}]

    def run():
        models = (SSLClassifier(preset, **variant) for variant in variants)
        return [model.fit(TRAIN, Y).predict_proba(TEST) for model in models]

    with shared_work():
        shared = run()
    assert passes == ["fit", "transform"]
    np.testing.assert_allclose(shared, run(), atol=1e-5)


def test_changed_fields_or_labels_are_never_served_from_stale_work(tmp_path):
    template, fields, path = SSLClassifier(), TRAIN.copy(), tmp_path / "array.zarr"

    def fit(fields, y):
        found = clone(template).fit(fields, y).predict_proba(TEST)
        np.testing.assert_allclose(found, SSLClassifier().fit(fields, y).predict_proba(TEST))

    for _ in range(2):
        fit(fields, Y)
        fit(fields, 1 - Y)
        da.from_array(fields).to_zarr(path, mode="w")
        fit(da.from_zarr(path, name="same"), Y)
        fields[3] += 1


@pytest.fixture
def counted(monkeypatch):
    """How many subjects each task has taken the first layer's moments of."""
    counts, moments = [], cascade.layer_moments

    def counting(batch, layer):
        counts.append(len(batch) * (layer.interlace is not None))
        return moments(batch, layer)

    monkeypatch.setattr(cascade, "layer_moments", counting)
    return counts


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_the_fit_command_takes_the_moments_of_new_subjects_only(preset, counted, tmp_path):
    fields, out = as_fields(TRAIN).assign_coords(label=("subject", Y)), tmp_path / "model.zarr"
    for name, subjects in (("first", fields[2:]), ("grown", fields)):
        counted.clear()
        write_fields(subjects, tmp_path / name)
        assert main(["fit", str(tmp_path / name), "--out", str(out), "--preset", preset]) == 0
    assert sum(counted) == 2
    afresh = SSLClassifier(preset).fit(fields).predict_proba(TEST)
    np.testing.assert_allclose(load_model(out).predict_proba(TEST), afresh, atol=1e-3)


def test_moments_are_not_reused_for_channels_derived_another_way(counted, tmp_path):
    fields = write_fields(hearts(["NOR", "DCM"] * 3, 0), tmp_path / "fields.zarr")
    classifier = SSLClassifier().fit(fields)
    for changed, taken in ((fields, 0), (fields.assign_coords(x=fields.x * 1.01), 6)):
        counted.clear()
        classifier.fit(changed)
        assert sum(counted) == taken
