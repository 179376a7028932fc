"""Channels derived from the fields: what the deformation does to the tissue, not where it puts it.

Each is zero for a heart that equals the atlas.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .space import FieldSpace

ED, ES = 0, 1
SMALLEST_RATIO = 0.05
"""Fields made elsewhere may fold, and a logarithm needs a floor."""


@dataclass(frozen=True)
class Channel:
    name: str
    quantity: str | int
    """A property of `Deformation`, or the axis of a displacement."""
    phase: int
    """The atlas that it lies on."""
    motion: bool = False
    """Whether it is the change from ED to ES, carried to the ED atlas."""


def name_channels(names: tuple[str, ...], space: FieldSpace) -> list[Channel]:
    """The preset's channels. With no outline to define the wall, displacements and volume."""
    if space.tissue is None:
        directions, *_, phases = space.shape
        quantities: list[tuple[str | int, str]] = [*enumerate(space.directions)]
        if directions == 3:
            quantities.append(("volume", "volume"))
        return [
            Channel(f"{space.phases[phase].lower()}_{name}", quantity, phase)
            for phase in range(phases)
            for quantity, name in quantities
        ]
    parts = (name.split("_", 1) for name in names)
    return [
        Channel(f"{when}_{quantity}", quantity, ES if when == "es" else ED, when == "motion")
        for when, quantity in parts
    ]


class Deformation:
    """Log stretches of one phase's (direction, subject, x, y, z) displacements."""

    def __init__(self, displacement: np.ndarray, space: FieldSpace, phase: int) -> None:
        self.displacement = np.ascontiguousarray(displacement)
        self.space = space
        self.phase = phase

    def quantity(self, name: str | int) -> np.ndarray:
        return self.displacement[name] if isinstance(name, int) else getattr(self, name)

    @cached_property
    def volume(self) -> np.ndarray:
        (a, b, c), (d, e, f), (g, h, i) = ([self._slope(m, n) for n in range(3)] for m in range(3))
        return _log(a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g))

    @cached_property
    def area(self) -> np.ndarray:
        """Within the slices, where scans are sharp."""
        (a, b), (c, d) = self._in_plane
        return _log(a * d - b * c)

    @cached_property
    def circumferential(self) -> np.ndarray:
        (a, b), (c, d) = self._in_plane
        x, y = self.space.outwards[self.phase]
        return _log(np.sqrt((b * x - a * y) ** 2 + (d * x - c * y) ** 2))

    @cached_property
    def radial(self) -> np.ndarray:
        """Across the wall. As area over circumference, it is blind to shear."""
        return self.area - self.circumferential

    @cached_property
    def _in_plane(self) -> list[list[np.ndarray]]:
        return [[self._slope(m, n) for n in range(2)] for m in range(2)]

    def _slope(self, component: int, axis: int) -> np.ndarray:
        values = self.displacement[component]
        if values.shape[axis + 1] == 1:
            return np.full_like(values, component == axis)
        slope = np.gradient(values, self.space.grid.spacing[axis], axis=axis + 1)
        return slope + 1 if component == axis else slope


def _log(ratio: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(ratio, SMALLEST_RATIO))


def derive_channels(batch: np.ndarray, channels: list[Channel], space: FieldSpace) -> np.ndarray:
    """From (subject, direction, x, y, z, phase) to (subject, channel, x, y, z, 1), in the box."""
    with np.errstate(invalid="ignore", over="ignore"):
        batch, space = space.coarsen(batch), space.coarse
        boxed = batch[:, :, *space.box].swapaxes(0, 1)
        phases = [Deformation(boxed[..., phase], space, phase) for phase in range(batch.shape[-1])]
        derived = np.empty((len(batch), len(channels), *boxed.shape[2:5], 1), np.float32)
        for index, channel in enumerate(channels):
            values = phases[channel.phase].quantity(channel.quantity)
            if channel.motion:
                later = phases[ES].quantity(channel.quantity).reshape(len(batch), -1)
                values = later.take(space.systolic_voxels, axis=1) - values
            derived[:, index, ..., 0] = values
        # The Saab layers name a subject with a NaN, which the box or a floor might have hidden.
        derived[~np.isfinite(batch.reshape(len(batch), -1).sum(axis=1))] = np.nan
    return derived
