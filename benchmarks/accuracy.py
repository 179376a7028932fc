"""The figures of docs/accuracy.md.

    python benchmarks/accuracy.py ACDC_TRAINING OUT [PART ...]

With no PART it runs them all. A part that has finished in OUT is read, and not run again.
"""

import argparse
import json
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
from scipy import ndimage
from sklearn.model_selection import StratifiedGroupKFold

import ssl_dask as sd
from ssl_dask.anatomy.indices import measure_indices
from ssl_dask.cohort import subject_fingerprint
from ssl_dask.cohort.scan import PHASES, TISSUES
from ssl_dask.cohort.sources import Pair
from ssl_dask.evaluation.result import with_interval

# Each changes the voxels (phase, x, y, z) and leaves the header alone.
CHANGES = {
    "rotated": lambda images, random: ndimage.rotate(images, random.uniform(0, 360), (1, 2)),
    "flipped": lambda images, _: images[:, ::-1],
    "transposed": lambda images, _: images.swapaxes(1, 2),
    "reversed": lambda images, _: images[..., ::-1],
    "rescaled": lambda images, _: images * 0.037 + 11,
}


def cross_validate(cohort, out, **settings):
    if not (out / "metrics.json").exists():
        sd.evaluate(cohort, out=out, **settings)
    metrics = json.loads((out / "metrics.json").read_text())
    for name, scores in {"all": metrics, **{k: metrics[k] for k in ("ssl", "indices")}}.items():
        print(f"  {name:8} {with_interval(scores, 'accuracy')}")
    print(f"  {metrics['parameter_counts']}; {len(metrics['failures'])} refused")


def shuffled(cohort, out):
    labels = np.random.default_rng(0).permutation(cohort.labels).tolist()
    subjects = (replace(s, label=label) for s, label in zip(cohort, labels, strict=True))
    cross_validate(sd.Cohort(subjects), out)


def outlines(cohort, out):
    """On held-out folds with no masks: Dice, ejection fractions, and how diagnoses bear changes."""
    out.mkdir(exist_ok=True)
    scans = [subject_fingerprint(subject) for subject in cohort]
    splits = StratifiedGroupKFold(5, shuffle=True, random_state=0).split(
        scans, cohort.labels, scans
    )
    for number, (train, test) in enumerate(splits):
        if not (path := out / f"fold{number}.csv").exists():
            model = sd.CardiacClassifier(masks="train").fit(cohort[train])
            table = pd.DataFrame(outline_errors(model, subject) for subject in cohort[test])
            table.join(changed_diagnoses(model, cohort[test])).to_csv(path, index=False)
    table = pd.concat(map(pd.read_csv, sorted(out.glob("fold*.csv"))))
    for name, values in table.drop(columns=list(CHANGES)).items():
        print(f"  {name:20} {values.mean():.3f} ± {1.96 * values.sem():.3f}")
    print(f"  changed diagnoses in {len(table)}: {table[list(CHANGES)].sum().to_dict()}")


def outline_errors(model, subject):
    scan = subject.load()
    masks, _ = model.atlas_.tissue_model.outline(scan)
    errors = {}
    for phase, found, true in zip(PHASES, masks, scan.masks, strict=True):
        for label, tissue in enumerate(TISSUES, 1):
            a, b = found == label, true == label
            errors[f"dice {phase} {tissue}"] = 2 * np.sum(a & b) / (a.sum() + b.sum())
    found, true = (measure_indices(each, scan.spacing) for each in (masks, scan.masks))
    return errors | {f"error {name}": abs(found[name] - true[name]) for name in ("lv_ef", "rv_ef")}


def changed_diagnoses(model, cohort):
    random = np.random.default_rng(0)

    def rewritten(subject, change, folder):
        scan = subject.load(masks=False)
        paths = [Path(folder, f"{subject.id}-{phase}.nii") for phase in PHASES]
        for path, image in zip(paths, change(scan.images, random), strict=True):
            nibabel.save(nibabel.Nifti1Image(image, np.diag([*scan.spacing, 1])), path)
        return replace(subject, source=Pair(*paths))

    before, changed = model.diagnose(cohort)["predicted"], {}
    for name, change in CHANGES.items():
        with tempfile.TemporaryDirectory() as folder:
            after = model.diagnose([rewritten(subject, change, folder) for subject in cohort])
        changed[name] = after["predicted"] != before
    return pd.DataFrame(changed)


PARTS = {
    **{m: partial(cross_validate, masks=m, repeats=5) for m in ("use", "train", "ignore")},
    "outlines": outlines,
    "shuffled": shuffled,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("acdc", type=sd.read_cohort)
    parser.add_argument("out", type=Path)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for part in arguments.parts:
        print(part, flush=True)
        PARTS[part](arguments.acdc, arguments.out / part)
