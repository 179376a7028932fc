import tracemalloc

import numpy as np
import pytest

import ssl_dask as sd
from ssl_dask.execution import keeping
from ssl_dask.fields.schema import as_fields
from ssl_dask.supervised import slabs
from ssl_dask.supervised.extraction import Extractor
from ssl_dask.supervised.space import FieldSpace

from .toys import noise


def projected(classifier, subjects, shape):
    y = np.arange(subjects) % 5
    fields = as_fields(noise(y, 0, shape))
    return fields, y, classifier.needs(FieldSpace.of(fields), subjects, [subjects // 5] * 5)


@pytest.mark.parametrize(
    ("preset", "subjects", "shape"),
    [("default", 3000, (6, 6, 2)), ("default", 1000, (6, 6, 2)), ("paper", 600, (14, 14, 8))],
)
def test_lag_and_the_svm_stay_within_their_projection(preset, subjects, shape, monkeypatch):
    classifier, extract = sd.SSLClassifier(preset, layers=2), Extractor.fit
    fields, y, needs = projected(classifier, subjects, shape)
    monkeypatch.setattr(Extractor, "fit", lambda *a: (extract(*a), tracemalloc.start())[0])
    try:
        classifier.fit(fields, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # LAPACK's and liblinear's own copies are not traced.
    assert needs.held / 4 < peak < needs.held


@pytest.mark.parametrize(("preset", "layers"), [("default", 2), ("default", 4), ("paper", 3)])
def test_scratch_space_stays_within_its_projection(preset, layers, monkeypatch, tmp_path):
    classifier, write, sizes = sd.SSLClassifier(preset, layers=layers), keeping.write_chunk, []
    fields, y, needs = projected(classifier, 20, (30, 30, 12))

    def measuring(*arguments):
        checksum = write(*arguments)
        sizes.append(sum(path.stat().st_size for path in tmp_path.glob("*/[!.]*")))
        return checksum

    monkeypatch.setattr(keeping, "write_chunk", measuring)
    monkeypatch.setattr(keeping, "keep_budget", lambda: 0)
    monkeypatch.setattr(slabs, "task_budget", lambda: 600_000)
    with sd.resources(workers=1, scratch=tmp_path):
        classifier.fit(fields, y)
    assert 0.7 * needs.kept < max(sizes) < 1.01 * needs.kept


def test_a_fit_whose_last_step_has_no_room_is_refused_before_its_first(monkeypatch):
    monkeypatch.setattr(Extractor, "fit", pytest.fail)
    y = np.arange(5000) % 2
    with (
        sd.resources(memory_limit="1.5GB"),
        pytest.raises(sd.InputError, match=r"Fitting 5,000 subjects: this needs about \d\.?\d? GB"),
    ):
        sd.SSLClassifier("paper").fit(noise(y, 0, (4, 4, 4)), y)
