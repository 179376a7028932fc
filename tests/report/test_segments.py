import numpy as np
import pytest

from ssl_dask.cohort.scan import LV, MYOCARDIUM, RV
from ssl_dask.report import measure_segments, plot_bullseye

# Segment: (third of the LV, degrees from lateral towards anterior, half its width), after the AHA.
PLACES = {
    1: (0, 90, 30),
    2: (0, 150, 30),
    4: (0, 270, 30),
    9: (1, 210, 30),
    11: (1, 330, 30),
    12: (1, 30, 30),
    13: (2, 90, 45),
    14: (2, 180, 45),
    16: (2, 0, 45),
}


def tube(segment):
    """An LV with a wall of 8 mm at ED and 12 at ES, but 14 at both in one segment."""
    third, angle, half = PLACES[segment]
    x, y, z = np.mgrid[-70:50, -50:50, 0:7]
    radius, turn = np.hypot(x, y), np.degrees(np.arctan2(-y, x))
    chosen = (np.abs((turn - angle + 180) % 360 - 180) < half) & (z // 2 == third)
    labels = np.zeros((2, *x.shape), np.uint8)
    for phase, (cavity, wall) in enumerate([(25, 8), (17, 12)]):
        labels[phase][np.hypot(x + 52, y) < 12] = RV
        labels[phase][radius < cavity + np.where(chosen, 14, wall)] = MYOCARDIUM
        labels[phase][radius < cavity] = LV
    labels[..., -1] = 0
    labels[1] = np.roll(labels[1], 1, axis=-1)  # The base descends.
    return labels


@pytest.mark.parametrize("segment", PLACES)
@pytest.mark.parametrize("turns", [0, 1])
def test_a_thick_still_patch_shows_in_its_own_segment(segment, turns):
    table = measure_segments(np.rot90(tube(segment), turns, axes=(1, 2)), (1, 1, 10))
    others = table.drop([segment, 17])
    # The rays along the patch's two edges may just miss it.
    assert table.loc[segment, "ed_mm"] == pytest.approx(14, abs=1)
    assert table.loc[segment, "thickening"] == pytest.approx(0, abs=0.1)
    np.testing.assert_allclose(others["ed_mm"], 8, atol=0.7)
    np.testing.assert_allclose(others["thickening"], 0.5, atol=0.1)
    assert np.isnan(table.loc[17, "ed_mm"])


def test_a_cavity_that_closes_at_es_leaves_thickening_unmeasured():
    labels = tube(1)
    labels[1][labels[1] == LV] = MYOCARDIUM
    table = measure_segments(labels, (1, 1, 10))
    assert table["thickening"].isna().all()
    assert table["ed_mm"].count() == 16


def test_the_bullseye_draws_each_segment_in_its_standard_place():
    axes = plot_bullseye(np.arange(1.0, 18), "Segment", (1, 17), decimals=0).axes[0]
    written = {text.get_text(): text.get_position() for text in axes.texts}
    shapes = axes.collections[0].get_paths()
    for segment, (third, angle, _) in PLACES.items():
        place = (3.5 - third) * np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle))])
        np.testing.assert_allclose(written[str(segment)], place, atol=1e-9)
        assert shapes[segment - 1].contains_point(place)
    assert written["Septal"][0] < 0 < written["Anterior"][1]
