"""A subject's scan with an outline that can be trusted: put right, flagged, or refused."""

from dataclasses import dataclass, replace

import numpy as np

from ..cohort import Scan, Subject, scan_fingerprint
from ..cohort.scan import LV
from ..errors import SubjectError
from .indices import measure_indices, tissue_volumes, wall_thickness
from .tissue import TissueModel

# An adult's ventricles hold over 50 ml, and a small child's over 15.
SMALLEST_ML = 8.0
LEAST_CERTAINTY = 0.88
LEAST_EJECTION = 0.03
# A model that has mistaken the LV is often sure of it, but leaves the wall open.
LEAST_WALLED = 0.75
# How far from the estimated frames to look, and the share of the stroke volume that each frame
# moved must gain: volumes are nearly flat round ED and ES, so less than that is noise.
FRAMES_TRIED, CLEAR_GAIN = 3, 0.05


@dataclass(frozen=True, eq=False)
class Outline:
    scan: Scan
    """With masks, and with ED first."""
    measured: dict
    warnings: tuple[str, ...]


def outline_subject(subject: Subject, model: TissueModel | None, use_mask: bool) -> Outline:
    scan = subject.load(masks=use_mask)
    measured = {"scan": scan_fingerprint(scan), "mask_used": scan.masks is not None}
    masks, certainty = scan.masks, 1.0
    if masks is None:
        if model is None:
            raise SubjectError(
                subject.id, "It has no mask, and this atlas has no tissue model. Give its masks."
            )
        scan = scan if scan.cine is None else _best_frames(scan, model)
        masks, certainty = model.outline(scan)

    _, wall, cavity = tissue_volumes(masks, scan.spacing)
    if min(wall.max(), cavity.max()) < SMALLEST_ML:
        raise SubjectError(
            subject.id,
            f"No heart was found in its {'masks' if measured['mask_used'] else 'images'}. Check "
            "that they are a short-axis stack from base to apex, with the right voxel size.",
        )
    swapped = cavity[1] > cavity[0]
    order = [1, 0] if swapped else [0, 1]
    frames = scan.frames and (scan.frames[order[0]], scan.frames[order[1]])
    masks = masks[order]
    scan = replace(scan, images=scan.images[order], masks=masks, frames=frames)
    thickness = wall_thickness(masks, scan.spacing)
    indices = measure_indices(masks, scan.spacing, thickness)
    if model and not measured["mask_used"]:
        indices = model.calibrated(indices)
    doubts = {
        "The LV was larger at ES than at ED, so the two were exchanged.": swapped,
        "The LV barely changes: check the ED and ES frames.": indices["lv_ef"] < LEAST_EJECTION,
        "No RV was found: check that the images show it.": indices["rv_edv_ml"] < SMALLEST_ML,
        "The RV is larger at ES than at ED: check its outline.": indices["rv_ef"] < 0,
        "The outline is uncertain: check it, and that this is a short-axis cine.": (
            certainty < LEAST_CERTAINTY or _walled_share(masks, thickness) < LEAST_WALLED
        ),
    }
    measured["ed_frame"], measured["es_frame"] = map(float, frames or (np.nan, np.nan))
    warnings = (*scan.notes, *(doubt for doubt, applies in doubts.items() if applies))
    return Outline(scan, measured | indices, warnings)


def _walled_share(masks: np.ndarray, thickness: np.ndarray) -> float:
    """The share of the LV's cavity that a closed wall surrounds, in the worse phase."""
    areas = np.sum(masks == LV, axis=(1, 2))
    walled = np.sum(areas * np.isfinite(thickness[..., 0]), axis=1)
    # A cavity that empties altogether at ES says nothing.
    return float(np.min((walled + 1) / (areas.sum(axis=1) + 1)))


def _best_frames(scan: Scan, model: TissueModel) -> Scan:
    """The frames, near the estimated ones, where the LV is largest and smallest."""
    assert scan.cine is not None and scan.frames is not None
    steps = np.arange(-FRAMES_TRIED - 1, FRAMES_TRIED + 2)
    pairs = (np.add.outer(steps, scan.frames) - 1) % len(scan.cine)
    outlines = (model.outline(replace(scan, images=scan.cine[pair]))[0] for pair in pairs)
    areas = np.array([np.sum(masks == LV, axis=(1, 2)) for masks in outlines])
    # A basal slice that comes and goes would outweigh the change between frames.
    cavity = (areas * areas.all(axis=0)).sum(axis=-1)
    smooth = (cavity[:-2] + 2 * cavity[1:-1] + cavity[2:]) / 4
    cost_a_frame = CLEAR_GAIN * np.ptp(smooth)
    best = (smooth * [1, -1] - cost_a_frame * np.abs(steps[1:-1, None])).argmax(axis=0)
    ed, es = pairs[1 + best, [0, 1]].tolist()
    return replace(scan, images=scan.cine[[ed, es]], frames=(ed + 1, es + 1), cine=None)
