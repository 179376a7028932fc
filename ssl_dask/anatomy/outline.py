"""A subject's scan with an outline that can be trusted: put right, flagged, or refused."""

from dataclasses import dataclass, replace

import numpy as np

from ssl_dask.anatomy.indices import measure_indices, tissue_volumes
from ssl_dask.anatomy.tissue import TissueModel
from ssl_dask.cohort import Scan, Subject, scan_fingerprint
from ssl_dask.errors import SubjectError

# An adult's ventricles hold over 50 ml, and a small child's over 15.
SMALLEST_ML = 8.0
LEAST_CERTAINTY = 0.9
LEAST_EJECTION = 0.03
FRAMES_TRIED = 3


@dataclass(frozen=True, eq=False)
class Outline:
    scan: Scan
    """With masks, and with ED first."""
    measured: dict
    warnings: tuple[str, ...]


def outline_subject(subject: Subject, model: TissueModel | None, use_mask: bool) -> Outline:
    scan = subject.load(masks=use_mask)
    measured = {"scan": scan_fingerprint(scan), "mask_used": scan.masks is not None}
    warnings = []
    if scan.masks is None:
        if model is None:
            raise SubjectError(
                subject.id, "It has no mask, and this atlas has no tissue model. Give its masks."
            )
        scan, certainty = _outlined(scan if scan.cine is None else _best_frames(scan, model), model)
        if certainty < LEAST_CERTAINTY:
            warnings.append(
                "The heart's outline is uncertain: check that this is a short-axis cine."
            )
    assert scan.masks is not None
    volumes = tissue_volumes(scan.masks, scan.spacing)
    if volumes[-1, 1] > volumes[-1, 0]:
        frames = scan.frames and scan.frames[::-1]
        scan = replace(scan, images=scan.images[::-1], masks=scan.masks[::-1], frames=frames)
        warnings.append("The LV was larger at ES than at ED, so the two were exchanged.")
    assert scan.masks is not None
    indices = measure_indices(scan.masks, scan.spacing)
    if volumes.max(axis=1).min() < SMALLEST_ML or np.isnan(indices["ed_wall_mean_mm"]):
        where = "its masks" if measured["mask_used"] else "its images"
        raise SubjectError(
            subject.id,
            f"No heart with both ventricles was found in {where}. Check that they are a "
            "short-axis stack from base to apex, with the right voxel size.",
        )
    if indices["lv_ef"] < LEAST_EJECTION:
        warnings.append(
            "The LV barely changes between ED and ES: check that they are the right frames."
        )
    frames = dict(
        zip(("ed_frame", "es_frame"), map(float, scan.frames or (np.nan,) * 2), strict=True)
    )
    return Outline(scan, measured | frames | indices, tuple(warnings))


def _outlined(scan: Scan, model: TissueModel) -> tuple[Scan, float]:
    masks, certainty = model.outline(scan)
    return replace(scan, masks=masks), certainty


def _best_frames(scan: Scan, model: TissueModel) -> Scan:
    """The frames near the estimated ones where the LV is largest and smallest."""
    assert scan.cine is not None and scan.frames is not None
    steps = np.arange(-FRAMES_TRIED - 1, FRAMES_TRIED + 2)
    pairs = (np.add.outer(steps, scan.frames) - 1) % len(scan.cine)
    outlines = (model.outline(replace(scan, images=scan.cine[pair]))[0] for pair in pairs)
    cavity = np.array([tissue_volumes(masks, scan.spacing)[-1] for masks in outlines])
    smooth = cavity[:-2] + 2 * cavity[1:-1] + cavity[2:]
    ed, es = pairs[1 + smooth[:, 0].argmax(), 0], pairs[1 + smooth[:, 1].argmin(), 1]
    return replace(scan, images=scan.cine[[ed, es]], frames=(int(ed) + 1, int(es) + 1), cine=None)
