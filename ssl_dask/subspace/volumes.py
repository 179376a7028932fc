"""What the kernels share. A batch is float32 (subject, direction, x, y, z, channel), in C order."""

import numpy as np

from ..jit import kernel


class NotFinite(ValueError):
    """The subject at position `args[0]` of a batch holds a NaN or an infinity."""


def merge_phases(fields: np.ndarray, interlace: bool) -> np.ndarray:
    """One channel, with the phases along z: ED0, ES0, ED1, ... or else one block after another."""
    ordered = fields if interlace else fields.swapaxes(-1, -2)
    return ordered.reshape(*fields.shape[:-2], -1, 1)


def offsets(shape: tuple[int, ...], strides: tuple[int, ...]) -> np.ndarray:
    """The flat position of each element of a strided box, in C order."""
    return np.tensordot(strides, np.indices(shape), 1).ravel()


def segment_sums(batch: np.ndarray, x_segments: np.ndarray, y_segments: np.ndarray) -> np.ndarray:
    """The batch summed in float64 over each segment of x and y, given each voxel's segment.

    Every route into the kernels starts here, so this is also where a NaN is caught.
    """
    subjects, directions, x, y, z, channels = batch.shape
    segments = (x_segments[-1] + 1, y_segments[-1] + 1)
    sums = np.zeros((subjects * directions, *segments, z * channels))
    _add_rows(read_only(batch.reshape(-1, x, y, z * channels)), x_segments, y_segments, sums)
    finite = np.isfinite(sums).reshape(subjects, -1).all(axis=1)
    if not finite.all():
        raise NotFinite(int(finite.argmin()))
    return sums.reshape(subjects, directions, *segments, z, channels)


def read_only(array: np.ndarray) -> np.ndarray:
    """numba would compile each kernel twice if some inputs were writable and some not."""
    view = array.view()
    view.flags.writeable = False
    return view


@kernel
def _add_rows(
    volumes: np.ndarray, x_segments: np.ndarray, y_segments: np.ndarray, sums: np.ndarray
) -> None:
    for volume in range(volumes.shape[0]):
        for x in range(volumes.shape[1]):
            for y in range(volumes.shape[2]):
                row, total = volumes[volume, x, y], sums[volume, x_segments[x], y_segments[y]]
                for i in range(len(row)):
                    total[i] += row[i]


@kernel
def copy_centred(
    volume: np.ndarray,
    centre: np.ndarray,
    target: np.ndarray,
    lines: np.ndarray,
    length: int,
    stride: int,
) -> None:
    """Copy strided lines of a flat volume to contiguous ones, less their channel's centre.

    Each of `lines` is (start in the volume, start in the target, channel). Centring is what lets
    float32 sums keep their precision when the fields have a large offset.
    """
    for line in range(len(lines)):
        source, copy = volume[lines[line, 0] :], target[lines[line, 1] :]
        shift = centre[lines[line, 2]]
        for i in range(length):
            copy[i] = source[np.uintp(i * stride)] - shift
