"""Tell a mask's labels apart by anatomy, since data sets number them differently."""

import numpy as np

from ..errors import InputError
from .geometry import Stack
from .scan import LV, MYOCARDIUM, RV

# The share of a cavity's in-plane border that the wall must line for it to be the LV.
_LINED = 0.7
_REMEDY = "Correct the mask, or leave it out."


def settle_labels(ed: Stack, es: Stack) -> np.ndarray:
    """(phase, x, y, z), uint8, with the labels RV, MYOCARDIUM and LV."""
    masks = np.zeros((2, *ed.shape), np.uint8)
    tissues: dict[float, int] = {}
    for mask, stack in zip(masks, (ed, es), strict=True):
        box, labels = _crop(stack)
        values = np.unique(labels[labels != 0]).tolist()
        # A ventricle may empty altogether at ES, which then takes ED's numbering.
        if not set(values) < set(tissues):
            tissues = _identify(labels, values, stack.name)
        for value, tissue in tissues.items():
            mask[box][labels == value] = tissue
    return masks


def _crop(stack: Stack) -> tuple[tuple[slice, ...], np.ndarray]:
    voxels = stack.voxels[0]
    if voxels.dtype.kind == "f":
        voxels = np.rint(voxels)  # Saving with a scale factor leaves 1 as 1.004.
        if np.abs(voxels - stack.voxels[0]).max() > 0.1:
            raise InputError(
                f"The mask {stack.name} holds fractions. Resample masks by nearest neighbour."
            )
    drawn = voxels != 0
    if not drawn.any():
        raise InputError(f"The mask {stack.name} is empty. {_REMEDY}")
    footprint = drawn.any(axis=2)
    spans = (np.flatnonzero(footprint.any(axis=axis)) for axis in (1, 0))
    box = tuple(slice(span[0], span[-1] + 1) for span in spans)
    return box, voxels[box]


def _identify(labels: np.ndarray, values: list[float], name: str) -> dict[float, int]:
    if len(values) != 3:
        shown = ", ".join(f"{value:g}" for value in values[:6]) + ", …" * (len(values) > 6)
        raise InputError(
            f"The mask {name} has the labels {shown}, but needs three beside the background 0: "
            f"the RV cavity, the LV wall and the LV cavity. {_REMEDY}"
        )
    border = _borders(labels, values)
    lined = (border / border.sum(axis=1, keepdims=True))[1:, 1:]
    enclosures = np.argwhere(lined > _LINED)
    if len(enclosures) != 1:
        raise InputError(
            f"The labels of the mask {name} cannot be told apart: exactly one of them, the LV "
            f"cavity, should lie within a ring of another, the LV wall. {_REMEDY}"
        )
    cavity, wall = enclosures[0]
    return {values[cavity]: LV, values[wall]: MYOCARDIUM, values[3 - cavity - wall]: RV}


def _borders(labels: np.ndarray, values: list[float]) -> np.ndarray:
    """How many in-plane voxel faces each pair of labels shares, with the background first."""
    index = sum((labels == value) * np.uint8(i) for i, value in enumerate(values, 1))
    index = np.pad(index, ((1, 1), (1, 1), (0, 0)))
    faces = sum(
        np.bincount((4 * first + second)[first != second], minlength=16)
        for first, second in ((index[1:], index[:-1]), (index[:, 1:], index[:, :-1]))
    )
    border = np.reshape(faces, (4, 4))
    return border + border.T
