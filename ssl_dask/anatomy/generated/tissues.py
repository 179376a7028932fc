"""Paints the beating heart: fat, walls, blood, trabeculae, and the chambers above the base."""

import numpy as np
from scipy import ndimage

from .canvas import Canvas, Contrast, inside, paint
from .ventricles import Ventricles


def paint_heart(
    canvas: Canvas, thorax: np.ndarray, phases: list[Ventricles], contrast: Contrast
) -> list[np.ndarray]:
    """The heart at ED and ES, over a thorax that follows it a little."""
    rng = canvas.rng
    outlines = [np.minimum(phase.epicardium, phase.rv) for phase in phases]
    shrinkage = (outlines[1] - outlines[0]).clip(-3, 12)
    images = [thorax.copy(), _drag(canvas, thorax, outlines[0], shrinkage)]
    coarse, fine = canvas.noise(18, 30), canvas.noise(rng.uniform(2.5, 4), 9)
    apical = (canvas.z / canvas.z.max()).clip(0, 1)
    fat_depth = rng.uniform(-2, 5) + rng.uniform(1, 3) * coarse + rng.uniform(0, 14) * apical**4
    fat_signal = contrast.fat * (0.9 + 0.1 * fine.clip(-4, 1) + 0.1 * coarse)
    muscle = contrast.muscle * (1 + 0.06 * fine + 0.05 * coarse)
    rv_wall, groove = rng.uniform(1.2, 3.5), rng.uniform(10, 30)
    trabeculation, rv_trabeculation = rng.uniform(0.1, 1.3, 2).tolist()
    papillaries = _Papillaries(canvas, apical)
    chambers = _chambers(canvas, float(phases[0].radius.max()), coarse)

    for squeeze, (image, phase) in enumerate(zip(images, phases, strict=True)):
        edge = phase.edge
        grain = 0.6 * fine + 0.8 * canvas.noise(rng.uniform(2.5, 4.5), 7) if squeeze else fine
        swirl = canvas.noise(rng.uniform(5, 12), 8)
        flow = 1 + rng.uniform(0.03, 0.11) * swirl - rng.uniform(0, 0.25) * apical**2
        # Fat fills the grooves between the ventricles, and the room that they leave at ES.
        overlap = (groove - np.abs(phase.epicardium - phase.rv + rv_wall)).clip(0, None)
        sac = np.minimum(phase.epicardium, phase.rv - rv_wall) - overlap * overlap / (4 * groove)
        sac -= fat_depth + 0.25 * squeeze * shrinkage
        paint(image, inside(sac - 1.5, edge), muscle)
        paint(image, inside(sac, edge), fat_signal)

        above = 1 - np.minimum(phase.lv_share, phase.rv_share)
        top = np.count_nonzero(above)
        # Blood lies on both sides of a valve, so there is no fat in it to cancel with.
        paint(image[:top], inside(outlines[squeeze][:top] + 3, 2.0), np.abs(image[:top]))
        for distance, signal, left in chambers:
            share = 1 - (phase.lv_share if left else phase.rv_share)[:top]
            # The atria fill while the ventricles empty.
            wall = distance[:top] + swirl[:top] - 2 * squeeze
            paint(image[:top], share * inside(wall - 1.5 - coarse[:top], 3.0), muscle[:top])
            paint(image[:top], share * inside(wall, 3.5), signal * flow[:top])

        paint(image, phase.rv_share * inside(phase.rv - rv_wall - 0.5 * squeeze, edge), muscle)
        strands = 0.8 * grain + 0.4 * swirl + rv_trabeculation + 2.2 * apical + 0.3 * squeeze - 2
        strands += 0.1 * phase.rv.clip(-12, 0)
        blood = contrast.rv_blood * flow
        paint(blood, 0.75 * inside(-strands, 2.2), muscle)
        paint(image, phase.rv_share * inside(phase.rv, edge), blood)

        paint(image, phase.lv_share * inside(phase.epicardium, edge), muscle)
        # Outlines count trabeculae and papillary muscles as cavity, even when they touch the wall.
        strands = grain + trabeculation + 1.2 * apical + (0.7 * squeeze - 0.7)
        strands += 0.4 * phase.endocardium + 0.02 * canvas.x
        solid = np.maximum(0.8 * inside(-strands, 1.8), papillaries.share(phase, squeeze, grain))
        paint(flow, solid, muscle)
        paint(image, phase.lv_share * inside(phase.endocardium + 0.3, 1.2 * edge), flow)
    return images


def _drag(
    canvas: Canvas, thorax: np.ndarray, outline: np.ndarray, shrinkage: np.ndarray
) -> np.ndarray:
    """The thorax at ES: drawn in after the heart, and less so further from it."""
    pull = canvas.rng.uniform(0.3, 0.7) * shrinkage * inside(outline - 12, 24.0) / canvas.pixel
    slices, rows, columns = thorax.shape
    down = np.arange(rows, dtype=np.float32)[:, None]
    across = np.arange(columns, dtype=np.float32)
    outwards = down - rows / 2, across - columns / 2
    pull /= np.hypot(*outwards) + 1
    stacked = (down + pull * outwards[0]).clip(0, rows - 1)
    stacked += rows * np.arange(slices)[:, None, None]
    source = [stacked, across + pull * outwards[1]]
    return ndimage.map_coordinates(thorax.reshape(-1, columns), source, order=1, mode="nearest")


def _chambers(
    canvas: Canvas, size: float, wobble: np.ndarray
) -> list[tuple[np.ndarray, float, bool]]:
    """The outline and signal of each chamber above the valves, and whether it is on the left."""
    rng = canvas.rng
    top = np.count_nonzero(canvas.z < 35)
    basal = canvas.crop((slice(top), slice(None), slice(None)))
    places = [
        (-size - 16, 16, rng.uniform(20, 30), False),  # right atrium
        (-0.7 * size - 4, -size - 8, rng.uniform(12, 19), False),  # pulmonary outflow
        (2, 6, size * rng.uniform(0.7, 0.95), True),  # left atrium
        (-0.55 * size, -0.35 * size, rng.uniform(11, 16), True),  # aortic root
    ]
    return [
        (
            basal.ellipse(x + rng.normal(0, 3), y + rng.normal(0, 3), radius, 1.6)
            + 2 * wobble[:top],
            rng.uniform(0.65, 1.05),
            left,
        )
        for x, y, radius, left in places
    ]


class _Papillaries:
    """The anterolateral and inferomedial muscles, each of one or two heads."""

    def __init__(self, canvas: Canvas, apical: np.ndarray) -> None:
        rng = canvas.rng
        self.window = canvas.window(0, 0, 42)
        self.canvas = canvas.crop(self.window)
        self.girth = (1 - ((apical - rng.uniform(0.42, 0.55)) / 0.32) ** 2).clip(0, 1) ** 0.5
        self.heads = [
            (angle + rng.normal(0, 0.25), rng.uniform(0.6, 0.85), rng.uniform(2.5, 5.5))
            for angle in (-0.7, 1.1)
            for _ in range(rng.integers(1, 3))
        ]

    def share(self, phase: Ventricles, squeeze: int, grain: np.ndarray) -> np.ndarray:
        share = np.zeros_like(grain)
        for angle, reach, radius in self.heads:
            away = phase.radius * (reach + 0.1 * squeeze)
            x = self.canvas.x - away * float(np.cos(angle))
            y = self.canvas.y - away * float(np.sin(angle))
            size = (radius + 2 + 0.5 * squeeze) * self.girth - 2
            share[self.window] += inside(
                np.sqrt(x * x + y * y) - size + 0.7 * grain[self.window], 2.5
            )
        return 0.95 * share.clip(0, 1)
