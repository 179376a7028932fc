"""How `read_cohort` and `check` grow with the cohort.

    python benchmarks/cohort.py [--sizes 100 1000 50000] [--check-up-to 1000]

Every subject's files are links to one generated heart, so the disk's cache is warm. Times are
this process's CPU, over all its threads. Checking all 50,000 takes minutes, so ask for it.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import nibabel

from ssl_dask.anatomy.generated import write_generated_cohort
from ssl_dask.cohort import Cohort, check, read_cohort
from ssl_dask.cohort.manifest import write_manifest
from ssl_dask.cohort.sources import source_paths


def cost(function: Callable[[Any], object], argument: object, subjects: int) -> str:
    start = time.process_time()
    function(argument)
    seconds = time.process_time() - start
    return f"{seconds:.2f} s, {1000 * seconds / subjects:.3f} ms each"


def decompress(cohort: Cohort) -> None:
    """The floor for `check`: nibabel reads the same files, and nothing is done with them."""
    for subject in cohort:
        for path in source_paths(subject.source):
            nibabel.load(path).dataobj.get_unscaled()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 1000, 50_000])
    parser.add_argument("--check-up-to", type=int, default=1000, metavar="SUBJECTS")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        hearts = write_generated_cohort(root / "hearts", per_class=1)
        check(read_cohort(hearts))  # Imports are no part of the cost.
        print("| Subjects | Read a folder | Read a manifest | Check | nibabel alone (first 100) |")
        print("| --- | --- | --- | --- | --- |")
        for size in options.sizes:
            folder, manifest = root / str(size), root / f"{size}.csv"
            folder.mkdir()
            for number in range(size):
                (folder / f"subject{number}").symlink_to(hearts / "patient001")
            cohort = read_cohort(folder)
            write_manifest(cohort, manifest)
            cells = [
                f"{size:,}",
                cost(read_cohort, folder, size),
                cost(read_cohort, manifest, size),
                cost(check, cohort, size) if size <= options.check_up_to else "not run",
                cost(decompress, cohort[:100], min(size, 100)),
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
