from contextlib import nullcontext

import numpy as np
import pytest
import xarray as xr
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import recall_score
from sklearn.model_selection import cross_val_score

from ssl_dask import InputError, SSLClassifier, SubjectError, storage
from ssl_dask.supervised import extraction, needs, shared_work, slabs

from .toys import hearts, noise, shifted

pytestmark = pytest.mark.filterwarnings("error")
PRESETS = pytest.mark.parametrize("preset", ["default", "paper"])
LABELS = np.repeat(["NOR", "DCM", "HCM"], 8)
TRAIN, TEST = hearts(LABELS, 0), hearts(LABELS, 1)
INDICES = ["lv_edv_ml", "lv_ef", "lv_mass_g"]


@pytest.fixture(scope="module", params=["default", "paper"])
def fitted(request):
    return SSLClassifier(request.param).fit(TRAIN)


def blank(fields, names, subjects=slice(None)):
    fields = fields.copy(deep=True)
    for name in names:
        fields[name].values[subjects] = np.nan
    return fields


def test_every_part_diagnoses_unseen_hearts(fitted):
    parts = fitted.predict_parts(TEST)
    assert set(parts) == {"all", "ssl", "indices"}
    for probabilities in parts.values():
        assert np.mean(fitted.classes_[probabilities.argmax(axis=1)] == LABELS) > 0.85
    assert list(fitted.predict(TEST)) == list(fitted.classes_[parts["all"].argmax(axis=1)])


def test_confidence_follows_accuracy(fitted):
    assert fitted.predict_proba(TEST).max(axis=1).mean() > fitted.score(TEST, LABELS) - 0.25


def test_a_saved_classifier_predicts_the_same(fitted, tmp_path):
    storage.save(fitted, tmp_path / "model.zarr", "model")
    loaded = storage.load(tmp_path / "model.zarr", "model")
    np.testing.assert_array_equal(loaded.predict_proba(TEST), fitted.predict_proba(TEST))
    assert loaded.get_params() == fitted.get_params()


def test_order_chunks_and_company_change_nothing(fitted):
    expected = fitted.predict_proba(TEST)
    awkward = TEST.chunk(subject=5, x=11, phase=1).transpose(*TEST.dims[::-1])
    np.testing.assert_allclose(fitted.predict_proba(awkward), expected, atol=1e-4)
    np.testing.assert_allclose(fitted.predict_proba(TEST[3]), expected[[3]], atol=1e-4)


def test_features_are_a_labelled_row_a_subject(fitted):
    features = fitted.features(TEST)
    assert list(features.index) == list(TEST.subject.values)
    assert features.columns.is_unique
    assert features.notna().all(axis=None)
    np.testing.assert_array_equal(features["lv_ef"], TEST.lv_ef)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (TEST.assign_attrs(atlas="another"), "atlas another"),
        (TEST.values, "no atlas"),
        (TEST.isel(x=slice(1, None)), "grid"),
        (TEST.assign_coords(z=TEST.z * 2), "grid"),
    ],
)
def test_fields_of_another_atlas_or_grid_are_refused(fitted, other, message):
    for method in (fitted.predict, fitted.features, lambda fields: fitted.explain(fields[:1])):
        with pytest.raises(InputError, match=message):
            method(other)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_value_that_is_not_finite_names_its_subject(fitted, value):
    broken = TEST.copy(deep=True)
    broken[5, 2, 0, 0, 0, 1] = value
    for method in (fitted.predict, clone(fitted).fit):
        with pytest.raises(SubjectError, match="s1-5"):
            method(broken)


@PRESETS
@pytest.mark.parametrize("context", [nullcontext, shared_work])
def test_out_of_core_equals_in_memory(preset, context, monkeypatch):
    model, y = SSLClassifier(preset, layers=2), ["", *LABELS[1:]]
    expected = model.fit(TRAIN, y).predict_proba(TEST)
    monkeypatch.setattr(slabs, "task_budget", lambda: 150_000)
    monkeypatch.setattr(extraction, "SMALL_BYTES", 0)
    with context():
        found = model.fit(TRAIN.chunk(subject=5), y).predict_proba(TEST)
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_the_paper_preset_states_its_subject_limit(monkeypatch):
    monkeypatch.setattr(needs, "MOST_SUBJECTS_BY_VOXEL", 20)
    with pytest.raises(InputError, match="at most 20 labelled subjects"):
        SSLClassifier("paper").fit(TRAIN)


@pytest.mark.parametrize(
    ("preset", "shape"),
    [("paper", (10, 9, 6)), *(("default", s) for s in [(12, 12, 1), (2, 3, 4), (6, 5, 35)])],
)
def test_an_offset_is_learned_from_plain_arrays_of_any_shape(preset, shape):
    y = np.repeat([3, 7], 10)
    model = SSLClassifier(preset).fit(shifted(y, 0, 2, shape), y)
    assert model.score(shifted(y, 1, 2, shape), y) >= 0.9


@PRESETS
def test_the_place_of_a_bump_is_learned_with_no_atlas(preset):
    y = np.repeat([0, 1], 15)
    train, test = noise(y, 0, (16, 16, 8)), noise(y, 1, (16, 16, 8))
    for fields in (train, test):
        fields[y == 0, 1, 2:6, 2:6, 2:6] += 2
        fields[y == 1, 1, 10:14, 10:14, 2:6] += 2
    assert SSLClassifier(preset).fit(train, y).score(test, y) >= 0.9


@PRESETS
def test_noise_gives_chance_and_says_so(preset):
    y = np.repeat([0, 1, 2], 20)
    model = SSLClassifier(preset).fit(noise(y, 0), y)
    probabilities = model.predict_proba(noise(y, 1))
    assert np.mean(probabilities.argmax(axis=1) == y) < 0.5
    assert probabilities.max(axis=1).mean() < 0.5


def test_a_small_cohort_of_noise_does_not_look_predictable():
    y = np.repeat([0, 1, 2], 6)
    models = (SSLClassifier().fit(noise(y, seed), y) for seed in range(4))
    assert np.mean([model.predict_proba(noise(y, 9)).max(axis=1) for model in models]) < 0.43


@PRESETS
def test_rare_classes_are_found(preset):
    labels = np.repeat(["NOR", "DCM", "HCM"], [85, 10, 5])
    model = SSLClassifier(preset).fit(hearts(labels, 2).drop_vars(INDICES))
    assert recall_score(LABELS, model.predict(TEST), average=None).min() >= 0.75


@PRESETS
def test_two_subjects_a_class_give_modest_probabilities(preset):
    probabilities = SSLClassifier(preset).fit(TRAIN[::4]).predict_proba(TEST)
    assert probabilities.max(axis=1).mean() < 0.9


@PRESETS
def test_unlabelled_subjects_train_only_the_saab_layers(preset):
    y = LABELS.astype(object)
    y[[0, 9, 17]] = None, "", np.nan
    model = SSLClassifier(preset).fit(TRAIN, y)
    assert list(model.classes_) == ["DCM", "HCM", "NOR"]
    everyone = SSLClassifier(preset).fit(TRAIN)
    np.testing.assert_array_equal(model.saab_.anchors_[-1], everyone.saab_.anchors_[-1])
    assert model.score(TEST, LABELS) > 0.85


@pytest.mark.parametrize("names", [["height", "weight"], ["weight"], ["lv_ef"], INDICES])
@pytest.mark.parametrize("subjects", [slice(None), slice(None, None, 3)])
def test_anything_may_be_missing_at_fit_or_at_predict(names, subjects):
    lacking = SSLClassifier().fit(blank(TRAIN, names, subjects))
    assert lacking.score(TEST, LABELS) > 0.9
    assert SSLClassifier().fit(TRAIN).score(blank(TEST, names, subjects), LABELS) > 0.9


def test_a_subject_with_no_indices_is_judged_by_ssl_alone():
    parts = SSLClassifier().fit(TRAIN).predict_parts(blank(TEST, INDICES, [0]))
    np.testing.assert_array_equal(parts["all"][0], parts["ssl"][0])
    assert np.isnan(parts["indices"][0]).all()
    assert not np.allclose(parts["all"][1:], parts["ssl"][1:])


def test_volumes_count_per_body_surface_area():
    """Here only body size tells a dilated heart from a large person's."""
    y = np.repeat(["DCM", "NOR"], 12)
    small = xr.DataArray(np.where(y == "DCM", 0.7, 1.0), dims="subject")
    train, test = (
        fields.assign_coords(height=fields.height * small, weight=fields.weight * small)
        for fields in (hearts(["NOR"] * 24, seed) for seed in (0, 1))
    )
    assert SSLClassifier().fit(train, y).score(test, y) > 0.9


def test_it_works_with_scikit_learn():
    assert cross_val_score(SSLClassifier(), TRAIN, LABELS, cv=2).min() > 0.9
    with pytest.raises(NotFittedError):
        SSLClassifier().predict(TEST)


@pytest.mark.parametrize(
    "setting",
    [
        {"preset": "best"},
        {"layers": 0},
        {"selection": "all"},
        {"filters": 5},
        {"clusters": 1.5},
        {"ridge": -1},
        {"kernel": "poly"},
        {"C": 0},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        SSLClassifier(**setting).fit(TRAIN)


@pytest.mark.parametrize(
    ("y", "message"),
    [(None, "no `label`"), (LABELS[1:], "24 subjects"), (["NOR"] * 24, "two classes")],
)
def test_bad_labels_are_explained(y, message):
    with pytest.raises(InputError, match=message):
        SSLClassifier().fit(TRAIN.values, y)


def test_a_ridge_mends_exact_lag_where_features_are_as_many_as_subjects():
    y, shape = np.repeat([0, 1], 20), (6, 5, 35)
    model = SSLClassifier("paper", ridge="auto").fit(shifted(y, 0, 2, shape), y)
    assert model.score(shifted(y, 1, 2, shape), y) > 0.95
