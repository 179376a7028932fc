"""Paints what lies around the heart and does not beat."""

import numpy as np

from .canvas import Canvas, Contrast, inside, paint


def paint_thorax(canvas: Canvas, contrast: Contrast, heart: np.ndarray) -> np.ndarray:
    """`heart` marks the ventricles at ED, on which the organs close in."""
    rng, x, y = canvas.rng, canvas.x, canvas.y
    edge = canvas.pixel * rng.uniform(1.2, 2.2)
    broad, medium = canvas.noise(45, 60), canvas.noise(rng.uniform(9, 18), 22)
    fine = canvas.noise(rng.uniform(2.8, 4.5), 8)
    z = canvas.z.clip(0, None)

    def beyond(angle: float, curvature: float) -> tuple[np.ndarray, np.ndarray]:
        """The distance past a curve that touches the heart in that direction, and along it."""
        cos, sin = float(np.cos(angle)), float(np.sin(angle))
        ahead, along = x * cos + y * sin, y * cos - x * sin
        reach = (ahead * heart).max(axis=(1, 2), keepdims=True)
        reach = np.maximum.accumulate(reach[::-1])[::-1]
        reach += rng.uniform(0.1, 0.45) * (reach[0] - reach)
        return ahead - reach + curvature * along * along, along

    image = contrast.lung * (1 + 0.3 * medium)
    vessels = inside(rng.uniform(2.1, 3.1) - fine - 0.4 * medium + 0.006 * z, 1.0)
    paint(image, vessels, rng.uniform(0.4, 0.9))

    # Fat wedged between the heart, the chest wall and the diaphragm, and padding the apex.
    fat = contrast.fat * (1 + 0.07 * medium - 0.25 * inside(1.3 - fine, 1.0))
    wedge = 0.85 * x - 0.5 * y + rng.uniform(15, 75) - rng.uniform(0.1, 0.7) * z
    wedge += 6 * broad + 3 * medium
    paint(image, inside(wedge, 2 * edge), rng.uniform(0.4, 1) * fat)

    # Below the diaphragm: loops of bowel in fat, and the liver under the RV.
    abdomen = contrast.liver * (1.1 + 0.25 * broad + rng.uniform(0.05, 0.3) * fine)
    paint(abdomen, inside(medium + rng.uniform(-0.6, 0.8), 0.45), fat)
    below, along = beyond(rng.normal(1.6, 0.2), rng.uniform(-0.002, 0.002))
    below += 3 * broad - rng.uniform(0, 5)
    lobe = inside(rng.uniform(-35, 15) + 0.3 * z + 0.3 * below + 10 * broad - along, edge)
    paint(abdomen, lobe, contrast.liver * (1 + 0.07 * fine + 1.5 * vessels))
    paint(image, inside(-below, 1.5 * edge), abdomen)

    # The stomach, great vessels and more of their kind: walls and pools that are not the heart.
    organs = [(rng.uniform(10, 55), rng.uniform(60, 85), rng.uniform(15, 32), rng.uniform(2, 8))]
    for _ in range(rng.integers(3, 8)):
        angle, away = rng.uniform(-0.1, 2.4), rng.uniform(55, 115)
        organs.append((away * np.cos(angle), away * np.sin(angle), rng.uniform(5, 17), 2.0))
    for at_x, at_y, radius, wall in organs:
        window = canvas.window(at_x, at_y, 1.5 * radius + 15)
        level = (canvas.z - rng.uniform(0, 90)) / rng.uniform(35, 90)
        distance = canvas.crop(window).ellipse(
            float(at_x) + rng.normal(0, 6) * level, float(at_y), radius, 1.8
        )
        distance += radius * (level * level + 0.06 * medium[window])
        contents = rng.uniform(0.1, 1.3) * (1 + rng.uniform(0, 0.25) * fine[window])
        paint(image[window], inside(distance, edge), contrast.muscle * rng.uniform(0.8, 1.4))
        paint(image[window], inside(distance + wall, edge), contents)

    # The chest wall lies on the RV, and curls round the apex.
    out, _ = beyond(rng.normal(-2.55, 0.3), rng.uniform(0.001, 0.005))
    out += 2.5 * broad - rng.uniform(2, 12)
    lining, muscle, skin = np.cumsum(rng.uniform((0, 8, 4), (6, 25, 28))).tolist()
    paint(image, inside(-out, edge), fat)
    ribs = contrast.muscle * (0.8 + 0.12 * fine)
    paint(ribs, inside(1.1 - medium - 0.3 * fine, 0.7), 0.7 * fat)
    paint(image, inside(np.maximum(lining + 1.5 * medium - out, out - muscle), edge), ribs)
    paint(image, inside(skin - out, edge), 0.0)
    return image
