"""From a subject's files to a scan."""

from pathlib import Path

import numpy as np

from ..errors import InputError
from .geometry import Stack, require_same_grid
from .images import read_image
from .masks import settle_labels
from .scan import Scan
from .sources import Cine, Pair


def load_scan(source: Pair | Cine, masks: bool) -> Scan:
    assert isinstance(source, Pair)
    ed, es = _one_frame(source.ed, source.ed_frame), _one_frame(source.es, source.es_frame)
    require_same_grid(es, ed)
    images = np.empty((2, *ed.shape), np.float32)
    images[0], images[1] = ed.voxels[0], es.voxels[0]
    frames = (source.ed_frame, source.es_frame) if source.ed_frame and source.es_frame else None
    return Scan(images, ed.affine, _load_masks(source, ed) if masks else None, frames)


def _load_masks(source: Pair | Cine, image: Stack) -> np.ndarray | None:
    if not (source.ed_mask or source.es_mask):
        return None
    if not (source.ed_mask and source.es_mask):
        raise InputError("Only one of the ED and ES masks is given. Give both, or neither.")
    ed = _one_frame(source.ed_mask, source.ed_frame)
    es = _one_frame(source.es_mask, source.es_frame)
    require_same_grid(ed, image)
    require_same_grid(es, image)
    return settle_labels(ed, es)


def _one_frame(path: Path, frame: int | None) -> Stack:
    stack = read_image(path, [frame] if frame else None)
    if not np.isfinite(stack.voxels).all():
        raise InputError(f"{path} holds NaN or infinite values. Export it again without them.")
    return stack
