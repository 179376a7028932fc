"""The cascade: each stage classifies the voxels that the last one left in doubt, more finely."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...cohort import Scan, scan_fingerprint
from ...cohort.scan import RV
from ...errors import SubjectError
from ...execution import map_items
from ...execution.memory import fit_threads
from ...storage import storable
from .cleanup import ventricles_only
from .context import Context
from .network import Network, pack, train_network
from .view import View, at_level, level_of, view_scan

STAGE_LEVELS = (2, 2, 1, 1, 0, 0)
"""Each stage's pixel, as a power of two times 1.6 mm."""
VOXELS_A_SCAN = 2500
SHADING = 0.2
SPOILING = np.array([1.5, 0.75, 0.75]).reshape(3, 1, 1, 1, 1)
"""The spread of the shifts in each tissue's log odds."""
ROWS_AT_ONCE = 4096
STAGE_BYTES = 100 << 20
LESSON_BYTES = 3 << 20


@storable("tissue-model")
@dataclass(frozen=True, eq=False)
class TissueModel:
    stages: tuple[Network, ...]
    levels: tuple[int, ...]
    scans: tuple[str, ...] = ()
    """The fingerprints of the scans that it learned from."""

    @property
    def parameters(self) -> int:
        return sum(a.size for stage in self.stages for a in (*stage.weights, *stage.biases))

    def outline(self, scan: Scan) -> tuple[np.ndarray, float]:
        """Masks for a scan, and the mean probability of the labels within them."""
        view, tissues = view_scan(scan), None
        for network, level in zip(self.stages, self.levels, strict=True):
            tissues = _classify(Context(view, tissues, level), network)
        assert tissues is not None
        heart = ventricles_only(tissues)
        tissues *= heart
        return view.masks_of(tissues), float(tissues.max(axis=0).sum() / max(heart.sum(), 1))

    def calibrated(self, indices: dict[str, float]) -> dict[str, float]:
        """The indices of one of its outlines. With no masks to match, they stay as they are."""
        return indices


@dataclass(frozen=True, eq=False)
class _Lesson:
    """A training scan on its way through the cascade. Small, since all are held at once."""

    seed: int
    scan: str
    view: View
    labels: np.ndarray
    tissues: np.ndarray | None = None


def fit_tissue_model(
    items: Sequence[Any],
    load: Callable[[Any], Scan],
    levels: tuple[int, ...] = STAGE_LEVELS,
    voxels_a_scan: int = VOXELS_A_SCAN,
    scan_bytes: int = STAGE_BYTES,
) -> TissueModel | None:
    """Learn from the scans with masks that `load` gives. None if it could give none of them."""
    fit_threads(STAGE_BYTES, LESSON_BYTES * len(items), "Learning the tissue model")
    lessons = map_items(
        _prepare, list(enumerate(items)), load, description="Reading masks", task_bytes=scan_bytes
    )
    lessons = [lesson for lesson in lessons if not isinstance(lesson, SubjectError)]
    if not lessons:
        return None
    stages: list[Network] = []
    for number in range(len(levels)):
        description = f"Tissue model, stage {number + 1} of {len(levels)}"
        plan = (stages, levels, voxels_a_scan)
        drawn = map_items(_draw, lessons, *plan, description=description, task_bytes=STAGE_BYTES)
        lessons, examples = map(list, zip(*drawn, strict=True))
        # For the whitened copy. LESSON_BYTES counts the examples themselves.
        training_bytes = sum(features.nbytes for features, _ in examples)
        stages += map_items(
            train_network, [examples], description=description, task_bytes=training_bytes
        )
        del drawn, examples
    return TissueModel(tuple(stages), levels, tuple(lesson.scan for lesson in lessons))


def _prepare(numbered: tuple[int, Any], load: Callable[[Any], Scan]) -> _Lesson:
    number, item = numbered
    scan = load(item)
    view = view_scan(scan)
    assert scan.masks is not None
    labels = view.labels_of(scan.masks)
    if number % 2:
        view, labels = _lengthened(view, labels)
    return _Lesson(number, scan_fingerprint(scan), view, labels)


def _lengthened(view: View, labels: np.ndarray) -> tuple[View, np.ndarray]:
    """The stack, longer at each end where a phase already shows no LV.

    Many sites scan well into the atria. A training set that stops at the base must still teach that
    they are not the ventricles.
    """
    images = view.images
    for end in (0, -1):
        empty = np.flatnonzero((labels[:, end] <= RV).all(axis=(1, 2)))
        if len(empty):
            first, last = empty[0], empty[-1]
            extra = [images[first, end], np.roll(images[last, end], (1, 1), (0, 1))]
            at = images.shape[1] if end else 0
            images, labels = np.insert(images, at, extra, 1), np.insert(labels, at, 0, 1)
    return replace(view, images=images), labels


def _draw(
    lesson: _Lesson, stages: list[Network], levels: tuple[int, ...], count: int
) -> tuple[_Lesson, tuple[np.ndarray, np.ndarray]]:
    """Take a lesson through the newest stage, and draw the next stage's training voxels."""
    tissues = None
    if stages:
        last = None if lesson.tissues is None else lesson.tissues / np.float32(255)
        tissues = _classify(Context(lesson.view, last, levels[len(stages) - 1]), stages[-1])
        # The last maps are the largest, and no later draw needs them.
        is_last = len(stages) + 1 == len(levels)
        kept = None if is_last else (tissues * 255 + 0.5).astype(np.uint8)
        lesson = replace(lesson, tissues=kept)
    level = levels[len(stages)]
    random = np.random.default_rng([lesson.seed, len(stages)])
    spoiled = None if tissues is None else _spoiled(tissues, random)
    context = Context(_shaded(lesson.view, random), spoiled, level)
    voxels = np.sort(random.permutation(context.undecided())[:count])
    features = context.features(voxels, random)
    step = 2**level
    # A coarse pixel's centre lies between fine ones: take either neighbour.
    i, j = (step - random.integers(0, 2, 2)) // 2
    labels = lesson.labels[..., i::step, j::step]
    return lesson, (pack(features), labels.reshape(-1)[voxels])


def _shaded(view: View, random: np.random.Generator) -> View:
    """The view as other coils might have lit it."""
    gain = np.exp(at_level(random.normal(0, SHADING, (5, 5)), 0))
    return replace(view, images=np.minimum(view.images * gain, 255).astype(np.uint8))


def _spoiled(tissues: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The maps with their odds shifted, patch by patch.

    A stage does better on its own training scans than on new ones. Left as they are, its maps would
    teach the next stage to trust them too much.
    """
    knots = random.normal(size=(*tissues.shape[:3], 5, 5)) + random.normal(size=(3, 1, 1, 5, 5))
    weighted = tissues * np.exp(at_level(knots * SPOILING, level_of(tissues)))
    return weighted / (weighted.sum(axis=0) + np.maximum(1 - tissues.sum(axis=0), 1e-3))


def _classify(context: Context, network: Network) -> np.ndarray:
    voxels = context.undecided()
    tissues = context.prior.reshape(3, -1)
    for start in range(0, len(voxels), ROWS_AT_ONCE):
        block = voxels[start : start + ROWS_AT_ONCE]
        tissues[:, block] = network.activations(context.features(block))[-1][:, 1:].T
    return context.prior
