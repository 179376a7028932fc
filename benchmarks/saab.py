"""Time DirectionalSaab.fit_transform beside its peers: python benchmarks/saab.py

Every contender reads the same Zarr store, and ends with every layer's pooled maps in memory. The
peers hold all their windows at once, so they get fewer subjects, and times are per subject.
"""

import os

# A BLAS held to an older processor's kernels would slow the peers much more than us.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import argparse
import logging
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter
from sklearn.decomposition import PCA
from threadpoolctl import threadpool_info, threadpool_limits

import ssl_dask as sd

Triple = tuple[int, int, int]


@dataclass(frozen=True)
class Case:
    name: str
    shape: Triple
    filters: tuple[int, ...]
    windows: tuple[Triple, ...]


PAPER = Case("paper", (100, 100, 64), (5, 5, 15, 20, 25), ((3, 3, 6), *[(3, 3, 3)] * 4))
OTHERS = [
    Case("odd shape", (87, 101, 29), (5, 5, 15, 20), ((3, 3, 6), *[(3, 3, 3)] * 3)),
    Case("more filters", (87, 71, 37), (8, 12, 16), ((3, 3, 4), (3, 3, 3), (3, 3, 3))),
    Case("large windows", (67, 75, 31), (6, 7, 9), ((5, 5, 4), (4, 3, 5), (3, 3, 3))),
    Case("small windows", (93, 99, 45), (3, 7, 11), ((2, 2, 2), (2, 3, 2), (2, 2, 2))),
    Case("thin stack", (96, 96, 9), (4, 6, 9), ((3, 3, 2), (3, 3, 3), (3, 3, 1))),
]


def ours(fields: xr.DataArray, case: Case, workers: int) -> tuple[xr.DataArray, ...]:
    with sd.resources(workers=workers):
        maps = sd.DirectionalSaab(case.filters, case.windows).fit_transform(fields)
        return dask.persist(*maps, num_workers=workers)


def windows_and_pca(fields: xr.DataArray, case: Case) -> list[list[np.ndarray]]:
    """Each direction's maps."""
    values = fields.compute(num_workers=1).values
    directions = []
    for direction in range(values.shape[1]):
        maps = [values[:, direction].reshape(len(values), *case.shape[:2], -1, 1)]
        for filters, window in zip(case.filters, case.windows, strict=True):
            view = sliding_window_view(maps[-1], window, axis=(1, 2, 3))
            unions = view.reshape(np.prod(view.shape[:4]), -1)
            dc = unions @ np.full(unions.shape[1], 1 / unions.shape[1], np.float32)
            unions -= dc[:, None]
            pca = PCA(filters - 1, svd_solver="covariance_eigh", copy=False).fit(unions)
            responses = np.column_stack([dc * unions.shape[1] ** 0.5, unions @ pca.components_.T])
            maps.append(max_pool(responses.reshape(*view.shape[:4], filters)))
        directions.append(maps[1:])
    return directions


def dask_array(fields: xr.DataArray, case: Case) -> list[list[da.Array]]:
    """Each direction's maps, on two threads."""
    directions = []
    with dask.config.set(scheduler="threads", num_workers=2):
        for direction in range(fields.shape[1]):
            maps = [fields.data[:, direction].reshape(len(fields), *case.shape[:2], -1, 1)]
            for filters, window in zip(case.filters, case.windows, strict=True):
                view = da.lib.stride_tricks.sliding_window_view(
                    maps[-1], window, axis=(1, 2, 3), automatic_rechunk=False
                )
                unions = view.reshape(np.prod(view.shape[:4]), -1)
                ac = unions - unions.mean(axis=1, keepdims=True)
                mean, products = dask.compute(ac.mean(axis=0), ac.T @ ac / len(ac))
                vectors = np.linalg.eigh(products - np.outer(mean, mean))[1][:, :-filters:-1]
                anchors = np.column_stack([np.full(len(mean), len(mean) ** -0.5), vectors])
                responses = (unions @ anchors.astype(np.float32)).reshape(*view.shape[:4], filters)
                sizes = [(n + 1) // 2 for n in view.shape[1:4]]
                pooled = responses.map_blocks(
                    max_pool, chunks=(responses.chunks[0], *sizes, filters), dtype=np.float32
                )
                maps.append(pooled.persist())
            directions.append(maps[1:])
    return directions


def max_pool(responses: np.ndarray) -> np.ndarray:
    for axis in (1, 2, 3):
        along = np.moveaxis(responses, axis, 0)
        pooled, odd = along[::2].copy(order="K"), along[1::2]
        np.maximum(pooled[: len(odd)], odd, out=pooled[: len(odd)])
        responses = np.moveaxis(pooled, 0, axis)
    return responses


def write_store(path: Path, case: Case, subjects: int) -> xr.DataArray:
    noise = np.random.default_rng(0).standard_normal((3, *case.shape, 2), np.float32)
    field = gaussian_filter(noise, (0, 2, 1.5, 1, 0))
    shifted = [dask.delayed(np.roll)(field, 2 * index, 1) for index in range(subjects)]
    return sd.write_fields(da.stack([da.from_delayed(s, field.shape, "f4") for s in shifted]), path)


def seconds_each(run: Callable[..., object], fields: xr.DataArray, repeats: int) -> float:
    """The best wall time for a subject."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        run(fields)
        times.append(time.perf_counter() - began)
    return min(times) / len(fields)


def show(work: str, seconds: float, beside: str, other: float, target: float) -> None:
    print(
        f"{work:<26}{seconds * 1e3:7.1f}  {beside:<18}{other * 1e3:8.1f}"
        f"{other / seconds:7.1f}×{target:7g}×",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", type=int, default=40)
    parser.add_argument("--peer-subjects", type=int, default=4)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--passes", action="store_true", help="also log the time of every pass")
    options = parser.parse_args()
    if options.passes:
        logging.basicConfig(format="    %(message)s")
        logging.getLogger("ssl_dask.execution").setLevel(logging.DEBUG)
    timed = partial(seconds_each, repeats=options.repeats)
    blas = {library.get("architecture") for library in threadpool_info()} - {None}
    print(
        f"Milliseconds a subject, best of {options.repeats}: ours on {options.subjects} subjects, "
        f"peers on {options.peer_subjects}. BLAS kernels: {', '.join(blas) or 'unknown'}.\n"
        f"{'work':<26}{'ours':>7}  {'beside':<18}{'theirs':>8}{'ratio':>8}{'target':>8}"
    )
    for case in [PAPER, *OTHERS]:
        with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
            fields = write_store(Path(folder) / "fields.zarr", case, options.subjects)
            few = fields[: options.peer_subjects]
            ours(fields[:1], case, 1)  # compiles
            one = timed(partial(ours, case=case, workers=1), fields)
            peer = timed(partial(windows_and_pca, case=case), few)
            show(f"{case.name}, one core", one, "windows + PCA", peer, 8 if case is PAPER else 5)
            if case is PAPER:
                two = timed(partial(ours, case=case, workers=2), fields)
                peer = timed(partial(dask_array, case=case), few)
                show("paper, two workers", two, "dask.array", peer, 10)
                show("paper, two workers", two, "ours, one worker", one, 1.8)


if __name__ == "__main__":
    main()
