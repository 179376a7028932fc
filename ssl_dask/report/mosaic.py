"""Draws tiles as one image, which is many times quicker than an axes for each.

x runs to the right and y down, so the heart frame shows as cardiologists read it: from the apex,
with the RV on the left and the anterior wall on top.
"""

from typing import Any

import numpy as np
from contourpy import contour_generator
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from scipy import ndimage

from ..anatomy.pose import BRIGHTEST
from .style import ACCENT, TISSUE_COLOURS, literal, new_figure
from .tiles import Tiles

GAP = 2
GREY_RANGE = (0, BRIGHTEST)
ARROWS_A_TILE = 11
SCALE_BAR_MM = 50


def mosaic(tiles: np.ndarray, fill: float = np.nan) -> np.ndarray:
    """(row, column, x, y) as one image, with a gap after each tile."""
    padded = np.pad(tiles.astype(np.float32), [(0, 0)] * 2 + [(0, GAP)] * 2, constant_values=fill)
    rows, columns, width, height = padded.shape
    return padded.transpose(0, 3, 1, 2).reshape(rows * height, columns * width)


def contours(tiles: Tiles) -> list[Any]:
    """For each of TISSUE_COLOURS, its lines as (point, 2) in the mosaic's pixels."""
    if tiles.tissues is None:
        return []
    rv, wall, lv = np.moveaxis(tiles.tissues.astype(np.float32), 2, 0)
    regions = (ndimage.gaussian_filter(mosaic(region, 0), 1) for region in (rv, wall + lv, lv))
    return [contour_generator(z=region).lines(0.5) for region in regions]


def draw_tiles(
    axes: Axes, tiles: Tiles, cmap: str, limits: tuple[float, float], outline: str | None = None
) -> AxesImage:
    """`outline` is one colour for all contours, in place of each tissue's own."""
    rows, columns, width, height = tiles.values.shape
    aspect = float(np.clip(abs(tiles.pixel[1] / tiles.pixel[0]), 0.2, 5))
    image = axes.imshow(mosaic(tiles.values), cmap, aspect=aspect, interpolation="bilinear")
    image.set_clim(limits)
    for lines, colour in zip(contours(tiles), TISSUE_COLOURS.values(), strict=False):
        drawn = LineCollection(lines, color=outline or colour, linewidth=0.5 if outline else 0.9)
        axes.add_collection(drawn, autolim=False)
    axes.set_xticks((np.arange(columns) + 0.5) * (width + GAP), map(literal, tiles.columns))
    axes.set_yticks((np.arange(rows) + 0.5) * (height + GAP), map(literal, tiles.rows))
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.set_frame_on(False)
    return image


def tile_figure(tiles: Tiles, tile_inches: float, blocks: int = 1) -> Figure:
    rows, columns, width, height = tiles.values.shape
    shape = np.clip(abs(height * tiles.pixel[1] / (width * tiles.pixel[0])), 0.4, 1.5)
    size = (max(columns * tile_inches + 0.6, 4), blocks * (rows * tile_inches * shape + 0.3) + 0.55)
    return new_figure(*size)


def plot_images(blocks: list[Tiles], tile_inches: float = 1.9) -> Figure:
    """Grey images, with blood near 1, under their contours. Each block goes below the last."""
    figure = tile_figure(blocks[0], tile_inches, len(blocks))
    for axes, tiles in zip(figure.subplots(len(blocks), squeeze=False)[:, 0], blocks, strict=True):
        draw_tiles(axes, tiles, "gray", GREY_RANGE)
        axes.set_anchor("W")
    *_, height = blocks[0].values.shape
    length, level = SCALE_BAR_MM / blocks[0].pixel[0], 0.95 * height
    figure.axes[0].plot([4, 4 + length], [level, level], color="white", scalex=False, scaley=False)
    figure.axes[0].text(4, 0.97 * level, f"{SCALE_BAR_MM} mm", color="white", fontsize="small")
    if blocks[0].tissues is not None:
        keys = [Line2D([], [], color=colour, linewidth=3) for colour in TISSUE_COLOURS.values()]
        figure.legend(keys, TISSUE_COLOURS, loc="outside lower center", ncols=3, frameon=False)
    return figure


def plot_evidence_tiles(tiles: Tiles, tile_inches: float) -> Figure:
    """Each voxel's part in a score. The scale ends short of the few largest."""
    sizes = np.abs(tiles.values)
    limit = float(np.percentile(sizes[sizes > 0], 99.8)) if sizes.any() else 1.0
    tiles = tiles.cropped(sizes.max(axis=(0, 1)) > limit / 20)
    figure = tile_figure(tiles, tile_inches)
    image = draw_tiles(figure.add_subplot(), tiles, "RdBu_r", (-limit, limit), "#444444")
    bar = figure.colorbar(image, location="bottom", fraction=0.04, aspect=40, shrink=0.5, pad=0.02)
    bar.set_ticks([-limit, 0, limit], labels=["Against", "0", "For"])
    return figure


def draw_arrows(axes: Axes, tiles: Tiles) -> None:
    """At their true length, with the outlines drawn again where the arrows take them."""
    assert tiles.arrows is not None
    step = max(1, max(tiles.values.shape[2:]) // ARROWS_A_TILE)
    chosen = np.zeros(tiles.values.shape, bool)
    chosen[..., step // 2 :: step, step // 2 :: step] = True
    y, x = np.nonzero(mosaic(chosen & np.isfinite(tiles.values), 0))
    u, v = (mosaic(tiles.arrows[:, :, axis] / tiles.pixel[axis], 0) for axis in range(2))
    to_scale: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1}
    axes.quiver(x, y, u[y, x], v[y, x], color="#444444", units="inches", width=0.007, **to_scale)
    moved = [
        line + np.transpose([ndimage.map_coordinates(w, line.T[::-1], order=1) for w in (u, v)])
        for lines in contours(tiles)
        for line in lines
    ]
    axes.add_collection(LineCollection(moved, color=ACCENT, linewidth=1.3), autolim=False)
