"""Saved models name our classes and their attributes. Changing one needs a new format version."""

import json
from pathlib import Path

import ssl_dask as sd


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
