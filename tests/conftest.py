import json
import os
from contextlib import contextmanager
from pathlib import Path

import pytest

DATA = Path(os.environ.get("SSL_DASK_DATA", Path(__file__).parents[2] / "shared" / "data"))


def real_data(name):
    if not (DATA / name).is_dir():
        pytest.skip(f"needs real scans in {DATA / name}; set SSL_DASK_DATA to their parent folder")
    return DATA / name


@pytest.fixture(scope="session")
def acdc():
    return real_data("acdc/training")


@pytest.fixture(scope="session")
def sunnybrook():
    return real_data("sunnybrook")


@pytest.fixture
def damage():
    """A context in which one file under a folder is harmed: its bytes, or one JSON value."""
    odd_values = [None, -1, 0, 2**62, 1.5, "", "../..", "pickle", [], [2**40] * 3, {}, {"a": 1}]

    def change_one_value(node, rng):
        keys = list(node) if isinstance(node, dict) else range(len(node))
        key = keys[rng.integers(len(keys))]
        if isinstance(node[key], dict | list) and node[key] and rng.random() < 0.8:
            change_one_value(node[key], rng)
        elif rng.random() < 0.2:
            del node[key]
        else:
            node[key] = odd_values[rng.integers(len(odd_values))]

    @contextmanager
    def harm(folder, rng):
        paths = sorted(path for path in folder.rglob("*") if path.is_file() and path.stat().st_size)
        path = paths[rng.integers(len(paths))]
        content, way = (
            bytearray(path.read_bytes()),
            rng.integers(6 if path.suffix == ".json" else 3),
        )
        original = bytes(content)
        position = rng.integers(len(content))
        if way == 0:
            path.unlink()
        elif way == 1:
            path.write_bytes(content[:position])
        elif way == 2:
            content[position] ^= 1 << rng.integers(8)
            path.write_bytes(content)
        else:
            change_one_value(metadata := json.loads(content), rng)
            path.write_text(json.dumps(metadata))
        try:
            yield
        finally:
            path.write_bytes(original)

    return harm


@pytest.fixture(scope="session")
def hearts(tmp_path_factory):
    """A cohort of 15 generated hearts with masks, three of each class."""
    import ssl_dask as sd
    from ssl_dask.anatomy.generated import write_generated_cohort

    return sd.read_cohort(write_generated_cohort(tmp_path_factory.mktemp("hearts") / "cohort", 3))


@pytest.fixture(scope="session")
def fitted(hearts):
    """The default model, tissue model included, fitted on `hearts`."""
    import ssl_dask as sd

    return sd.CardiacClassifier().fit(hearts)
