import json
import os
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
    """A function that harms one file under a folder, at random: its bytes or one JSON value."""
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

    def harm(folder, rng):
        paths = sorted(path for path in folder.rglob("*") if path.is_file() and path.stat().st_size)
        path = paths[rng.integers(len(paths))]
        content, way = (
            bytearray(path.read_bytes()),
            rng.integers(6 if path.suffix == ".json" else 3),
        )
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

    return harm
