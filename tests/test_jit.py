import importlib.util
import sys

import numpy as np
import pytest
from numba.core import caching

SOURCE = """
from ssl_dask.jit import kernel

@kernel
def first(values):
    return values[0] + {}
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports a kernel afresh, as a new process would."""
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("sys.dont_write_bytecode", True)

    def load(increment=1):
        path, source = tmp_path / "kernels.py", SOURCE.format(increment)
        if not path.exists() or path.read_text() != source:
            path.write_text(source)
        spec = importlib.util.spec_from_file_location("kernels", path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "kernels", module)
        spec.loader.exec_module(module)
        return module.first

    return load


def test_compiled_code_is_reused_until_the_source_changes(load):
    assert load()(np.zeros(1)) == 1
    again = load()
    assert again(np.zeros(1)) == 1 and again.stats.cache_hits
    assert load(increment=20)(np.zeros(1)) == 20


@pytest.mark.parametrize("harm", ["swapped", "truncated"])
def test_a_harmed_cache_is_never_run(load, tmp_path, harm):
    inputs = [np.ones(2), np.ones(2, np.float32)]
    assert list(map(load(), inputs)) == [2, 2]
    paths = list(tmp_path.rglob("*.nbc"))
    contents = [path.read_bytes() for path in paths]
    for path, content in zip(paths, reversed(contents), strict=True):
        path.write_bytes(content if harm == "swapped" else content[:100])
    again = load()
    assert list(map(again, inputs)) == [2, 2] and not again.stats.cache_hits


@pytest.mark.parametrize(
    "step", [(caching._CacheLocator, "ensure_cache_path"), (caching.IndexDataCacheFile, "_dump")]
)
def test_kernels_run_with_a_read_only_or_full_disk(load, monkeypatch, tmp_path, step):
    def refuse(*arguments):
        raise OSError("cannot write")

    monkeypatch.setattr(*step, refuse)
    assert load()(np.zeros(1)) == 1
    assert not list(tmp_path.rglob("*.nbc"))
