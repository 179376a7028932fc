"""Figures of what a model learned: its atlas, its filters, and what sets each class apart."""

from dataclasses import replace
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage

from ..anatomy.atlas import Atlas
from ..cohort.scan import PHASES
from ..errors import InputError
from .exhibits import Exhibits
from .mosaic import draw_arrows, draw_tiles, plot_evidence_tiles, plot_images, tile_figure
from .style import CLASS_COLOURS, literal, new_chart, new_figure
from .tiles import Tiles, atlas_tiles

MOST_FILTERS, MOST_DIRECTIONS = 6, 12
MARGIN = 17
"""In pixels: room for an enlarged heart's outline."""


def plot_atlas(source: Atlas | Exhibits) -> Figure:
    """The mean heart at three levels, at ED and ES."""
    tiles = atlas_tiles(source) if isinstance(source, Atlas) else source.atlas
    return plot_images([_required(tiles, "atlas")])


def plot_class_deformation(exhibits: Exhibits) -> Figure:
    """Each class's mean displacement from the atlas, within the middle slice."""
    tiles = _required(exhibits.deformation, "labelled subjects")
    sizes = np.nan_to_num(tiles.values).max(axis=(0, 1))
    tiles = tiles.cropped(ndimage.maximum_filter(sizes > 0, MARGIN))
    figure = tile_figure(tiles, 1.9)
    axes = figure.add_subplot()
    limit = 1.2 * float(sizes.max(initial=1e-6))
    image = draw_tiles(axes, tiles, "YlOrBr", (0, limit), "black")
    if tiles.arrows is not None:
        draw_arrows(axes, tiles)
    figure.colorbar(image, label="Displacement (mm)", shrink=0.8, pad=0.01)
    return figure


def plot_class_evidence(exhibits: Exhibits) -> Figure:
    """Where the fields of each class's members speak for that class, on average."""
    return plot_evidence_tiles(_required(exhibits.evidence, "evidence maps"), 1.5)


def plot_worst_registrations(exhibits: Exhibits) -> Figure:
    """The scans that match the atlas least: with their own outline, and warped under its."""
    rows = [tiles for _, tiles in exhibits.worst]
    tiles = replace(
        _required(next(iter(rows), None), "scans"),
        values=np.concatenate([row.values for row in rows]),
        tissues=np.concatenate([row.tissues for row in rows]),
        rows=[row.rows[0] for row in rows],
    )
    return plot_images([tiles])


def plot_filters(exhibits: Exhibits) -> Figure:
    """The first layer's filters, each with its planes side by side and its share of the energy."""
    filters = exhibits.filters[:MOST_DIRECTIONS, :MOST_FILTERS]
    directions, count, width, height, depth = filters.shape
    planes = np.pad(filters, [(0, 0), (0, 0), (0, 1), (0, 2), (0, 0)], constant_values=np.nan)
    strips = planes.transpose(1, 3, 0, 4, 2).reshape(count * (height + 2), directions, -1)
    strips = np.pad(strips, [(0, 0), (0, 0), (1, 2)], constant_values=np.nan)
    pitch = strips.shape[-1]
    image = strips.reshape(len(strips), -1)
    cell = min(0.14, 9 / image.shape[1])
    size = (max(cell * image.shape[1] + 0.6, 3), max(cell, 0.11) * len(image) + 0.6)
    figure = new_figure(*size)
    axes = figure.add_subplot(frame_on=False)
    limit = np.abs(filters).max()
    extent = (0, image.shape[1], len(image), 0)
    axes.imshow(image, "RdBu_r", vmin=-limit, vmax=limit, extent=extent, aspect="auto")
    centres = pitch * np.arange(directions) + 0.5 + depth * (width + 1) / 2
    for (direction, row), energy in np.ndenumerate(exhibits.energies[0][:directions, :count]):
        below = (height + 2) * row + height + 0.3
        axes.text(centres[direction], below, f"{energy:.1%}", ha="center", va="top", size="small")
    names = [_input_name(name) for name in exhibits.directions]
    axes.set_xticks(centres, names[:directions], fontsize="x-small")
    numbers = ["DC", *(f"AC {number}" for number in range(1, count))]
    axes.set_yticks((height + 2) * np.arange(count) + height / 2, numbers)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    return figure


def plot_energy(exhibits: Exhibits) -> Figure:
    """Each filter's share of its layer's variance, averaged over the layer's inputs."""
    figure, axes = new_chart(height=3.2)
    for number, (energies, colour) in enumerate(zip(exhibits.energies, cycle(CLASS_COLOURS)), 1):
        shares = 100 * energies.mean(axis=0)
        name = f"Layer {number} keeps {shares.sum():.1f}%"
        axes.semilogy(shares.clip(1e-4), "o-", color=colour, markersize=4, label=name)
    axes.locator_params("x", integer=True)
    axes.yaxis.set_major_formatter("{x:g}%")
    axes.set(xlabel="Filter (0 is DC)", ylabel="Share of the energy")
    axes.legend(frameon=False, fontsize="small")
    return figure


def _input_name(name: str) -> str:
    words = (word.upper() if word.upper() in PHASES else literal(word) for word in name.split("_"))
    return "\n".join(words)


def _required(tiles: Tiles | None, missing: str) -> Tiles:
    if tiles is None:
        raise InputError(f"This figure cannot be drawn: the evaluation had no {missing}.")
    return tiles
