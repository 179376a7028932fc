"""The fields that a model trains on and is tested on, kept only while they are needed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import xarray as xr

from ..anatomy.atlas import Atlas
from ..cohort import Cohort
from ..errors import SubjectError
from ..execution import workspace
from ..fields.compute import find_atlas, reads_masks, register_cohort, register_subjects
from ..storage import fingerprint
from .needs import require_room_to_fit

if TYPE_CHECKING:
    from .cardiac import CardiacClassifier


@contextmanager
def training_fields(
    model: "CardiacClassifier", cohort: Cohort, learn_tissues: bool = True, tested: int = 0
) -> Iterator[tuple[Atlas, xr.DataArray, list[SubjectError]]]:
    """Refuses at once if there is no room to fit them, and then to store `tested` subjects more."""
    anatomy = None if model.anatomy is None else find_atlas(model.anatomy)
    settings = {"preset": model.preset, "masks": model.masks, "controls": model.controls}
    subjects = [(subject.id, subject.label, subject.stamp) for subject in cohort]
    key = fingerprint(settings, subjects, learn_tissues, anatomy and anatomy.fingerprint)
    with workspace(key) as store:
        require_room_to_fit(model, cohort, store, len(cohort) + tested)
        yield register_cohort(
            cohort, store, anatomy=anatomy, learn_tissues=learn_tissues, **settings
        )


@contextmanager
def tested_fields(
    cohort: Cohort, atlas: Atlas, masks: str
) -> Iterator[tuple[xr.DataArray, list[SubjectError]]]:
    with workspace(fingerprint("tested", atlas.fingerprint, cohort.ids)) as store:
        yield register_subjects(cohort, atlas, store, reads_masks(masks, training=False))


@contextmanager
def fold_fields(
    template: "CardiacClassifier", train: Cohort, test: Cohort
) -> Iterator[tuple[Atlas, xr.DataArray, xr.DataArray, list[SubjectError]]]:
    """One fold's atlas, learned from `train` alone, both sets of fields, and the failures."""
    all_masked = template.masks == "use" and all(subject.has_masks for subject in (*train, *test))
    training = training_fields(template, train, not all_masked, len(test))
    with (
        training as (atlas, trained, train_failures),
        tested_fields(test, atlas, template.masks) as (tested, test_failures),
    ):
        yield atlas, trained, tested, train_failures + test_failures
