"""The two ways to classify fields: the paper's, and ours. docs/classifier.md explains both."""

from dataclasses import dataclass

from .errors import InputError

Triple = tuple[int, int, int]


@dataclass(frozen=True)
class Preset:
    name: str
    field_shape: Triple
    """The grid that fields are stored on."""
    channels: tuple[str, ...] | None
    """The quantities derived from the fields. None: the displacements themselves."""
    layers: int
    filters: tuple[int, ...]
    """By layer, as are `windows`. Deeper layers repeat the last entry."""
    windows: tuple[Triple, ...]
    pool: Triple
    interlace: bool
    regional: bool
    """Whether LAG sees each map's mean and spread in the atlas's regions, or its every voxel."""
    selection: str
    clusters: int
    ridge: float | str
    indices: bool
    kernel: str
    C: float


PAPER = Preset(
    name="paper",
    field_shape=(100, 100, 64),
    channels=None,
    layers=5,
    filters=(5, 5, 15, 20, 25),
    windows=((3, 3, 6), (3, 3, 3)),
    pool=(2, 2, 2),
    interlace=True,
    regional=False,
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
    channels=("volume", "radial_strain", "radial_displacement"),
    layers=2,
    filters=(4, 4),
    windows=((3, 3, 1), (3, 3, 3)),
    pool=(2, 2, 1),
    interlace=False,
    regional=True,
    selection="none",
    clusters=1,
    ridge="auto",
    indices=True,
    kernel="linear",
    C=1.0,
)

PRESETS = {preset.name: preset for preset in (DEFAULT, PAPER)}


def get_preset(name: str) -> Preset:
    if name not in PRESETS:
        raise InputError(f"There is no preset {name!r}. Choose {' or '.join(PRESETS)}.")
    return PRESETS[name]
