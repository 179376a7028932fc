import dask.array as da
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from ssl_dask import DirectionalSaab, SSLClassifier, write_fields
from ssl_dask.supervised import shared_work
from ssl_dask.supervised.extraction import Extractor

from .toys import shifted

Y = np.repeat([0, 1], 6)
TRAIN, TEST = shifted(Y, 0), shifted(Y, 1)


def counting(method, calls):
    def counted(self, X):
        calls.append("fit" if "fit" in method.__name__ else "transform")
        return method(self, X)

    return counted


@pytest.fixture
def passes(monkeypatch):
    """The calls that run the Saab layers."""
    calls = []
    for owner, name in ((DirectionalSaab, "fit_transform"), (Extractor, "_lazy_rows")):
        monkeypatch.setattr(owner, name, counting(getattr(owner, name), calls))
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
