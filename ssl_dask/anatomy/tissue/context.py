"""What a stage knows about a voxel: neighbourhoods of the images and of the last stage's maps.

Neighbourhoods are read in a frame that points away from the LV's centre and towards the RV. A wall
then looks the same all the way round, however the scan is turned or mirrored.
"""

import numpy as np

from .. import landmarks
from .view import BRIGHTEST, PIXEL, View, at_level, level_axes
from .windows import AROUND, OWN, Places, Window

LEVELS = 4
# In mm: how far the first stage looks, how far apart slices are read, and the features' unit.
REACH, NEIGHBOUR_GAP, UNIT = 110.0, 9.0, 40.0
SETTLED = 0.98
# How far training voxels are altered. Without that, a stage learns its few scans by heart.
ZOOM, SHEAR, LIGHT, FACT_NOISE = 0.2, 0.2, 0.2, 0.15
# And how far their LV's centre is moved, in mm, by level. A weak LV puts the first guess in the RV.
FIRST_DOUBT, DOUBT = 45.0, (1.0, 5.0, 20.0)

IMAGE_WINDOWS = (
    Window(0, OWN, 7, 3),
    Window(1, OWN, 5, 5),
    Window(2, OWN, 5, 5),
    Window(3, OWN, 5, 5),
    Window(1, AROUND, 5, 1),
    Window(2, AROUND, 3, 3),
    Window(3, AROUND, 3, 3, 1.5),
)
TISSUE_WINDOWS = (
    Window(1, OWN, 5, 3, 1.2),
    Window(3, OWN, 3, 3),
    Window(1, AROUND, 3, 1, 2.0),
)


class Context:
    """One stage's features for any voxels of a view. `tissues` is None in the first stage."""

    def __init__(self, view: View, tissues: np.ndarray | None, level: int) -> None:
        self.axis = level_axes(level)[0].astype(np.float32)
        self.images = _pyramid(view.light, 0)
        self.doubt = FIRST_DOUBT if tissues is None else DOUBT[level]
        depth = view.images.shape[1]
        if tissues is None:
            self.marks = landmarks.from_motion(self.images[2], level_axes(2))
            self.tissues = {}
            self.prior = np.zeros((3, 2, depth, len(self.axis), len(self.axis)), np.float32)
        else:
            self.tissues = _pyramid(tissues, 1)
            # Squaring keeps faint false alarms from pulling at the landmarks.
            self.marks = landmarks.from_tissues((self.tissues[1] ** 2).sum(axis=1), level_axes(1))
            self.prior = at_level(tissues, level).copy()
        self.neighbours = _neighbours(
            depth, self.marks.towards_apex * max(1, round(NEIGHBOUR_GAP / view.slice_gap))
        )
        self.slice_facts = self._slice_facts(view.slice_gap)

    def undecided(self) -> np.ndarray:
        """Flat indices into (phase, z, x, y) of the voxels that this stage has to classify."""
        if not self.tissues:
            within = np.hypot(self.axis[:, None], self.axis) < REACH
            return np.flatnonzero(np.broadcast_to(within, self.prior.shape[1:]))
        certainty = np.maximum(self.prior.max(axis=0), 1 - self.prior.sum(axis=0))
        return np.flatnonzero(certainty < SETTLED)

    def features(self, voxels: np.ndarray, random: np.random.Generator | None = None) -> np.ndarray:
        """A row for each voxel. With `random`, each is of a slightly altered heart, to train on."""

        def jitter(spread: float, *shape: int) -> np.ndarray:
            size = (*shape, len(voxels))
            return random.uniform(-spread, spread, size) if random else np.zeros(size)

        planes, i, j = np.unravel_index(voxels, (len(self.neighbours), *self.prior.shape[-2:]))
        points = np.array([self.axis[i], self.axis[j]])
        outwards = points - np.tile(self.marks.centres.T, 2)[:, planes] + jitter(self.doubt, 2)
        distance = np.hypot(*outwards) + 1e-6
        (x, y), (rv_x, rv_y) = outwards / distance, self.marks.towards_rv
        cosine, sine = x * rv_x + y * rv_y, x * rv_y - y * rv_x
        turn, radius, zoom = np.sign(sine), distance / UNIT, np.exp(jitter(ZOOM))
        frames = (np.array([x, y, -turn * y, turn * x]) + jitter(SHEAR, 4)) * zoom
        places = Places(planes.copy(), points, frames.T.astype(np.float32, "C"), self.neighbours)

        facts = self.slice_facts[:, planes]
        position = [radius / zoom, cosine + jitter(SHEAR), np.abs(sine + jitter(SHEAR))]
        if self.tissues:
            position += [np.tanh((radius - ring) * 5) for ring in facts[:2]]
            facts[:3] /= zoom
        scalars = np.vstack([position, facts + jitter(FACT_NOISE, len(facts))])

        tissue_windows = TISSUE_WINDOWS if self.tissues else ()
        width = sum(window.width for window in (*IMAGE_WINDOWS, *tissue_windows * 3))
        rows = np.empty((len(voxels), len(scalars) + width), np.float32)
        column = len(scalars)
        rows[:, :column] = scalars.T
        for window in IMAGE_WINDOWS:
            column = window.read(self.images[window.level], places, rows, column)
        if random:
            light = rows[:, len(scalars) : column]
            contrast, gain = jitter(LIGHT, 2).astype(np.float32)[..., None]
            light *= (1 + contrast * (BRIGHTEST - light)) * (1 + gain)
        for window in tissue_windows:
            column = window.read(self.tissues[window.level], places, rows, column)
        return rows

    def _slice_facts(self, gap: float) -> np.ndarray:
        """(fact, plane): each slice's tissues' sizes and brightness, and its place in the stack."""
        planes = np.arange(len(self.neighbours))
        height = (planes % (len(planes) // 2) - self.marks.middle) * self.marks.towards_apex * gap
        facts = [height / UNIT, *(planes == self.neighbours[:, 2:].T)]
        if not self.tissues:
            return np.array(facts)
        maps = self.tissues[1].reshape(3, len(planes), -1)
        rv, wall, cavity = maps.sum(axis=-1) * (2 * PIXEL) ** 2
        radii = np.sqrt(np.array([cavity, cavity + wall, rv]) / np.pi) / UNIT
        light = (maps * self.images[1].reshape(len(planes), -1)).sum(-1) / (maps.sum(-1) + 1)
        changes = radii[:, self.neighbours[:, AROUND].T] - radii[:, None]
        return np.array([*radii, *light, *changes.reshape(9, -1), *facts])


def _pyramid(slices: np.ndarray, finest: int) -> dict[int, np.ndarray]:
    levels = {}
    for level in range(finest, LEVELS):
        levels[level] = slices = at_level(slices, level)
    return levels


def _neighbours(depth: int, towards_apex: int) -> np.ndarray:
    """As in Places. A stack's end is its own neighbour."""
    phase, z = np.divmod(np.arange(2 * depth), depth)
    base, apex = (np.clip(z + way * towards_apex, 0, depth - 1) for way in (-1, 1))
    own, other = phase * depth, (1 - phase) * depth
    return np.column_stack([own + z, other + z, own + base, own + apex])
