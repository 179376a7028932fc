from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import ssl_dask as sd
from ssl_dask.anatomy.generated import LABELS, generate_heart
from ssl_dask.fields.compute import register_cohort
from ssl_dask.model.folds import fold_fields
from ssl_dask.registration import jacobian_determinant
from tests.anatomy.scans import both, subject_of


@pytest.fixture(scope="module")
def scan():
    return generate_heart("HCM", 901).scan


@pytest.fixture(scope="module")
def fields(hearts, fitted, tmp_path_factory):
    return sd.compute_fields(hearts, fitted.atlas_, tmp_path_factory.mktemp("store") / "f.zarr")


def test_new_hearts_are_diagnosed_with_and_without_masks(fitted, tmp_path):
    truth = [*LABELS, *LABELS]
    scans = [generate_heart(label, 900 + i).scan for i, label in enumerate(truth)]
    scans[5:] = [replace(scan, masks=None) for scan in scans[5:]]
    table = fitted.diagnose([subject_of(scan, tmp_path, f"s{i}") for i, scan in enumerate(scans)])
    assert table["mask_used"].tolist() == [True] * 5 + [False] * 5
    assert np.mean(table["predicted"] == truth) >= 0.7
    probabilities = table[[f"p_{label}" for label in fitted.classes_]].to_numpy()
    assert fitted.classes_[probabilities.argmax(axis=1)].tolist() == table["predicted"].tolist()


def test_no_field_folds(fields, fitted):
    for field in fields.transpose("subject", "phase", ...).values.reshape(-1, *fields.shape[1:5]):
        assert jacobian_determinant(field, fitted.atlas_.field_grid.spacing).min() > 0


@pytest.mark.parametrize("with_masks", [True, False])
def test_swapped_phases_are_put_right_and_flagged(fitted, scan, tmp_path, with_masks):
    scan = scan if with_masks else replace(scan, masks=None)
    swapped = both(lambda voxels: voxels[::-1])(scan)
    table = fitted.diagnose([subject_of(scan, tmp_path, "a"), subject_of(swapped, tmp_path, "b")])
    np.testing.assert_allclose(*table.filter(regex="^p_").to_numpy(), atol=0.01)
    assert ["exchanged" in warning for warning in table["warning"]] == [False, True]


@pytest.mark.parametrize("kind", ["noise", "blobs", "no heart", "still", "tiny voxels"])
def test_what_is_no_beating_heart_is_refused_or_flagged(fitted, scan, tmp_path, kind):
    noise = np.random.default_rng(0).random(scan.images.shape, np.float32)
    changes = {
        "noise": {"images": noise},
        "blobs": {"images": noise[:, :12, :12].repeat(12, 1).repeat(12, 2)},
        "no heart": {"images": np.tile(scan.images[:, :30, :30], (1, 5, 5, 1))},
        "still": {"images": scan.images[[0, 0]] + noise},
        "tiny voxels": {"affine": np.diag([0.3, 0.3, 1, 1])},
    }
    bad = subject_of(replace(scan, masks=None, **changes[kind]), tmp_path, "bad")
    good = subject_of(scan, tmp_path, "good")
    with pytest.warns(UserWarning, match="bad: "):
        assert fitted.predict([good, bad])[0] == "HCM"


def test_a_refused_subject_keeps_its_row(fitted, scan, tmp_path):
    cohort = sd.Cohort(subject_of(scan, tmp_path, name) for name in ("lost", "good"))
    cohort["lost"].source.ed.unlink()
    table = fitted.diagnose(cohort)
    assert table["subject"].tolist() == ["lost", "good"]
    assert table["predicted"].isna().tolist() == [True, False]
    assert "lost-image0.nii" in table["warning"][0]
    assert fitted.features(cohort).isna().all(axis=1).tolist() == [True, False]
    with pytest.raises(sd.InputError, match="lost: "):
        fitted.predict(cohort[:1])


def test_a_saved_model_gives_the_same_diagnoses(fitted, hearts, tmp_path):
    fitted.save(tmp_path / "model.zarr")
    loaded = sd.load_model(tmp_path / "model.zarr")
    assert loaded.atlas_.fingerprint == fitted.atlas_.fingerprint
    pd.testing.assert_frame_equal(*(m.diagnose(hearts[:2], "ignore") for m in (loaded, fitted)))


def test_fitting_on_a_store_equals_fitting_on_its_scans(fitted, fields, hearts):
    model = sd.CardiacClassifier().fit(fields)
    np.testing.assert_allclose(
        model.predict_proba(hearts[:2]), fitted.predict_proba(fields[:2]), atol=1e-4
    )


def test_scikit_learn_can_cross_validate_with_a_borrowed_atlas(fitted, hearts):
    model = clone(sd.CardiacClassifier(anatomy=fitted))
    pair = hearts[[label in ("DCM", "HCM") for label in hearts.labels]]
    y = [int(label == "DCM") for label in pair.labels]
    assert cross_val_score(model, pair, y, cv=3, error_score="raise").mean() > 0.8


@pytest.mark.parametrize("masks", ["train", "ignore"])
def test_a_fold_learns_nothing_from_its_tested_subjects(hearts, scan, tmp_path, masks):
    tested = subject_of(scan, tmp_path, "tested", label="NOR")
    tested.source.ed_mask.write_bytes(b"reading this would fail")
    model = sd.CardiacClassifier(masks=masks)
    with fold_fields(model, hearts[:3], sd.Cohort([tested])) as (atlas, train, test, failures):
        assert not failures
        assert train["mask_used"].values.tolist() == [masks == "train"] * 3
        assert not test["mask_used"].item()
        assert test["scan"].item() not in (*atlas.scans, *atlas.tissue_model.scans)


def test_a_store_grows_on_its_own_atlas_and_notices_other_settings(hearts, tmp_path, caplog):
    store = tmp_path / "f.zarr"
    atlas, _, _ = register_cohort(hearts[1:3], store, masks="ignore")
    assert "atlas is built from all the training subjects" in caplog.text
    again, fields, _ = register_cohort(hearts[:4], store, masks="ignore")
    assert again.fingerprint == atlas.fingerprint
    assert fields["built_atlas"].values.tolist() == [False, True, True, False]
    for settings in ({"masks": "use"}, {"masks": "ignore", "preset": "paper"}):
        with pytest.raises(sd.InputError, match="was made with --preset default"):
            register_cohort(hearts, store, **settings)


def test_a_column_named_like_a_measurement_is_kept(hearts, fitted, tmp_path):
    cohort = sd.Cohort([replace(hearts[0], columns={"lv_ef": "55%"})])
    fields = sd.compute_fields(cohort, fitted.atlas_, tmp_path / "f.zarr")
    assert fields["lv_ef_"].item() == "55%"
    assert 0 < fields["lv_ef"].item() < 1


def test_one_class_is_refused_before_any_work(hearts):
    with pytest.raises(sd.InputError, match="two classes"):
        sd.CardiacClassifier().fit(hearts, ["NOR"] * len(hearts))
