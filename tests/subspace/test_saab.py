import gc

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import ssl_dask as sd
from ssl_dask import storage
from ssl_dask.execution import keeping
from ssl_dask.subspace import cascade, pieces
from tests.subspace import reference

DIMS = ("subject", "direction", "x", "y", "z", "phase")
FIELDS = reference.smooth_fields((6, 3, 21, 18, 11, 2))
FILTERS, WINDOWS = (4, 5, 7), [(3, 3, 6), (3, 3, 3), (3, 3, 3)]


@pytest.fixture(scope="module")
def expected():
    return reference.saab(FIELDS, FILTERS, WINDOWS)


@pytest.fixture(scope="module")
def fitted():
    return sd.DirectionalSaab(FILTERS).fit(FIELDS)


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(pieces, "TILE_BYTES", 12_000)


def labelled(values=FIELDS):
    subjects, _, x, y, z, _ = values.shape
    coords = {
        "subject": [f"p{index}" for index in range(subjects)],
        "label": ("subject", ["A", "B"] * (subjects // 2)),
        "direction": ["x", "y", "z"],
        "x": 2.0 * np.arange(x) - 10,
        "y": 1.5 * np.arange(y),
        "z": 6.0 * np.arange(z),
        "phase": ["ED", "ES"],
    }
    return xr.DataArray(values, coords, DIMS, attrs={"atlas": "abc"})


def assert_layers(saab, maps, expected):
    for anchors, values, layer in zip(saab.anchors_, dask.compute(*maps), expected, strict=True):
        np.testing.assert_allclose(anchors, layer[0], atol=1e-4)
        np.testing.assert_allclose(values, layer[1], atol=1e-4 * np.abs(layer[1]).max())


def assert_fits(fields, expected, **settings):
    saab = sd.DirectionalSaab(**{"filters": FILTERS, **settings})
    assert_layers(saab, saab.fit_transform(fields), expected)
    assert_layers(saab, saab.transform(fields), expected)


def refuse_to_compute(*args, **kwargs):
    raise AssertionError("computed")


def test_the_paper_layers_have_the_paper_shapes():
    saab = sd.DirectionalSaab()
    maps = saab.fit_transform(np.random.default_rng(0).random((1, 3, 100, 100, 64, 2), np.float32))
    sizes = [(49, 49, 62, 5), (24, 24, 30, 5), (11, 11, 14, 15), (5, 5, 6, 20), (2, 2, 2, 25)]
    assert [values.shape[2:] for values in maps] == sizes
    assert sum(anchors.size for anchors in saab.anchors_) == 73_710


@pytest.mark.parametrize("chunks", [-1, (1, *[-1] * 5), (4, 1, 8, 7, 6, 1), (5, 2, -1, 17, -1, -1)])
def test_any_chunking_equals_the_reference(chunks, expected):
    assert_fits(da.from_array(FIELDS, chunks), expected)


@pytest.mark.parametrize(
    "make",
    [
        lambda: FIELDS,
        lambda: np.asfortranarray(FIELDS, dtype=float),
        lambda: labelled().transpose("phase", "z", "subject", "y", "direction", "x"),
        lambda: labelled().transpose(*DIMS[::-1]).chunk(x=9, subject=2),
        lambda: da.from_array(FIELDS[::-1] / 2, (1, *[-1] * 5))[[5, 4, 3, 2, 1, 0]] * 2,
        lambda: (lazy := da.from_array(FIELDS, (1, *[-1] * 5))) + 0 * lazy.mean(axis=0),
    ],
)
def test_any_kind_of_input_equals_the_reference(make, expected):
    assert_fits(make(), expected)


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("chunks", [(1, *[-1] * 5), (1, 2, 8, 7, -1, 1)])
@pytest.mark.parametrize("shared_bytes", [0, 5000, 1 << 20])
def test_tiles_with_halos_equal_the_reference(chunks, shared_bytes, monkeypatch):
    monkeypatch.setattr(cascade, "LARGEST_SHARED_MAP", shared_bytes)
    fields = da.from_array(FIELDS[:2], chunks)
    assert_fits(fields, reference.saab(FIELDS[:2], FILTERS, WINDOWS))
    assert min(sd.DirectionalSaab([4]).fit_transform(fields)[0].data.numblocks[2:4]) > 1


@pytest.mark.parametrize(
    ("shape", "filters", "windows", "pool", "interlace"),
    [
        ((4, 3, 14, 13, 7, 2), (3, 6), [(3, 3, 6), (3, 3, 3)], (2, 2, 2), False),
        ((3, 1, 15, 22, 3, 3), (6, 2), [(2, 5, 1), (3, 1, 2)], (3, 2, 1), True),
        ((3, 2, 9, 9, 1, 1), (1, 4), [(3, 3, 3)] * 2, (1, 1, 1), True),
        ((40, 3, 6, 6, 4, 2), (4,) * 8, [(3, 3, 3)] * 8, (2, 2, 2), True),
    ],
)
def test_other_settings_equal_the_reference(shape, filters, windows, pool, interlace):
    fields = reference.smooth_fields(shape)
    expected = reference.saab(fields, filters, windows, pool, interlace)
    assert_fits(fields, expected, filters=filters, windows=windows, pool=pool, interlace=interlace)


@pytest.mark.parametrize("seed", range(12))
def test_tiles_equal_the_whole_for_any_geometry(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    fields = reference.smooth_fields((2, 2, *rng.integers(1, [30, 30, 6]), 2), seed)
    windows, pool = rng.integers(1, 5, (3, 3)), rng.integers(1, 4, 3)
    saab = sd.DirectionalSaab((3, 4, 2), windows, seed % 2, pool).fit(fields)
    whole = saab.transform_array(fields[1])
    monkeypatch.setattr(pieces, "TILE_BYTES", 6000)
    monkeypatch.setattr(cascade, "LARGEST_SHARED_MAP", rng.choice([0, 1 << 20]))
    tiled = saab.transform(da.from_array(fields, tuple(rng.integers([1, 1, 6, 6, 3, 1], 15))))
    for found, wanted in zip(dask.compute(*tiled), whole, strict=True):
        np.testing.assert_allclose(found[1], wanted, atol=1e-4)


def test_a_large_offset_costs_no_precision():
    fields = FIELDS + np.float32(1e4)
    saab = sd.DirectionalSaab(FILTERS)
    # Each layer is checked on its own input: a float32 map rounds its DC channel by about 0.01.
    source = reference.merge_phases(fields)
    for layer, found in enumerate(saab.fit_transform(fields)):
        scatters = reference.mean_and_scatter(source, WINDOWS[layer])[1]
        anchors = np.stack([reference.anchors(part, FILTERS[layer]) for part in scatters])
        np.testing.assert_allclose(saab.anchors_[layer], anchors, atol=1e-4)
        source = reference.pooled(source, saab.anchors_[layer], WINDOWS[layer], (2, 2, 2))
        np.testing.assert_allclose(found, source, rtol=2e-7, atol=1e-4)
        source = found.values


def test_results_are_identical_for_any_worker_count_and_chunking(fitted):
    for workers, chunk in [(1, 1), (3, 4)]:
        with sd.resources(workers=workers):
            saab = sd.DirectionalSaab(FILTERS).fit(labelled().chunk(subject=chunk, x=5 * chunk))
        np.testing.assert_equal(saab.anchors_, fitted.anchors_)


@pytest.mark.parametrize("fan_in", [2, 3])
def test_any_tree_shape_equals_the_reference(fan_in, expected, monkeypatch):
    monkeypatch.setattr(cascade, "FAN_IN", fan_in)
    monkeypatch.setattr(pieces, "BATCH_BYTES", 1)
    assert_fits(FIELDS, expected)


def test_signs_hold_when_a_subject_is_left_out(fitted):
    refitted = sd.DirectionalSaab(FILTERS[:1]).fit(FIELDS[1:])
    assert (np.sum(refitted.anchors_[0] * fitted.anchors_[0], axis=2) > 0.9).all()


def test_a_cluster_gives_the_same_result(tmp_path, expected):
    from distributed import Client, LocalCluster

    stored = sd.write_fields(labelled(), tmp_path / "fields.zarr")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **options) as cluster,
        Client(cluster),
    ):
        assert_fits(stored, expected)
        saab = sd.DirectionalSaab(FILTERS).fit(FIELDS)
        maps = saab.transform((da.from_array(FIELDS, (1, *[-1] * 5)) + 0).persist())
        assert_layers(saab, maps, expected)


def test_maps_that_spill_to_scratch_equal_the_reference(tmp_path, expected, monkeypatch):
    monkeypatch.setattr(keeping, "KEEP_SHARE", 0)
    with sd.resources(scratch=tmp_path):
        saab = sd.DirectionalSaab(FILTERS)
        maps = saab.fit_transform(FIELDS)
    gc.collect()
    assert any(tmp_path.iterdir())
    assert_layers(saab, maps, expected)


def test_transform_is_lazy_and_labelled(fitted):
    with dask.config.set(scheduler=refuse_to_compute):
        first, second, _ = fitted.transform(labelled().chunk(subject=1))
    assert first.dims == ("subject", "direction", "x", "y", "z", "channel")
    assert first.dtype == np.float32
    assert list(second["label"].values) == ["A", "B"] * 3
    assert second.attrs["atlas"] == "abc"
    # A voxel of the first map sees 4 voxels of x, or 3 at the end, and 7 interlaced ones of z.
    np.testing.assert_allclose(first["x"], [*(np.arange(9) * 4 - 7), 28])
    np.testing.assert_allclose(first["z"][:2], [9, 15])
    np.testing.assert_allclose(second["x"][:2], [-1, 7])


def test_fields_are_read_twice_to_fit_and_once_to_transform():
    reads = []

    def read(block, block_id):
        reads.append(block_id[0])
        return block

    fields = da.from_array(FIELDS, (1, *[-1] * 5)).map_blocks(read, meta=FIELDS[:0])
    saab = sd.DirectionalSaab(FILTERS)
    dask.compute(saab.fit_transform(fields))
    assert np.bincount(reads).tolist() == [2] * 6
    dask.compute(saab.transform(fields))
    assert np.bincount(reads).tolist() == [3] * 6


def test_one_array_gives_the_same_maps(fitted):
    maps = dask.compute(*fitted.transform(FIELDS))
    np.testing.assert_equal(fitted.transform_array(FIELDS[4]), [part.values[4] for part in maps])


def test_it_follows_scikit_learn(fitted):
    fresh = clone(fitted).set_params(filters=(2, 3))
    assert fresh.get_params() == {**fitted.get_params(), "filters": (2, 3)}
    with pytest.raises(NotFittedError):
        fresh.transform(FIELDS)
    pipeline = make_pipeline(fresh, FunctionTransformer(lambda maps: maps[-1].values))
    untouched = FIELDS.copy()
    np.testing.assert_equal(pipeline.fit_transform(untouched), pipeline.transform(untouched))
    np.testing.assert_equal(untouched, FIELDS)


def test_it_survives_saving(fitted, tmp_path):
    storage.save(fitted, tmp_path / "saab.zarr", "model")
    loaded = storage.load(tmp_path / "saab.zarr", "model")
    np.testing.assert_equal(loaded.transform_array(FIELDS[0]), fitted.transform_array(FIELDS[0]))


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("voxel", [(0, 0, 0, 0, 0), (2, 20, 17, 10, 1)])
def test_a_nan_names_its_subject(value, voxel, fitted):
    fields = labelled(FIELDS.copy())
    fields[(3, *voxel)] = value
    with pytest.raises(sd.SubjectError, match=r"p3: .*NaN"):
        sd.DirectionalSaab(FILTERS).fit(fields)
    with pytest.raises(sd.SubjectError, match=r"p3: .*NaN"):
        fitted.transform(fields)[-1].compute()
    with pytest.raises(sd.InputError, match="NaN"):
        fitted.transform_array(fields.values[3])


@pytest.mark.parametrize(
    "settings",
    [
        {"filters": 5},
        {"filters": ()},
        {"filters": (5, 0)},
        {"filters": (2.5,)},
        {"windows": 3},
        {"windows": ()},
        {"windows": [(3, 3)]},
        {"pool": (2, 2, -1)},
    ],
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(sd.InputError, match=next(iter(settings)).removesuffix("s")):
        sd.DirectionalSaab(**settings).fit(FIELDS)


def test_fields_or_settings_that_do_not_match_the_anchors_are_refused(fitted):
    with pytest.raises(sd.InputError, match=r"\(3, 20, 18, 11, 2\).*\(3, 21, 18, 11, 2\)"):
        fitted.transform(FIELDS[:, :, 1:])
    changed = sd.DirectionalSaab((3,)).fit(FIELDS).set_params(windows=(2, 2, 2))
    with pytest.raises(sd.InputError, match="Fit the layers again"):
        changed.transform(FIELDS)


@pytest.mark.parametrize("interlace", [True, False])
@pytest.mark.parametrize("tile_bytes", [1 << 20, 1 << 30])
def test_unions_equal_the_reference(interlace, tile_bytes, monkeypatch):
    monkeypatch.setattr(pieces, "TILE_BYTES", tile_bytes)
    fields = labelled().chunk(subject=4, x=8, z=5, phase=1).transpose(*DIMS[::-1])
    with dask.config.set(scheduler=refuse_to_compute):
        unions = sd.neighborhood_unions(fields, (3, 2, 6), interlace=interlace)
    assert unions.dims == ("subject", "direction", "x", "y", "z", "union")
    np.testing.assert_equal(unions["x"].values, fields["x"].values[1:-1])
    expected = reference.unions(reference.merge_phases(FIELDS, interlace), (3, 2, 6))
    np.testing.assert_equal(unions.values, expected)


def test_unions_of_a_pooled_map(fitted):
    pooled = fitted.transform(FIELDS)[0]
    unions = sd.neighborhood_unions(pooled, (3, 3, 3))
    np.testing.assert_equal(unions.values, reference.unions(pooled.values, (3, 3, 3)))


def test_a_window_larger_than_the_fields_has_no_unions():
    with pytest.raises(sd.InputError, match="does not fit"):
        sd.neighborhood_unions(FIELDS, (3, 3, 23))
