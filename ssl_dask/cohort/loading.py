"""From a subject's files to a scan."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import InputError
from .geometry import Stack, frame_indices, require_same_grid
from .images import read_image
from .masks import settle_labels
from .phases import estimate_frames, frames_from_masks
from .scan import Scan
from .sources import Cine, Pair


def load_scan(source: Pair | Cine, masks: bool) -> Scan:
    if not masks:
        source = replace(source, ed_mask=None, es_mask=None)
    if bool(source.ed_mask) != bool(source.es_mask):
        raise InputError("Only one of the ED and ES masks is given. Give both, or neither.")
    scan = _load_pair(source) if isinstance(source, Pair) else _load_cine(source)
    if np.array_equal(*scan.images):
        raise InputError("Its ED and ES images are the same. Correct the files or the frames.")
    return scan


def _load_pair(source: Pair) -> Scan:
    ed, es = _one_frame(source.ed, source.ed_frame), _one_frame(source.es, source.es_frame)
    require_same_grid(es, ed)
    images = np.empty((2, *ed.shape), np.float32)
    for image, stack in zip(images, (ed, es), strict=True):
        image[:] = _intensities(stack)[0]
    frames = (source.ed_frame, source.es_frame) if source.ed_frame and source.es_frame else None
    return Scan(images, ed.affine, _load_masks(source, ed), frames)


def _load_cine(source: Cine) -> Scan:
    ed, es = source.ed_frame, source.es_frame
    if source.ed_mask and not (ed and es):
        ed, es = frames_from_masks(read_image(source.ed_mask))
        ed, es = source.ed_frame or ed, source.es_frame or es
    stack = _read_cine(source, (ed, es) if ed and es else None)
    voxels = _intensities(stack)
    cine = None
    if not (ed and es):
        # A tissue model may better an estimate, but must not overrule a frame that was given.
        cine = None if ed or es else voxels
        found_ed, found_es = estimate_frames(voxels, stack.spacing)
        ed, es = ed or found_ed, es or found_es
        voxels = voxels[frame_indices((ed, es), len(voxels), stack.name)]
    masks = _load_masks(replace(source, ed_frame=ed, es_frame=es), stack)
    return Scan(voxels, stack.affine, masks, (ed, es), cine, stack.notes)


def _read_cine(source: Cine, frames: Sequence[int] | None) -> Stack:
    if source.is_dicom:
        from .dicom.series import read_dicom

        return read_dicom(source.cine, frames)
    stack = read_image(source.cine, frames)
    if len(stack.voxels) == 1:
        raise InputError(f"{stack.name} has one frame, so it is no cine. List it under ed or es.")
    return stack


def _load_masks(source: Pair | Cine, image: Stack) -> np.ndarray | None:
    if not (source.ed_mask and source.es_mask):
        return None
    ed = _one_frame(source.ed_mask, source.ed_frame)
    es = _one_frame(source.es_mask, source.es_frame)
    if np.array_equal(ed.voxels, es.voxels) and source.ed_mask == source.es_mask:
        raise InputError(f"{ed.name} is the mask of both ED and ES. Give each phase its own.")
    require_same_grid(ed, image)
    require_same_grid(es, image)
    return settle_labels(ed, es)


def _one_frame(path: Path, frame: int | None) -> Stack:
    stack = read_image(path, [frame] if frame else None)
    if len(stack.voxels) > 1:
        raise InputError(
            f"{path} has {len(stack.voxels)} frames where one is expected. "
            "Give ed_frame and es_frame, or list a 4-D image under cine."
        )
    return stack


def _intensities(stack: Stack) -> np.ndarray:
    low, high = stack.voxels.min(), stack.voxels.max()
    if low == high:
        raise InputError(f"{stack.name} is blank: every voxel is {low}. Export it again.")
    return np.ascontiguousarray(stack.voxels, np.float32)
