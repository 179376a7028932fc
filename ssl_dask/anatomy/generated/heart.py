"""One generated subject, as a scanner would record it, and a cohort of them on disk."""

import os
import zlib
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage

from ...cohort.geometry import RAS_LPS
from ...cohort.scan import MYOCARDIUM, Scan
from ...errors import InputError
from ...storage import locate, whole_folder
from .canvas import Canvas, Contrast
from .physiology import LABELS, draw_physiology
from .thorax import paint_thorax
from .tissues import paint_heart
from .ventricles import lv_length, shape_ventricles

FRAMES = (1, 12)
RECORD = "generated-subjects.txt"
"""Lists the folders that we wrote, which have the same names as real patients' folders."""
HEART_CENTRE, HEART_REACH = (-18.0, 0.0), 88.0


@dataclass(frozen=True, eq=False)
class GeneratedHeart:
    label: str
    scan: Scan
    """With masks, base first."""
    height: float
    weight: float
    lesion: np.ndarray | None
    """(phase, x, y, z), bool: the infarcted myocardium of a MINF heart."""


def generate_heart(
    label: str, seed: int, *, lesion_angle: float | None = None, rotation: float | None = None
) -> GeneratedHeart:
    """Generate a short-axis stack of a NOR, MINF, DCM, HCM or RV heart.

    `lesion_angle` places an infarct, in degrees: 0 is lateral, 90 inferior, 180 septal and 270
    anterior. `rotation` turns the scan in its plane, in degrees: at 0 the RV lies towards -x and
    the inferior wall towards +y. Both are random unless given.
    """
    rng = np.random.default_rng([seed, zlib.crc32(label.encode())])
    heart = draw_physiology(label, rng, lesion_angle)
    canvas = _plan_stack(rng, lv_length(heart) * max(heart.rv_reach, 1), rotation)
    window = canvas.window(*HEART_CENTRE, HEART_REACH)
    near = canvas.crop(window)
    phases = shape_ventricles(near, heart)

    masks = np.zeros((2, *canvas.x.shape), np.uint8)
    masks[:, *window] = [phase.labels for phase in phases]
    lesion = np.zeros(masks.shape, bool)
    lesion[:, *window] = [phase.lesion for phase in phases]
    lesion &= masks == MYOCARDIUM

    contrast = Contrast.draw(rng)
    thorax = paint_thorax(canvas, contrast, masks[0] > 0)
    signal = np.stack([thorax, thorax])
    signal[:, *window] = paint_heart(near, thorax[window], phases, contrast)

    images, masks, lesion = (
        np.ascontiguousarray(np.moveaxis(stack, 1, -1))
        for stack in (_acquire(canvas, signal), masks, lesion)
    )
    affine = np.diag([canvas.pixel, canvas.pixel, canvas.thickness, 1.0])
    scan = Scan(images, affine, masks, FRAMES)
    return GeneratedHeart(label, scan, heart.height, heart.weight, lesion if lesion.any() else None)


def _plan_stack(rng: np.random.Generator, length: float, rotation: float | None) -> Canvas:
    """Lay slices from about the base to past the apex, each in a breath-hold of its own."""
    pixel = round(rng.uniform(1.4, 2.0), 2)
    thickness = float(rng.choice([5, 6.5, 8, 10], p=[0.08, 0.12, 0.25, 0.55]))
    z = np.arange(rng.uniform(-9, 7), length + rng.uniform(-3, 14), thickness, dtype=np.float32)
    z = z[:, None, None]
    anyhow = rng.uniform(0, 360)
    turn = np.radians(anyhow if rotation is None else rotation)
    cos, sin = float(np.cos(turn)), float(np.sin(turn))

    def axis() -> np.ndarray:
        count = round(rng.uniform(230, 260) / pixel)
        breath = rng.normal(0, rng.uniform(0.2, 1.6), z.shape) + rng.normal(0, 0.05) * (z - 45)
        positions = (np.arange(count) - count / 2) * pixel + rng.uniform(-20, 20) + breath
        return positions.astype(np.float32)

    rows, columns = axis().swapaxes(1, 2), axis()
    x, y = rows * cos + columns * sin - 10, columns * cos - rows * sin
    return Canvas(x, y, z, pixel, thickness, rng)


def _acquire(canvas: Canvas, signal: np.ndarray) -> np.ndarray:
    """Add the scanner: a magnitude image with finite resolution, coil shading and noise."""
    rng = canvas.rng
    gain = np.exp(rng.uniform(0.04, 0.22) * canvas.noise(90, 120))
    gain *= rng.normal(1, 0.04, canvas.z.shape).astype(np.float32)
    images = np.abs(signal) * gain
    noise = rng.random(images.shape, dtype=np.float32) - 0.5
    images += rng.uniform(0.02, 0.14) * noise
    blur = rng.uniform(0.04, 0.24)
    for axis in (2, 3):
        images = ndimage.correlate1d(images, [blur, 1 - 2 * blur, blur], axis)
    return np.rint(np.abs(images) ** rng.uniform(0.8, 1.2) * rng.uniform(150, 900))


def write_generated_cohort(
    directory: str | os.PathLike[str], per_class: int = 6, seed: int = 0
) -> Path:
    """Write `per_class` hearts of each class, with their masks, in ACDC's layout.

    An earlier generated cohort in `directory` is replaced. Anything else there is refused.
    """
    if per_class < 1:
        raise InputError(f"per_class must be at least 1, not {per_class}.")
    directory = Path(locate(directory))
    record = directory / RECORD
    earlier = [RECORD, *record.read_text().split()] if record.is_file() else []
    seeds = np.random.SeedSequence(seed).generate_state(per_class).tolist()
    names = [f"patient{number + 1:03d}" for number in range(per_class * len(LABELS))]
    with whole_folder(directory, earlier) as folder:
        for name, (heart_seed, label) in zip(names, product(seeds, LABELS), strict=True):
            _write_subject(folder / name, generate_heart(label, heart_seed))
        (folder / RECORD).write_text("\n".join(names) + "\n")
    return directory


def _write_subject(folder: Path, heart: GeneratedHeart) -> None:
    folder.mkdir()
    scan = heart.scan
    assert scan.masks is not None
    ras = RAS_LPS @ scan.affine
    for frame, image, mask in zip(FRAMES, scan.images.astype(np.int16), scan.masks, strict=True):
        for suffix, voxels in (("", image), ("_gt", mask)):
            path = folder / f"{folder.name}_frame{frame:02d}{suffix}.nii.gz"
            nibabel.save(nibabel.Nifti1Image(voxels, ras), path)
    (folder / "Info.cfg").write_text(
        f"ED: {FRAMES[0]}\nES: {FRAMES[1]}\nGroup: {heart.label}\nHeight: {heart.height:.1f}\n"
        f"NbFrame: 30\nWeight: {heart.weight:.1f}\n"
    )
