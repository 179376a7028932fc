"""The steps between the big ones, at the usual size and at ten times that.

    python benchmarks/steps.py [--sizes 100 1000]

The fields are those of 30 generated hearts, repeated, on the default preset's grid. It also times
registering those hearts on one worker and on two.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import ssl_dask as sd
from ssl_dask.anatomy.generated import write_generated_cohort
from ssl_dask.report import evaluation_report


def timed(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return result, time.perf_counter() - start


def registering(cohort, atlas, folder):
    for masks in ("use", "ignore"):
        seconds = []
        for workers in (1, 2):
            with sd.resources(workers=workers):
                path = folder / f"{masks}{workers}.zarr"
                seconds.append(timed(sd.compute_fields, cohort, atlas, path, masks=masks)[1])
        each, ratio = seconds[0] / len(cohort), seconds[0] / seconds[1]
        print(f"compute_fields, masks={masks}: {each:.2f} s a subject; two workers {ratio:.2f}×")


def steps(hearts, count, folder):
    many = hearts[np.arange(count) % len(hearts)].assign_coords(subject=range(count))
    many = many.drop_vars(["scan", "built_atlas"])
    values, labels, seconds = many.values, many["label"].values, {}
    _, seconds["write_fields, from NumPy"] = timed(sd.write_fields, values, folder / "own.zarr")
    _, seconds["open_fields"] = timed(sd.open_fields, folder / "own.zarr")
    _, seconds["fit, from NumPy"] = timed(sd.SSLClassifier().fit, many.copy(data=values), labels)
    model, seconds["fit, from a store"] = timed(sd.CardiacClassifier().fit, many)
    _, seconds["predict, from a store"] = timed(model.predict, many)
    _, seconds["save"] = timed(model.save, folder / "model.zarr")
    _, seconds["load_model"] = timed(sd.load_model, folder / "model.zarr")
    result = sd.evaluate(many, folds=2)
    _, seconds["the evaluation report"] = timed(evaluation_report, result)
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 1000])
    sizes = parser.parse_args().sizes
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cohort = sd.read_cohort(write_generated_cohort(folder / "cohort"))
        atlas = sd.build_atlas(cohort, masks="ignore")
        hearts = sd.compute_fields(cohort, atlas, folder / "hearts.zarr")
        registering(cohort, atlas, folder)
        table = {n: steps(hearts, n, Path(tempfile.mkdtemp(dir=folder))) for n in (30, *sizes)}
    # The first size only warms the caches.
    print(pd.DataFrame(table)[sizes].round(2))
