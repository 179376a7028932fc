"""The memory and scratch space that a fit will take, from the shapes alone."""

from math import ceil, prod

from ..anatomy.indices import INDICES
from ..errors import InputError
from ..execution import Needs
from ..presets import Preset
from .extraction import Extractor
from .selection import KEPT_SHARE

MOST_SUBJECTS_BY_VOXEL = 5000
"""Exact LAG on voxels takes memory by the square of the subjects, and time by the cube."""
# How many times over each is held. tests/supervised/test_needs.py holds the peak below the sum.
GRAM_COPIES, TABLE_COPIES, OUTPUT_COPIES = 8, 5, 10


def project(extractor: Extractor, preset: Preset, subjects: int, counts: list[int]) -> Needs:
    """`counts` are the labelled subjects in each class."""
    labelled = sum(counts)
    if not preset.regional and labelled > MOST_SUBJECTS_BY_VOXEL:
        raise InputError(
            f"The {preset.name} preset's exact LAG takes at most {MOST_SUBJECTS_BY_VOXEL:,} "
            f"labelled subjects, and there are {labelled:,}. Use the default preset."
        )
    directions, shapes = len(extractor.directions), extractor.table_shapes
    tables = [4 * prod(shape) for shape in shapes]
    maps = [4 * directions * prod(layer.pooled_shape) * layer.filters for layer in extractor.layers]
    if preset.regional:
        kept = 4 * prod(extractor.input_shape) + max(sum(maps[:-2]), sum(tables))
        solving = TABLE_COPIES * subjects * 2 * max(tables) // directions
    else:
        kept = sum(maps) + max(maps)  # Each is written again, in slabs.
        solving = GRAM_COPIES * 8 * labelled**2

    seeds = sum(min(ceil(preset.clusters * count / max(counts)), count) for count in counts)
    share = 1 if preset.selection == "none" else KEPT_SHARE
    weights = [4 * seeds * voxels * ceil(share * channels) for _, voxels, channels in shapes]
    outputs = 8 * labelled * (len(shapes) * directions * seeds + len(INDICES))
    # The largest regression is held twice while its slabs are joined.
    model = directions * sum(weights) + max(weights)
    return Needs(extractor.task_bytes, model + solving + OUTPUT_COPIES * outputs, subjects * kept)
