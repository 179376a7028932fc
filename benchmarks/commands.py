"""The wall times that users wait for.

    python benchmarks/commands.py acdc/training [--only start predict compile evaluate train paper]

Every command is a new process, on all cores. Run it on an idle machine. Each evaluation's files
are kept under --out, so that its accuracy need not be measured again.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import ssl_dask as sd
from ssl_dask.cohort.manifest import write_manifest

EVALUATIONS = {
    "evaluate": ([], 180),
    "train": (["--masks", "train"], 600),
    "paper": (["--preset", "paper"], 480),
}
PARTS = ("start", "predict", "compile", *EVALUATIONS)
TRAINING_STRIDE = 7

Row = tuple[str, float, float]
"""What was timed, its seconds, and the target's."""


def python(*arguments: object, repeats: int = 1, check: bool = True, **environment: str) -> float:
    """The median wall time of a new Python process."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        command = [sys.executable, *map(str, arguments)]
        subprocess.run(
            command, check=check, stdout=subprocess.DEVNULL, env=os.environ | environment
        )
        times.append(time.perf_counter() - start)
    return median(times)


def starting() -> Iterator[Row]:
    yield "`import ssl_dask`", python("-c", "import ssl_dask", repeats=5), 0.5
    yield "`ssl-dask --help`", python("-m", "ssl_dask", "--help", repeats=5), 0.5


def predicting(cohort: sd.Cohort, model_path: Path | None, folder: Path) -> Iterator[Row]:
    if model_path is None:
        # The time to predict does not depend on how many subjects trained the model.
        model_path = folder / "model.zarr"
        sd.CardiacClassifier().fit(cohort[::TRAINING_STRIDE]).save(model_path)
    model, one = sd.load_model(model_path), cohort[1:2]
    times = []
    for _ in range(4):
        start = time.perf_counter()
        model.diagnose(one, masks="ignore")
        times.append(time.perf_counter() - start)
    yield "`predict`, one subject with no mask, warm", median(times[1:]), 1.5
    write_manifest(one, folder / "one.csv")
    command = ("predict", model_path, folder / "one.csv", "--out", folder / "one-predicted.csv")
    seconds = python("-m", "ssl_dask", *command, "--masks", "ignore", repeats=3)
    yield "The same, as a new process", seconds, 6


def compiling(folder: Path) -> Iterator[Row]:
    command = ("-m", "ssl_dask", "demo", "--out", folder / "demo")
    first, second = (python(*command, NUMBA_CACHE_DIR=str(folder / "numba")) for _ in range(2))
    yield "`demo`", second, 60
    yield "Compilation, on first use only (a first `demo`, less the second)", first - second, 30


def evaluating(name: str, cohort: Path, out: Path) -> Iterator[Row]:
    options, target = EVALUATIONS[name]
    began, record = time.time(), out / name / "metrics.json"
    # A run that refuses a subject still finishes, with status 1.
    seconds = python(
        "-m", "ssl_dask", "evaluate", cohort, "--out", out / name, *options, check=False
    )
    if record.stat().st_mtime < began:
        sys.exit(f"{name} did not finish")
    metrics = json.loads(record.read_text())
    outcome = f"accuracy {metrics['accuracy']:.2f}, {len(metrics['refused'])} refused"
    yield f"`{' '.join(['evaluate', *options])}` ({outcome})", seconds, target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--model", type=Path, help="a fitted model, which saves fitting one")
    parser.add_argument("--out", type=Path, help="where to keep the evaluations")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        parts = {
            "start": starting(),
            "predict": predicting(sd.read_cohort(options.cohort), options.model, folder),
            "compile": compiling(folder),
            **{key: evaluating(key, options.cohort, options.out or folder) for key in EVALUATIONS},
        }
        print("| Command | Seconds | Target |\n| --- | --- | --- |")
        for part in options.only:
            for what, seconds, target in parts[part]:
                print(f"| {what} | {seconds:.3g} | {target} |", flush=True)


if __name__ == "__main__":
    main()
