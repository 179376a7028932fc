"""Peak memory and time at scale. Each run has a new process, and its peak is the system's count.

`python benchmarks/scale.py` takes one of:

    cohort      100 and 1,000 subjects of the paper's size, in 1.5 GB
    acdc PATH   the whole ACDC evaluation, in 2 GB
    huge        one subject of 1.6 GB, in 1 GB
    biobank     5,000 and 50,000 small subjects
    plan PATH   costs on ACDC, projected to 100,000 subjects

Stores are made in --folder, and removed. The exit status is 1 if a target is missed.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from dask.utils import parse_bytes

import ssl_dask as sd

PAPER_SHAPE = (100, 100, 64)
CLASSES = 5
REPEATS = 15


@dataclass(frozen=True)
class Run:
    result: Any
    seconds: float
    cpu_seconds: float
    peak_bytes: int

    def __str__(self) -> str:
        return (
            f"{self.seconds:7.1f} s {self.cpu_seconds:7.1f} CPU s {self.peak_bytes / 1e6:6.0f} MB"
        )


def measure(options: argparse.Namespace, function: Callable[..., Any], *arguments: Any) -> Run:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_timed, options, function, *arguments).result()


def _timed(options: argparse.Namespace, function: Callable[..., Any], *arguments: Any) -> Run:
    sd.SSLClassifier  # noqa: B018  (importing is no part of the time)
    with sd.resources(options.workers, options.memory_limit, options.folder):
        began, cpu = time.perf_counter(), time.process_time()
        result = function(*arguments)
        seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    unit = 1 if sys.platform == "darwin" else 1024
    return Run(result, seconds, cpu, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit)


def target(name: str, value: float, most: float) -> bool:
    print(f"{'met   ' if value <= most else 'MISSED'} {name}: {value:.4g}, at most {most:.4g}")
    return value <= most


def within_limit(options: argparse.Namespace, *runs: Run) -> bool:
    peak = max(run.peak_bytes for run in runs)
    return target("peak MB", peak / 1e6, parse_bytes(options.memory_limit) / 1e6)


def write_store(path: Path, subjects: int, shape: tuple[int, ...]) -> None:
    """Waves whose height depends on the class, with noise."""
    import dask.array as da

    from ssl_dask.fields.schema import as_fields

    batch, planes = max(1, 2**18 // int(np.prod(shape))), max(1, 2**20 // (shape[1] * shape[2]))

    def make(block_info: dict) -> np.ndarray:
        spans = block_info[None]["array-location"]
        subject, direction, x, y, z, phase = np.ix_(*(np.arange(*s, dtype="f4") for s in spans))
        rng = np.random.default_rng(block_info[None]["chunk-location"])
        block = rng.random(block_info[None]["chunk-shape"], np.float32)
        height = 1 + subject % CLASSES + rng.random(subject.shape, np.float32)
        block += height * np.sin(x / 5 + direction) * np.cos(y / 7) * np.sin(z / 3 + phase)
        return block

    whole = (subjects, 3, *shape, 2)
    chunks = da.core.normalize_chunks((batch, 3, planes, -1, -1, -1), whole)
    values = da.map_blocks(make, chunks=chunks, meta=np.empty((0,) * 6, np.float32))
    labels = [f"class{number % CLASSES}" for number in range(subjects)]
    sd.write_fields(as_fields(values).assign_coords(label=("subject", labels)), path)


def fit_and_predict(path: Path, subjects: int, preset: str) -> float:
    fields = sd.open_fields(path)[:subjects]
    predicted = sd.SSLClassifier(preset).fit(fields).predict(fields)
    return float(np.mean(predicted == fields["label"].values))


def scaling(options: argparse.Namespace, store: Path, preset: str) -> tuple[Run, Run]:
    measure(options, fit_and_predict, store, 2 * CLASSES, preset)  # Compiles the kernels.
    few, many = (measure(options, fit_and_predict, store, n, preset) for n in options.subjects)
    for count, run in zip(options.subjects, (few, many), strict=True):
        print(f"{preset:8} {count:6,} subjects {run}, training accuracy {run.result:.2f}")
    return few, many


def cohort(options: argparse.Namespace) -> list[bool]:
    store, growth = options.folder / "fields.zarr", options.subjects[1] / options.subjects[0]
    written = measure(options, write_store, store, options.subjects[1], options.shape)
    print(f"making and writing {written}")
    met = []
    for preset in options.presets:
        few, many = scaling(options, store, preset)
        met.append(within_limit(options, few, many))
        met.append(target("growth of the peak", many.peak_bytes / few.peak_bytes, 1.3))
        if preset == "default":
            met.append(target("growth of the time", many.seconds / few.seconds, 1.1 * growth))
    return met


def build_graph(path: Path) -> None:
    fields = sd.open_fields(path)
    saab = sd.DirectionalSaab().fit(fields[:10])
    saab.transform(fields[np.random.default_rng(0).permutation(len(fields))])


def biobank(options: argparse.Namespace) -> list[bool]:
    store, growth = options.folder / "fields.zarr", options.subjects[1] / options.subjects[0]
    written = measure(options, write_store, store, options.subjects[1], options.shape)
    print(f"making and writing {written}")
    few, many = scaling(options, store, "default")
    graph = measure(options, build_graph, store)
    return [
        within_limit(options, written, few, many),
        target("seconds to open, shuffle and build the Saab graph", graph.seconds, 10),
        target("growth of the time", many.seconds / few.seconds, 1.3 * growth),
    ]


def saab_in_tiles(path: Path) -> tuple[list[np.ndarray], np.ndarray]:
    saab = sd.DirectionalSaab()
    last_map = saab.fit_transform(sd.open_fields(path))[-1].values
    return saab.anchors_, last_map


def saab_in_one_piece(path: Path) -> tuple[list[np.ndarray], np.ndarray]:
    from ssl_dask.subspace import pieces

    pieces.TILE_BYTES = sys.maxsize
    return saab_in_tiles(path)


def huge(options: argparse.Namespace) -> list[bool]:
    store = options.folder / "fields.zarr"
    written = measure(options, write_store, store, 1, options.shape)
    tiled = measure(options, saab_in_tiles, store)
    unlimited = argparse.Namespace(**vars(options) | {"memory_limit": None})
    whole = measure(unlimited, saab_in_one_piece, store)
    print(f"writing      {written}\nin tiles     {tiled}\nin one piece {whole}")
    (anchors, features), (true_anchors, true_features) = tiled.result, whole.result
    anchor_gap = max(abs(a - b).max() for a, b in zip(anchors, true_anchors, strict=True))
    feature_gap = abs(features - true_features).max() / abs(true_features).max()
    return [
        within_limit(options, written, tiled),
        target("largest difference of an anchor", anchor_gap, 1e-3),
        target("largest relative difference of a feature", feature_gap, 1e-3),
    ]


def evaluate(path: Path, out: Path, preset: str) -> float:
    return sd.evaluate(sd.read_cohort(path), preset=preset, out=out).accuracy


def acdc(options: argparse.Namespace) -> list[bool]:
    met = []
    for preset in options.presets:
        run = measure(options, evaluate, options.path, options.folder / preset, preset)
        print(f"{preset:8} {run}, accuracy {run.result:.2f}")
        met.append(within_limit(options, run))
    return met


def subject_costs(path: Path, folder: Path, count: int) -> dict[str, float]:
    """CPU seconds, tasks, bytes and files a subject, on real scans with the default preset."""
    from dask.callbacks import Callback

    scans = sd.read_cohort(path)
    scans = scans[np.linspace(0, len(scans) - 1, count).astype(int)]
    atlas = sd.build_atlas(scans, learn_tissues=False)
    began = time.process_time()
    fields = sd.compute_fields(scans, atlas, folder / "fields.zarr")
    register = (time.process_time() - began) / count
    chunks = list((folder / "fields.zarr" / "displacement").glob("c.*"))

    sd.SSLClassifier().fit(fields)  # Compiles the kernels.
    # Each subject many times over, so that a fit's fixed costs count for little.
    many = fields[np.arange(REPEATS * count) % count].assign_coords(subject=range(REPEATS * count))
    tasks: list[Any] = []
    with Callback(pretask=lambda key, *_: tasks.append(key)):
        began = time.process_time()
        classifier = sd.SSLClassifier().fit(many)
        fit = (time.process_time() - began) / len(many)
    needs = classifier.needs(classifier.extractor_.space, len(many), [len(many)])
    return {
        "register": register,
        "fit": fit,
        "tasks": len(tasks) / len(many),
        "store": sum(chunk.stat().st_size for chunk in chunks) / count,
        "files": len(chunks) / count,
        "scratch": needs.kept / len(many),
        "features": 4 * classifier.features(fields).shape[1],
    }


def scheduler_cost(tasks: int = 3000) -> float:
    """CPU seconds that a scheduler and its client spend on a task that does nothing."""
    from distributed import Client

    from ssl_dask.execution import map_items

    with Client(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ):
        map_items(abs, [0], description="Warming up", task_bytes=1)
        began = time.process_time()
        map_items(abs, range(tasks), description="Empty tasks", task_bytes=1)
        return (time.process_time() - began) / tasks


def plan(options: argparse.Namespace) -> list[bool]:
    cost = measure(options, subject_costs, options.path, options.folder, options.sample).result
    task, count = measure(options, scheduler_cost).result, options.project_to
    print("a subject:", ", ".join(f"{name} {value:.3g}" for name, value in cost.items()))
    print(f"the scheduler: {task * 1e3:.2f} ms a task\n\nProjection for {count:,} subjects")
    print(
        *(f"{name} {count * cost[name] / 1e9:.3g} GB," for name in ("store", "scratch", "features"))
    )
    print(f"{count * cost['files']:,.0f} files in the store")
    print(f"a fit's tasks take the scheduler {count * cost['tasks'] * task / 60:.1f} min\n")
    print("| Cores | Register, min | Writing, MB/s | Fit, min | Reading and writing, MB/s |")
    print("| --: " * 5 + "|")
    for cores in (16, 64, 256, 1024):
        register, fit = (count * cost[stage] / cores for stage in ("register", "fit"))
        fit = max(fit, count * cost["tasks"] * task)
        megabytes = count * cost["store"] / 1e6
        # The channels are written once, and read for each layer and for the features.
        moved = megabytes + 4 * count * cost["scratch"] / 1e6
        writing, reading = megabytes / register, moved / fit
        cells = (cores, register / 60, writing, fit / 60, reading)
        print("| {:,} | {:.1f} | {:,.0f} | {:.1f} | {:,.0f} |".format(*cells))
    return []


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    presets = ("default", "paper")
    for benchmark, limit, defaults in (
        (cohort, "1.5GB", {"subjects": (100, 1000), "shape": PAPER_SHAPE, "presets": presets}),
        (acdc, "2GB", {"presets": presets[:1]}),
        (huge, "1GB", {"shape": (512, 512, 256)}),
        (biobank, "1.5GB", {"subjects": (5000, 50_000), "shape": (12, 12, 6)}),
        (plan, None, {"sample": 20, "project_to": 100_000}),
    ):
        command = commands.add_parser(benchmark.__name__)
        command.set_defaults(benchmark=benchmark)
        if benchmark in (acdc, plan):
            command.add_argument("path", type=Path, help="ACDC's training folder")
        command.add_argument("--folder", type=Path, help="where to put stores and scratch")
        command.add_argument("--workers", type=int)
        command.add_argument("--memory-limit", default=limit)
        for name, default in defaults.items():
            many = isinstance(default, tuple)
            command.add_argument(
                f"--{name.replace('_', '-')}",
                default=default,
                type=type(default[0] if many else default),
                nargs="+" if many else None,
                help="default: %(default)s",
            )
    return parser.parse_args()


if __name__ == "__main__":
    options = parse_arguments()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        options.folder = Path(folder)
        sys.exit(0 if all(options.benchmark(options)) else 1)
