"""Saved models name our classes and their attributes. Changing one needs a new format version."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import ssl_dask as sd
from tests.supervised.toys import hearts


def attributes_by_class(tree, found):
    if isinstance(tree, dict) and "object" in tree:
        name, state = tree["object"]
        found[name] = sorted(state)
    for child in tree.values() if isinstance(tree, dict) else tree:
        if isinstance(child, dict | list):
            attributes_by_class(child, found)
    return found


def saved_layout(model, path):
    model.save(path)
    header = json.loads((path / "zarr.json").read_text())["attributes"]["ssl_dask"]
    return header["format_version"], attributes_by_class(json.loads(header["tree"]), {})


def test_a_model_is_saved_as_its_format_version_says(fitted, tmp_path):
    version, layout = saved_layout(fitted, tmp_path / "model.zarr")
    assert layout == json.loads(Path(__file__).with_name(f"format{version}.json").read_text())
    assert isinstance(sd.load_model(tmp_path / "model.zarr"), sd.CardiacClassifier)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_model_of_format_1_still_gives_its_diagnoses(preset, tmp_path):
    """Release 0.1.0 fitted these on toy rings. The archive must never be written again."""
    shutil.unpack_archive(Path(__file__).with_name("models-format-1.zip"), tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    model = sd.load_model(tmp_path / preset)
    assert model.atlas_.fingerprint == expected["atlas"]
    fields = hearts(["NOR", "DCM", "HCM"], 1).assign_attrs(atlas=expected["atlas"])
    np.testing.assert_allclose(model.predict_proba(fields), expected[preset], atol=1e-3)
