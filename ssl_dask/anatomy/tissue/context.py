"""What a stage knows about a voxel: neighbourhoods of the images and of the last stage's maps.

Neighbourhoods are read in a frame that points away from the LV's centre and towards the RV. A wall
then looks the same all the way round, however the scan is turned or mirrored.
"""

from dataclasses import dataclass

import numpy as np

from ssl_dask.anatomy import landmarks
from ssl_dask.anatomy.tissue.view import PIXEL, SIZE, View, at_level, centred_axis, level_axes
from ssl_dask.jit import kernel

LEVELS = 4
REACH = 110.0
NEIGHBOUR_GAP = 9.0
SETTLED = 0.98
ZOOM = 0.2
SHEAR = 0.2
FACT_NOISE = 0.15
LIGHT = 0.2
OWN, AROUND = slice(0, 1), slice(1, 4)


@dataclass(frozen=True)
class Window:
    level: int
    slices: slice
    """Of: the voxel's own slice, the other phase's, and the next towards the base and the apex."""
    radial: int
    tangential: int
    step: float = 1.0

    @property
    def taps(self) -> np.ndarray:
        axes = centred_axis(self.radial, self.step), centred_axis(self.tangential, self.step)
        return np.array(np.meshgrid(*axes), np.float32).reshape(2, -1)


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
        self.images = _pyramid(view.images, 0)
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
        """A row for each voxel. With `random`, each is of a slightly different heart, to train on."""

        def jitter(spread: float, *shape: int) -> np.ndarray:
            size = (*shape, len(voxels))
            return random.uniform(-spread, spread, size) if random else np.zeros(size)

        size = len(self.axis)
        plane, i, j = np.unravel_index(voxels, (len(self.neighbours), size, size))
        points = np.array([self.axis[i], self.axis[j]])
        outwards = points - np.tile(self.marks.centres.T, 2)[:, plane]
        radius = np.hypot(*outwards) + 1e-6
        (x, y), (rv_x, rv_y) = outwards / radius, self.marks.towards_rv
        cosine, sine = x * rv_x + y * rv_y, x * rv_y - y * rv_x
        turn = np.sign(sine)
        zoom = np.exp(jitter(ZOOM))
        frames = (np.array([x, y, -turn * y, turn * x]) + jitter(SHEAR, 4)) * zoom
        frames = np.ascontiguousarray(frames.T, np.float32)
        facts = self.slice_facts[plane]
        place = [radius / 40 / zoom, cosine + jitter(SHEAR), np.abs(sine + jitter(SHEAR))]
        if self.tissues:
            place += [np.tanh((radius / 40 - facts[:, ring]) * 5) for ring in (0, 1)]
        readings = [(self.images, window, 1) for window in IMAGE_WINDOWS]
        readings += [(self.tissues, window, 3) for window in TISSUE_WINDOWS if self.tissues]
        tables = [self._planes(window, channels) for _, window, channels in readings]
        widths = [t.shape[1] * w.radial * w.tangential for t, (_, w, _) in zip(tables, readings)]
        starts = np.cumsum([len(place) + facts.shape[1], *widths])
        rows = np.empty((len(voxels), starts[-1]), np.float32)
        facts[:, :3] /= zoom[:, None]
        rows[:, : starts[0]] = np.column_stack(
            [*place, facts + jitter(FACT_NOISE, facts.shape[1]).T]
        )
        for (pyramid, window, _), table, start in zip(readings, tables, starts, strict=False):
            count = SIZE >> window.level
            pixels = points / np.float32(PIXEL * 2**window.level) + np.float32((count - 1) / 2)
            maps = pyramid[window.level].reshape(-1, count, count)
            read_windows(maps, table, plane.copy(), pixels, frames, window.taps, rows, start)
        if random:
            light = rows[:, starts[0] : starts[len(IMAGE_WINDOWS)]]
            light *= (1 + jitter(LIGHT)[:, None] * (1.5 - light)).astype(np.float32)
            light *= (1 + jitter(LIGHT)[:, None]).astype(np.float32)
        return rows

    def _planes(self, window: Window, channels: int) -> np.ndarray:
        """For each (phase, z), the planes of a (channel, phase, z) stack that a window reads."""
        planes = self.neighbours[:, window.slices]
        return np.hstack([planes + channel * len(planes) for channel in range(channels)])

    def _slice_facts(self, gap: float) -> np.ndarray:
        """For each (phase, z): its tissues' sizes and brightness, and its place in the stack."""
        planes = np.arange(len(self.neighbours))
        height = (planes % (len(planes) // 2) - self.marks.middle) * self.marks.towards_apex * gap
        facts = [height / 40, *(planes == self.neighbours[:, 2:].T)]
        if not self.tissues:
            return np.column_stack(facts)
        maps = self.tissues[1].reshape(3, len(planes), -1)
        rv, wall, cavity = maps.sum(axis=-1) * (2 * PIXEL) ** 2
        radii = np.sqrt(np.array([cavity, cavity + wall, rv]) / np.pi) / 40
        light = (maps * self.images[1].reshape(len(planes), -1)).sum(-1) / (maps.sum(-1) + 1)
        changes = radii[:, self.neighbours[:, AROUND].T] - radii[:, None]
        return np.column_stack([*radii, *light, *changes.reshape(9, -1), *facts])


def _pyramid(slices: np.ndarray, finest: int) -> dict[int, np.ndarray]:
    levels = {}
    for level in range(finest, LEVELS):
        levels[level] = slices = at_level(slices, level)
    return levels


def _neighbours(depth: int, towards_apex: int) -> np.ndarray:
    """The planes that Window.slices chooses among. A stack's end is its own neighbour."""
    phase, z = np.divmod(np.arange(2 * depth), depth)
    base, apex = (np.clip(z + way * towards_apex, 0, depth - 1) for way in (-1, 1))
    own, other = phase * depth, (1 - phase) * depth
    return np.column_stack([own + z, other + z, own + base, own + apex])


@kernel
def read_windows(
    maps: np.ndarray,
    table: np.ndarray,
    planes: np.ndarray,
    pixels: np.ndarray,
    frames: np.ndarray,
    taps: np.ndarray,
    rows: np.ndarray,
    start: int,
) -> None:
    """Interpolate a turned window round each pixel, in each of its planes, into rows[:, start:]."""
    size, count = np.uint32(maps.shape[1]), taps.shape[1]
    one, last = np.uint32(1), np.float32(maps.shape[1] - 1.001)
    flat = maps.reshape(maps.shape[0], -1)
    corners, shares = np.empty(count, np.uint32), np.empty((2, count), np.float32)
    for row in range(len(planes)):
        xx, xy, yx, yy = frames[row, 0], frames[row, 1], frames[row, 2], frames[row, 3]
        centre_x, centre_y = pixels[0, row], pixels[1, row]
        for tap in range(count):
            x = min(max(centre_x + taps[0, tap] * xx + taps[1, tap] * yx, np.float32(0)), last)
            y = min(max(centre_y + taps[0, tap] * xy + taps[1, tap] * yy, np.float32(0)), last)
            i, j = np.floor(x), np.floor(y)
            corners[tap] = np.uint32(i * np.float32(size) + j)
            shares[0, tap], shares[1, tap] = x - i, y - j
        column = np.uint64(start)
        for entry in range(table.shape[1]):
            plane = np.uint32(table[planes[row], entry])
            for tap in range(count):
                at, across = corners[tap], shares[1, tap]
                a, b = flat[plane, at], flat[plane, at + one]
                c, d = flat[plane, at + size], flat[plane, at + size + one]
                low, high = a + across * (b - a), c + across * (d - c)
                rows[row, column] = low + shares[0, tap] * (high - low)
                column += np.uint64(1)
