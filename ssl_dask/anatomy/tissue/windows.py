"""Reading a turned window of a stack round each of many points."""

from dataclasses import dataclass

import numpy as np

from ...jit import kernel
from .view import PIXEL, centred_axis

OWN, AROUND = slice(0, 1), slice(1, 4)


@dataclass(frozen=True)
class Places:
    planes: np.ndarray
    """Each point's flat (phase, z) index."""
    points: np.ndarray
    """(2, point), in the view's mm."""
    frames: np.ndarray
    """(point, 4): the radial unit vector, then the tangential one."""
    neighbours: np.ndarray
    """For each plane: itself, the other phase's, and the next towards the base and the apex."""


@dataclass(frozen=True)
class Window:
    level: int
    slices: slice
    """Which of `Places.neighbours` it reads."""
    radial: int
    tangential: int
    step: float = 1.0
    """Between taps, in the level's pixels."""

    @property
    def width(self) -> int:
        """The values that it reads from each channel."""
        return self.radial * self.tangential * (self.slices.stop - self.slices.start)

    def read(self, stack: np.ndarray, places: Places, rows: np.ndarray, start: int) -> int:
        """Fill `rows` from column `start`, from ([channel,] phase, z, x, y). Returns the end."""
        size, count = stack.shape[-1], len(places.neighbours)
        maps = stack.reshape(-1, size, size)
        firsts = range(0, len(maps), count)
        table = np.hstack([places.neighbours[:, self.slices] + first for first in firsts])
        pixels = places.points / np.float32(PIXEL * 2**self.level) + np.float32((size - 1) / 2)
        axes = centred_axis(self.radial, self.step), centred_axis(self.tangential, self.step)
        taps = np.array(np.meshgrid(*axes), np.float32).reshape(2, -1)
        _read(maps, table, places.planes, pixels, places.frames, taps, rows, start)
        return start + self.width * len(firsts)


@kernel
def _read(
    maps: np.ndarray,
    table: np.ndarray,
    planes: np.ndarray,
    pixels: np.ndarray,
    frames: np.ndarray,
    taps: np.ndarray,
    rows: np.ndarray,
    start: int,
) -> None:
    """Bilinear. Unsigned indices spare numba its checks for negative ones."""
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
