"""Time and score `register` beside its peers, on one core.

    python benchmarks/registration.py acdc/training [--pairs 10] [--ants-pairs 1]

Needs the `peers` extra. The pairs are ED images of different subjects, rigidly aligned. They have
even patient numbers, and our settings were tuned on odd ones.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir

for variable in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS":
    os.environ[variable] = "1"

import numpy as np  # noqa: E402
import SimpleITK as sitk  # noqa: E402

import ssl_dask as sd  # noqa: E402
from ssl_dask.anatomy.pose import HEART_GRID, pose_scan, resample_scan  # noqa: E402
from ssl_dask.anatomy.slices import most_probable  # noqa: E402
from ssl_dask.grid import Grid  # noqa: E402
from ssl_dask.registration import jacobian_determinant, warp  # noqa: E402

ITERATIONS = (40, 30, 15)
Method = Callable[[sitk.Image, sitk.Image], sitk.Image]


def greedy(fixed: sitk.Image, moving: sitk.Image) -> sitk.Image:
    from picsl_greedy import Greedy3D

    # The window is as wide in millimetres across the slices as within them, where it can be.
    radius = "x".join(str(max(round(4 * fixed.GetSpacing()[0] / h), 1)) for h in fixed.GetSpacing())
    levels = "x".join(map(str, ITERATIONS))
    tool = Greedy3D()
    tool.execute(
        f"-V 0 -threads 1 -i fixed moving -m NCC {radius} -n {levels} -o warp",
        fixed=fixed,
        moving=moving,
        warp=None,
    )
    return tool["warp"]


def demons(fixed: sitk.Image, moving: sitk.Image) -> sitk.Image:
    moving = sitk.HistogramMatching(moving, fixed)
    field = sitk.Image(fixed.GetSize(), sitk.sitkVectorFloat64)
    field.CopyInformation(fixed)
    for shrink, iterations in zip((4, 2, 1), ITERATIONS, strict=True):
        pair = [sitk.BinShrink(image, (shrink, shrink, 1)) for image in (fixed, moving)]
        tool = sitk.DiffeomorphicDemonsRegistrationFilter()
        tool.SetNumberOfIterations(iterations)
        tool.SetStandardDeviations((1.5, 1.5, 0.5))
        field = tool.Execute(
            *pair, sitk.Resample(field, pair[0], useNearestNeighborExtrapolator=True)
        )
    return field


def syn(fixed: sitk.Image, moving: sitk.Image) -> sitk.Image:
    import ants

    pair = [
        ants.from_numpy(sitk.GetArrayFromImage(image).T, spacing=image.GetSpacing())
        for image in (fixed, moving)
    ]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        result = ants.registration(
            *pair,
            "SyNOnly",
            initial_transform="Identity",
            outprefix="syn",
            syn_metric="CC",
            syn_sampling=4,
            reg_iterations=ITERATIONS,
        )
        return sitk.ReadImage(next(name for name in result["fwdtransforms"] if "Warp" in name))


def posed(subject: sd.cohort.Subject, grid: Grid) -> tuple[sitk.Image, np.ndarray]:
    scan = subject.load()
    images, tissues = resample_scan(scan, pose_scan(scan)[0], grid)
    image = sitk.GetImageFromArray(images[0].T.astype(np.float32))
    image.SetSpacing(grid.spacing)
    return image, tissues[0]


def score(method: Method, fixed: tuple, moving: tuple) -> tuple[float, float, float]:
    """CPU seconds, the mean Dice of the three tissues, and the share of voxels that fold."""
    start = time.process_time()
    field = method(fixed[0], moving[0])
    seconds = time.process_time() - start
    u, spacing = sitk.GetArrayFromImage(field).T, fixed[0].GetSpacing()
    true, found = most_probable(fixed[1]), most_probable(warp(moving[1], u, spacing))
    dice = [
        2 * np.sum((true == k) & (found == k)) / (np.sum(true == k) + np.sum(found == k))
        for k in (1, 2, 3)
    ]
    return seconds, float(np.mean(dice)), float(np.mean(jacobian_determinant(u, spacing) <= 0))


def compare(pairs: list, grid: Grid, peers: dict[str, Method]) -> None:
    print(f"\n{'×'.join(map(str, grid.shape))}, {len(pairs)} pair(s)")
    print(f"{'':18}{'s a pair':>10}{'× ours':>8}{'Dice':>7}{'folded':>9}")
    hearts = [[posed(subject, grid) for subject in pair] for pair in pairs]
    ours = None
    for name, method in ({"ssl-dask": sd.register} | peers).items():
        seconds, dice, folded = np.mean([score(method, *pair) for pair in hearts], axis=0)
        ours = ours or seconds
        print(f"{name:18}{seconds:10.3f}{seconds / ours:8.1f}{dice:7.3f}{folded:9.3%}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("acdc", help="ACDC's training folder")
    parser.add_argument("--pairs", type=int, default=10)
    parser.add_argument("--ants-pairs", type=int, default=1, help="for the slowest peer")
    arguments = parser.parse_args()
    even = sd.read_cohort(arguments.acdc)[1::2]
    order = np.random.default_rng(0).permutation(len(even))
    pairs = [(even[int(a)], even[int(b)]) for a, b in order.reshape(-1, 2)[: arguments.pairs]]

    sd.register(*(posed(subject, HEART_GRID)[0] for subject in pairs[0]))  # Compiles.
    compare(pairs, HEART_GRID, {"picsl-greedy": greedy, "SimpleITK demons": demons})
    compare(pairs[:1], HEART_GRID.with_shape((256, 256, 64)), {"picsl-greedy": greedy})
    if arguments.ants_pairs:
        compare(pairs[: arguments.ants_pairs], HEART_GRID, {"ANTsPy SyN CC": syn})


if __name__ == "__main__":
    main()
