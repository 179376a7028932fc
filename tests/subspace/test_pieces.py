import tracemalloc

import dask
import dask.array as da
import numpy as np
import pytest

import ssl_dask as sd
from ssl_dask.execution import keeping
from ssl_dask.subspace import pieces
from ssl_dask.subspace.pieces import cut


def test_small_subjects_share_tasks_that_also_read_them():
    fields = da.ones((3000, 3, 8, 8, 4, 2), chunks=(1, *[-1] * 5), dtype=np.float32)
    parts = cut(fields[::-1].map_blocks(np.negative), range(3000), (3, 3, 3)).map_to_delayed(np.sum)
    assert len(parts[0].dask) == len(parts) == 4
    assert sum(dask.compute(*parts)) == -fields.size


@pytest.mark.parametrize("chunks", [(1, 1, 8, 512, 256, 2), (1, 3, 64, 64, 64, 2)])
def test_a_huge_subject_is_cut_into_small_tiles_that_follow_its_chunks(chunks):
    fields = da.empty((1, 3, 512, 512, 256, 2), chunks=chunks, dtype=np.float32)
    tiles = cut(fields, ["huge"], (3, 3, 6), (2, 2, 2))
    assert tiles.task_bytes < 160e6
    assert (len(tiles.spans[2]) == 1) == (chunks[3] == 512)


def peak_bytes_of_fitting(shape, chunks):
    fields = da.random.default_rng(0).random(shape, np.float32, chunks=chunks)
    tracemalloc.start()
    try:
        with sd.resources(workers=1):
            sd.DirectionalSaab((4, 2)).fit(fields)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("shape", [(32, 3, 40, 40, 32, 2), (1, 3, 320, 160, 32, 2)])
def test_memory_stays_far_below_the_size_of_the_fields(shape, monkeypatch):
    monkeypatch.setattr(keeping, "KEEP_SHARE", 0)
    monkeypatch.setattr(pieces, "BATCH_BYTES", 1 << 20)
    monkeypatch.setattr(pieces, "TILE_BYTES", 2 << 20)
    chunks = (1, 3, 40, 40, 32, 2)
    peak_bytes_of_fitting(chunks, chunks)  # compiles
    assert peak_bytes_of_fitting(shape, chunks) < 4 * np.prod(shape) / 4
