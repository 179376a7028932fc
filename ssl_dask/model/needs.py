"""Whether a fit from scans has room, judged before its first scan is read."""

from collections import Counter
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from ..anatomy.pose import HEART_GRID
from ..cohort import Cohort, subject_bytes
from ..cohort.scan import MYOCARDIUM, PHASES
from ..execution import Needs, require_room
from ..fields.schema import DIRECTIONS
from ..presets import get_preset
from ..supervised import SSLClassifier
from ..supervised.space import FieldSpace

if TYPE_CHECKING:
    from .cardiac import CardiacClassifier

# The box of a healthy adult's ventricles, in mm, which stands in for an atlas not yet built.
USUAL_HEART = (110.0, 90.0, 85.0)


def require_room_to_fit(model: "CardiacClassifier", cohort: Cohort, store: str, rows: int) -> None:
    """For registering `rows` subjects into `store`, and fitting the classifier on the cohort."""
    grid = HEART_GRID.with_shape(get_preset(model.preset).field_shape)
    outline = np.zeros((*grid.shape, len(PHASES)), np.uint8)
    outline[*map(slice, np.divide(USUAL_HEART, grid.spacing).astype(int))] = MYOCARDIUM
    space = FieldSpace(grid, DIRECTIONS, PHASES, None, outline)

    description = f"Fitting {len(cohort):,} subjects"
    classifier, needs = model.new_classifier(), Needs(task=0)
    counts = list(Counter(filter(None, cohort.labels)).values())
    if isinstance(classifier, SSLClassifier) and counts:
        needs = classifier.needs(space, len(cohort), counts)
    require_room(needs, description, store, rows * 4 * prod(space.shape))
    require_room(Needs(subject_bytes(cohort)), description)
