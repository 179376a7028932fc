import numpy as np
import pytest

import ssl_dask as sd
from ssl_dask import storage
from ssl_dask.subspace import cascade


@pytest.mark.parametrize(
    ("change", "read"), [("grown", 3), ("same", 0), ("altered", 8), ("shrunk", 7)]
)
def test_a_refit_reuses_only_valid_moments(tmp_path, monkeypatch, change, read):
    values = np.random.default_rng(0).normal(size=(8, 2, 9, 8, 6, 2)).cumsum(axis=2)
    first = sd.write_fields(values[: 8 if change == "same" else 5], tmp_path / "first.zarr")
    storage.save(sd.DirectionalSaab((4, 3), warm_start=True).fit(first), tmp_path / "saab", "saab")
    values[2] *= 1 + (change == "altered")
    second = sd.write_fields(values, tmp_path / "second.zarr")[int(change == "shrunk") :]
    expected = sd.DirectionalSaab((4, 3)).fit(second)

    counts, moments = [], cascade.layer_moments

    def counting(batch, layer):
        counts.append(len(batch) * (batch.shape[2] == 9))
        return moments(batch, layer)

    monkeypatch.setattr(cascade, "layer_moments", counting)
    refitted = storage.load(tmp_path / "saab", "saab").fit(second)
    assert sum(counts) == read
    for found, anchors in zip(refitted.anchors_, expected.anchors_, strict=True):
        np.testing.assert_allclose(found, anchors, atol=1e-5)


def test_lazy_layers_share_their_batches():
    values = np.random.default_rng(0).normal(size=(40, 3, 60, 60, 32, 2)).astype(np.float32)
    maps = sd.DirectionalSaab((2, 2, 2)).fit(values[:2]).transform(values)
    assert len({layer.chunks[0] for layer in maps}) == 1
