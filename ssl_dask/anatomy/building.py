"""Learning an atlas, and the tissue model that goes with it, from a training cohort."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from ..cohort import Cohort, Scan, Subject, subject_bytes
from ..errors import InputError
from ..execution import map_items
from ..presets import Preset
from .atlas import Atlas, mean_heart
from .pose import HEART_GRID
from .posed import PosedHeart, pose_subject
from .tissue import TissueModel, fit_tissue_model, generic_tissue_model
from .tissue.calibration import calibrate
from .tissue.distortion import distorted
from .tissue.practice import practice_scan

logger = logging.getLogger(__name__)

MOST_CONTROLS = 24
MOST_MASKS = 100
MOST_LESSONS = 160
"""Each scan teaches again, distorted, as far as this allows."""
MOST_TO_CALIBRATE = 30
FEWEST_MASKS = 10
"""Generated hearts make up the number: a model taught by a few scans would know only those."""


def control_flags(labels: Iterable[object], controls: str) -> np.ndarray:
    return np.array([str(label).casefold() == controls.casefold() for label in labels], bool)


def learn_atlas(
    cohort: Cohort, preset: Preset, controls: str, use_masks: bool, learn_tissues: bool
) -> Atlas:
    masked = [subject for subject in cohort if use_masks and subject.has_masks]
    model = _learn_tissues(masked) if masked and learn_tissues else generic_tissue_model()
    healthy = cohort[control_flags(cohort.labels, controls)]
    if not healthy:
        logger.warning(
            "No subject is labelled %s, so the atlas is built from all the training subjects. "
            "To name the healthy class, give --controls.",
            controls,
        )
    chosen = _spread(healthy or cohort, MOST_CONTROLS)
    results = map_items(
        pose_subject,
        chosen,
        model,
        use_masks,
        description="Posing",
        task_bytes=subject_bytes(chosen),
    )
    posed = {
        s.id: heart
        for s, heart in zip(chosen, results, strict=True)
        if isinstance(heart, PosedHeart)
    }
    if not posed:
        causes = "".join(f"\n  {error}" for error in results)
        raise InputError(f"No subject could be used to build the atlas.{causes}")
    guided = bool(masked) or preset.guided_without_masks
    return Atlas(
        HEART_GRID,
        HEART_GRID.with_shape(preset.field_shape),
        *mean_heart(list(posed.values()), guided),
        guided=guided,
        tissue_model=model,
        preset=preset.name,
        controls=controls,
        masks_ignored=not use_masks,
        subjects=tuple(posed),
        scans=tuple(heart.measured["scan"] for heart in posed.values()),
    )


def for_preset(atlas: Atlas, preset: Preset) -> Atlas:
    """A borrowed atlas, storing its fields on this preset's grid."""
    if atlas.preset == preset.name:
        return atlas
    return replace(atlas, preset=preset.name, field_grid=atlas.grid.with_shape(preset.field_shape))


def _learn_tissues(masked: list[Subject]) -> TissueModel:
    taught = _spread(masked, MOST_MASKS)
    again = _spread(taught, MOST_LESSONS - len(taught))
    lessons = [*taught, *enumerate(again), *range(max(FEWEST_MASKS - len(masked), 0))]
    model = fit_tissue_model(lessons, _lesson, scan_bytes=subject_bytes(taught))
    if model is None or len(taught) < FEWEST_MASKS:
        return model or generic_tissue_model()
    return calibrate(model, _spread(taught, MOST_TO_CALIBRATE))


def _lesson(item: Subject | tuple[int, Subject] | int) -> Scan:
    if isinstance(item, tuple):
        seed, subject = item
        return distorted(subject.load(), seed)
    return item.load() if isinstance(item, Subject) else practice_scan(item)


def _spread(subjects: Sequence[Subject], most: int) -> list[Subject]:
    """At most so many, evenly through the classes, whatever order the cohort is in."""
    ordered = sorted(subjects, key=lambda subject: (subject.label or "", subject.id))
    count = min(most, len(ordered))
    return [ordered[index * len(ordered) // count] for index in range(count)]
