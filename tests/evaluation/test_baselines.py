import numpy as np
import pytest
from sklearn.base import clone

import ssl_dask as sd
from ssl_dask.evaluation.pooling import pool_fields
from tests.evaluation.toys import toy_fields

torch = pytest.importorskip("torch")
from ssl_dask.evaluation.baselines import (  # noqa: E402
    ResNetClassifier,
    SelfAttentionClassifier,
    classifiers,
)

both = pytest.mark.parametrize("kind", [ResNetClassifier, SelfAttentionClassifier])


@pytest.mark.parametrize(
    ("kind", "millions"), [(ResNetClassifier, 5.6), (SelfAttentionClassifier, 8.5)]
)
def test_each_has_the_papers_size_and_can_fit_a_small_set_of_noise(kind, millions):
    fields = toy_fields((3,) * 5, signal=0)
    network = kind(epochs=30).fit(fields)
    assert network.parameters_["total"] == pytest.approx(millions * 1e6, rel=0.02)
    assert network.score(fields, fields["label"]) == 1
    assert network.loss_curve_[-1] < network.loss_curve_[0] / 2


@both
def test_each_learns_what_holds_for_unseen_subjects(kind):
    unseen = toy_fields((5, 5), seed=1)
    network = kind(layers=3, epochs=20).fit(toy_fields((8, 8)))
    assert network.score(unseen, unseen["label"]) >= 0.9
    np.testing.assert_allclose(
        network.predict_proba(unseen[:1]), network.predict_proba(unseen)[:1], atol=1e-5
    )


@both
def test_directions_stay_apart_until_the_fully_connected_layers(kind):
    network = kind.architecture(3, 2, 10, 5).eval()
    network.head = torch.nn.Identity()
    fields = torch.randn(2, 3, 2, 13, 9, 5)
    changed = fields.clone()
    changed[:, 1] += torch.randn(2, 2, 13, 9, 5)
    moved = (network(fields) != network(changed)).flatten(1).any(dim=1)
    assert moved.tolist() == [False, True, False]


def test_streaming_from_a_store_gives_the_same_network(tmp_path, monkeypatch):
    fields = toy_fields((4, 4))
    network = ResNetClassifier(layers=3, grid=(6, 6, 3), epochs=1, batch_size=3)
    state = torch.random.get_rng_state()
    expected = clone(network).fit(fields).predict_proba(fields)
    assert torch.equal(state, torch.random.get_rng_state())

    sizes, read = [], classifiers.Stream._read
    monkeypatch.setattr(classifiers, "task_budget", lambda: 1)
    monkeypatch.setattr(
        classifiers.Stream, "_read", lambda self, rows: sizes.append(len(rows)) or read(self, rows)
    )
    stored = sd.write_fields(fields, tmp_path / "fields.zarr")
    np.testing.assert_allclose(network.fit(stored).predict_proba(stored), expected, atol=1e-5)
    assert max(sizes) == 3


def test_a_network_can_be_evaluated_like_any_classifier(tmp_path):
    network = ResNetClassifier(layers=3, epochs=1)
    result = sd.evaluate(toy_fields((4, 4)), folds=2, classifier=network, out=tmp_path)
    assert result.metrics["parameters"] > 4e6 and result.metrics["ssl"] is None


def test_bad_input_is_named():
    fields = toy_fields((2, 2))
    with pytest.raises(sd.InputError, match="3 to 10 layers"):
        ResNetClassifier(layers=2).fit(fields)
    fields[3, 0, 0] = np.nan
    with pytest.raises(sd.InputError, match="s0-03 holds a NaN"):
        ResNetClassifier().fit(fields)


def test_pooling_averages_and_never_refines():
    fields = toy_fields((2, 2))
    expected = fields.coarsen(x=3, y=2).mean()
    np.testing.assert_allclose(pool_fields(fields, (4, 6, 50)), expected, atol=1e-6)
    uneven = pool_fields(fields, (5, 7, 4))
    np.testing.assert_allclose(uneven.mean(list("xyz")), fields.mean(list("xyz")), atol=1e-6)
