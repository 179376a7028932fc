"""The two ways to classify fields: the paper's, and ours. docs/classifier.md explains both."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real

from .errors import InputError
from .grid import Triple

CHOICES = {
    "selection": ("entropy", "binned", "none"),
    "kernel": ("linear", "rbf"),
    "interlace": (True, False),
    "indices": (True, False),
}


@dataclass(frozen=True)
class Preset:
    name: str
    field_shape: Triple
    """The grid that fields are stored on."""
    guided_without_masks: bool
    """Whether predicted tissue maps guide registration in a cohort that has no masks."""
    channels: tuple[str, ...] | None
    """What to derive from the fields and pool in regions. None: displacements, voxel by voxel."""
    layers: int
    filters: tuple[int, ...]
    """By layer, as are `windows`. Deeper layers repeat the last entry."""
    windows: tuple[Triple, ...]
    pool: Triple
    interlace: bool
    selection: str
    clusters: int
    ridge: float | str
    indices: bool
    kernel: str
    C: float

    def __post_init__(self) -> None:
        for name in ("layers", "clusters"):
            value = getattr(self, name)
            if not isinstance(value, Integral) or value < 1:
                raise InputError(f"{name} must be a whole number from 1 up, not {value!r}.")
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be one of {choices}, not {getattr(self, name)!r}.")
        if not isinstance(self.filters, Sequence) or not self.filters:
            raise InputError(f"filters must be a count for each layer, not {self.filters!r}.")
        if self.ridge != "auto" and not (isinstance(self.ridge, Real) and self.ridge >= 0):
            raise InputError(f"ridge must be 'auto', or a number from 0 up, not {self.ridge!r}.")
        if not (isinstance(self.C, Real) and self.C > 0):
            raise InputError(f"C must be a number above 0, not {self.C!r}.")

    @property
    def regional(self) -> bool:
        return self.channels is not None


PAPER = Preset(
    name="paper",
    field_shape=(100, 100, 64),
    guided_without_masks=False,
    channels=None,
    layers=5,
    filters=(5, 5, 15, 20, 25),
    windows=((3, 3, 6), (3, 3, 3)),
    pool=(2, 2, 2),
    interlace=True,
    selection="entropy",
    clusters=5,
    ridge=0.0,
    indices=False,
    kernel="rbf",
    C=1.0,
)

DEFAULT = Preset(
    name="default",
    field_shape=(96, 96, 16),
    guided_without_masks=True,
    channels=tuple(
        f"{when}_{quantity}"
        for quantity in ("volume", "radial", "circumferential")
        for when in ("ed", "es", "motion")
    ),
    layers=2,
    filters=(6, 6),
    windows=((5, 5, 1), (3, 3, 1)),
    pool=(2, 2, 1),
    interlace=False,
    selection="none",
    clusters=1,
    ridge="auto",
    indices=True,
    kernel="linear",
    C=0.2,
)

PRESETS = {preset.name: preset for preset in (DEFAULT, PAPER)}


def get_preset(name: str) -> Preset:
    if name not in PRESETS:
        raise InputError(f"There is no preset {name!r}. Choose {' or '.join(PRESETS)}.")
    return PRESETS[name]
