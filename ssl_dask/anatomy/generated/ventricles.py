"""The shapes of both ventricles at ED and ES."""

from dataclasses import dataclass

import numpy as np

from ...cohort.scan import LV, MYOCARDIUM, RV
from .canvas import Canvas, inside
from .physiology import Physiology

ANGLES = np.linspace(-np.pi, np.pi, 180, endpoint=False, dtype=np.float32)
SEPTUM, OUTFLOW = np.pi, -2.3
APEX_WALL = 6.0


@dataclass(frozen=True)
class Ventricles:
    """One phase. The outlines are distances in mm within the slice, negative inside."""

    endocardium: np.ndarray
    epicardium: np.ndarray
    rv: np.ndarray
    """The RV's free wall, carried on through the LV."""
    radius: np.ndarray
    """The LV cavity's, for each slice."""
    edge: np.ndarray
    """How far each slice's thickness smears the walls, which slope towards the apex."""
    lv_share: np.ndarray
    """How much of each slice lies below the mitral valve."""
    rv_share: np.ndarray
    lesion: np.ndarray

    @property
    def labels(self) -> np.ndarray:
        labels = np.zeros(self.rv.shape, np.uint8)
        labels[(self.rv < 0) & (self.epicardium >= 0) & (self.rv_share > 0.5)] = RV
        labels[(self.epicardium < 0) & (self.lv_share > 0.5)] = MYOCARDIUM
        labels[(self.endocardium < 0) & (self.lv_share > 0.5)] = LV
        return labels


def lv_length(heart: Physiology) -> float:
    """From the base to the cavity's apex at ED, for a cavity that fills 0.7 of its cylinder."""
    return float((4 * heart.elongation**2 * heart.lv_edv / (0.7 * np.pi)) ** (1 / 3))


def sector(angle: float, half_width: float) -> np.ndarray:
    """Over ANGLES: 1 around `angle`, falling smoothly through a half at `half_width`."""
    away = np.abs((ANGLES - angle + np.pi) % (2 * np.pi) - np.pi)
    return 0.5 - 0.5 * np.tanh(4 * (away / half_width - 1))


def _profile(depth: np.ndarray, bluntness: float) -> np.ndarray:
    """A ventricle's relative radius, from its base (depth 0) to its apex (depth 1)."""
    below, above = ((depth - 0.2) / 0.8).clip(0, 1), ((0.2 - depth) / 0.2).clip(0, 1.5)
    return np.sqrt(1 - below**bluntness) * (1 - 0.07 * above**2)


def _ripple(rng: np.random.Generator, depth: np.ndarray, size: float) -> np.ndarray:
    """A smooth random factor near 1 for each slice and angle."""
    ripple = np.ones((len(depth), 1, len(ANGLES)), np.float32)
    for order in range(1, 6):
        phase = rng.uniform(0, 2 * np.pi) + rng.normal(0, 2) * depth
        ripple += rng.normal(0, size / max(order, 2)) * np.cos(order * ANGLES + phase)
    return ripple


def _polar(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each voxel's radius, and its flat index in a (slice, 1, angle) table."""
    steps = len(ANGLES)
    turn = ((np.arctan2(y, x) + np.pi) * (steps / (2 * np.pi) - 1e-3)).astype(np.intp)
    return np.sqrt(x * x + y * y), turn + steps * np.arange(len(x))[:, None, None]


def _outside(radius: np.ndarray, index: np.ndarray, outline: np.ndarray) -> np.ndarray:
    # Past the apex, an outline of no size must leave no dot at the centre.
    return radius - np.where(outline > 0.5, outline, -20).astype(np.float32).take(index)


def shape_ventricles(canvas: Canvas, heart: Physiology) -> list[Ventricles]:
    rng, z = canvas.rng, canvas.z
    length, bluntness = lv_length(heart), rng.uniform(2, 3.2)
    fullness = float(np.mean(_profile(np.linspace(0, 1, 50), bluntness) ** 2))
    depth = z / length

    def radius_holding(volume: float, span: float) -> float:
        return float(np.sqrt(volume / (np.pi * fullness * span)))

    outer = radius_holding(heart.lv_edv, length) + heart.wall
    muscle = np.pi * fullness * outer**2 * (length + APEX_WALL) - heart.lv_edv
    roundness = _ripple(rng, depth, 0.05) - heart.flattening * (
        0.6 * np.cos(2 * ANGLES) + 0.6 * sector(SEPTUM, 0.8)
    )
    unevenness = _ripple(rng, depth, 0.16)
    bulge = heart.bulge * sector(SEPTUM + rng.normal(0.2, 0.3), rng.uniform(0.8, 1.4))
    bulge = bulge * np.exp(-(((depth - rng.uniform(0.15, 0.5)) / 0.45) ** 2))
    lesion = np.zeros_like(roundness)
    if heart.lesion_angle is not None:
        extent = inside(rng.uniform(0.05, 0.3) - depth, 0.25)
        lesion = sector(heart.lesion_angle, rng.uniform(0.8, 1.2)) * extent
    thinning = 1 - rng.uniform(0.3, 0.55) * lesion
    right = _RightVentricle(canvas, heart)
    descent = heart.lv_ef * length * rng.uniform(0.15, 0.27)
    sway = rng.normal(0, 2.5 * heart.lv_ef, 2).tolist()

    phases, relaxed = [], None
    for squeeze in (0, 1):
        base, cavity = squeeze * descent, heart.lv_edv * (1 - squeeze * heart.lv_ef)
        span, outer_span = length - base - squeeze * 8 * heart.lv_ef, length + APEX_WALL - base
        inner = radius_holding(cavity, span) * _profile((z - base) / span, bluntness)
        # Muscle keeps its volume, which is what thickens the wall as the cavity empties.
        outer = radius_holding(cavity + muscle, outer_span)
        around = outer * _profile((z - base) / outer_span, bluntness)
        # Near the valves the wall tapers, and at the aortic outflow it all but ends.
        basal = inside(z - base - 7, 12)
        wall = (around - inner) * (1 - basal * (0.25 + 0.65 * sector(OUTFLOW, 0.8)))
        epi = (inner + wall) * roundness + 0.6 * bulge * (1 - basal) * (around > 0)
        wall = wall * unevenness * thinning + bulge * (1 - basal)
        endo = np.maximum(epi - wall, 0.5 * inner) * (inner > 0)
        relaxed = relaxed or (endo, epi)
        endo, epi = (
            moved + lesion * (still - moved)
            for moved, still in zip((endo, epi), relaxed, strict=True)
        )
        radius, index = _polar(canvas.x - squeeze * sway[0], canvas.y - squeeze * sway[1])
        epicardium = _outside(radius, index, epi)
        rv, rv_share = right.outline(squeeze, epicardium, outer)
        slope = np.abs(np.gradient(around, axis=0)).clip(0, 9)
        phases.append(
            Ventricles(
                endocardium=_outside(radius, index, endo),
                epicardium=epicardium,
                rv=rv,
                radius=inner,
                edge=np.hypot(1.1 * canvas.pixel, 0.7 * slope),
                lv_share=inside(base - z, 0.7 * canvas.thickness),
                rv_share=rv_share,
                lesion=(lesion > 0.5).take(index),
            )
        )
    return phases


class _RightVentricle:
    """A rounded triangle that the LV bites into, grown until it holds the right volume."""

    def __init__(self, canvas: Canvas, heart: Physiology) -> None:
        rng = canvas.rng
        self.canvas, self.heart = canvas, heart
        self.length = lv_length(heart) * heart.rv_reach
        self.base = rng.uniform(0, 7)
        self.descent = heart.rv_ef * rng.uniform(15, 35)
        self.bluntness = rng.uniform(1.4, 3)
        self.offset = rng.uniform(0.6, 0.95) + heart.flattening
        self.narrowness = rng.uniform(1.05, 1.45)
        depth = canvas.z / self.length
        self.drift = rng.normal(2, 3) + rng.normal(4, 5) * depth
        acute_margin = sector(rng.normal(2.15, 0.2), rng.uniform(0.3, 0.5))
        outflow = sector(rng.normal(-1.55, 0.15), 0.45) * (1 - 2 * depth).clip(0, 1)
        self.lobes = (
            _ripple(rng, depth, 0.09)
            + rng.uniform(0.05, 0.35) * acute_margin
            + rng.uniform(0.05, 0.4) * outflow
        )

    def outline(
        self, squeeze: int, epicardium: np.ndarray, lv_radius: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The distance outside the free wall, and each slice's share below the valves."""
        canvas, emptied = self.canvas, squeeze * self.heart.rv_ef
        base = self.base + squeeze * self.descent
        share = inside(base - canvas.z, 0.7 * canvas.thickness)
        taper = _profile((canvas.z - base) / (self.length - base - 8 * emptied), self.bluntness)
        x = canvas.x + self.offset * lv_radius * (0.65 + 0.35 * taper)
        radius, index = _polar(x * (self.narrowness + 0.4 * emptied), canvas.y - self.drift)
        outline = self.lobes * taper
        sizes = radius / np.maximum(outline, 1e-3).astype(np.float32).take(index)
        sizes = sizes[(epicardium >= 0) & (share > 0.5)]
        voxels = round(self.heart.rv_edv * (1 - emptied) / (canvas.pixel**2 * canvas.thickness))
        return _outside(radius, index, outline * np.partition(sizes, voxels)[voxels]), share
