"""An unbiased template of a group of volumes."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce

import numpy as np

from .displacement import invert, warp
from .pairwise import DEFAULT, Settings, register_volumes

ROUNDS = 3


def groupwise(
    images: Sequence[np.ndarray] | np.ndarray,
    maps: Sequence[np.ndarray] | np.ndarray | None,
    spacing: Sequence[float],
    settings: Settings = DEFAULT,
    map_function: Callable[..., Iterable] = map,
    guided: bool = True,
) -> tuple[np.ndarray, np.ndarray | None]:
    """The mean image and mean maps, in the group's mean shape.

    Each round registers every volume to the template, averages them, and undoes the mean
    displacement. `map_function(function, items)` may run the registrations in parallel.
    Unless `guided`, the maps are averaged but do not drive the registrations.
    """
    stacks = [
        np.concatenate([image[None], *([] if maps is None else [maps[i]])], dtype=np.float32)
        for i, image in enumerate(images)
    ]
    template = np.sum(stacks, axis=0) / len(stacks)
    for _ in range(ROUNDS):
        align = partial(
            _align, template=template, spacing=spacing, settings=settings, guided=guided
        )
        mean = reduce(np.add, map_function(align, stacks)) / len(stacks)
        template = warp(mean[3:], invert(mean[:3], spacing), spacing)
    return template[0], None if maps is None else template[1:]


def _align(
    stack: np.ndarray,
    template: np.ndarray,
    spacing: Sequence[float],
    settings: Settings,
    guided: bool,
) -> np.ndarray:
    """The displacement, then the warped image and maps, along the first axis."""
    u = register_volumes(
        template[0],
        stack[0],
        spacing,
        fixed_maps=template[1:] if guided else None,
        moving_maps=stack[1:] if guided else None,
        settings=settings,
    )
    return np.concatenate([u, warp(stack, u, spacing)])
