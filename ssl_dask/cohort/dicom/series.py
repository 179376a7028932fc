"""Pick the short-axis cine from a study, and put its slices and phases in order."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import ndimage

from ...errors import InputError
from ..geometry import MIN_SLICES, Stack, canonical, frame_indices, require_size
from ..sources import files_under, require_file
from .files import Plane, read_pixels, read_planes

# One slice's planes, in order of time.
Loop = list[Plane]

# From base to apex in LPS. No axial, coronal or sagittal stack comes within the angle allowed.
_USUAL_LONG_AXIS = np.array([0.66, -0.62, -0.42])
_MIN_COSINE = 0.72
_SAME_PLACE_MM = 1.0
_FULL_STACK, _FULL_CYCLE = 5, 8


def read_dicom(path: Path, frames: Sequence[int] | None = None) -> Stack:
    """The short-axis cine under `path`. Only `frames` (counted from 1) are decoded, if given."""
    if not path.is_dir():
        require_file(path)
    planes = [plane for file in files_under(path) for plane in read_planes(file)]
    if not planes:
        raise InputError(f"{path} holds no DICOM image that we can read. Check the path.")
    if len({plane.study for plane in planes}) > 1:
        raise InputError(f"{path} mixes several DICOM studies. Give each a folder of its own.")
    stacks = [loops for loops in map(_cine_loops, _parallel_sets(planes)) if loops]
    loops = max(stacks, key=_promise, default=[])
    if len(_by_place(loops)) < MIN_SLICES:
        raise InputError(
            f"{path} holds no cine of {MIN_SLICES} or more parallel slices. "
            "Export the whole short-axis cine."
        )
    return canonical(_assemble(loops, frames, f"The DICOM cine in {path}"))


def _parallel_sets(planes: list[Plane]) -> list[list[Plane]]:
    sets: list[list[Plane]] = []
    for plane in planes:
        for members in reversed(sets):
            first = members[0]
            if first.protocol == plane.protocol and np.abs(first.steps - plane.steps).max() < 0.01:
                members.append(plane)
                break
        else:
            sets.append([plane])
    return sets


def _cine_loops(planes: list[Plane]) -> list[Loop]:
    """The loops of the set's main cine, earliest first. Some may have lost or gained frames."""
    by_slice: dict[tuple, dict[tuple, Plane]] = defaultdict(dict)
    for place, members in enumerate(_by_place([[plane] for plane in planes])):
        for (plane,) in members:
            # A second copy of a file takes the place of the first.
            by_slice[plane.series, place][plane.number, plane.index, plane.time] = plane
    taken = [[each[key] for key in sorted(each)] for _, each in sorted(by_slice.items())]
    counts = Counter(len(loop) for loop in taken if len(loop) > 1)
    if not counts:
        return []
    usual = max(counts, key=lambda count: (count >= _FULL_CYCLE, counts[count], count))
    series = {loop[0].series for loop in taken if len(loop) == usual}
    return [
        sorted(take, key=lambda plane: plane.time)
        for loop in taken
        if loop[0].series in series or abs(len(loop) - usual) <= usual // 4
        for take in _takes(loop, usual)
    ]


def _takes(loop: Loop, usual: int) -> list[Loop]:
    """Part a slice that was acquired again within its series."""
    takes = [loop[start : start + usual] for start in range(0, len(loop), usual)]
    times = [{plane.time for plane in take} for take in takes]
    overlap = max(map(min, times)) < min(map(max, times))
    return takes if overlap and all(len(each) == usual for each in times) else [loop]


def _normal(plane: Plane) -> np.ndarray:
    normal = np.cross(*plane.steps)
    return normal / np.linalg.norm(normal)


def _by_place(loops: list[Loop]) -> list[list[Loop]]:
    """The loops at each place along the stack, in their given order."""
    if not loops:
        return []
    depths = np.array([loop[0].position for loop in loops]) @ _normal(loops[0][0])
    order = np.argsort(depths)
    places = np.split(order, np.flatnonzero(np.diff(depths[order]) > _SAME_PLACE_MM) + 1)
    return [[loops[index] for index in sorted(place)] for place in places]


def _is_short_axis(plane: Plane) -> bool:
    return bool(abs(_normal(plane) @ _USUAL_LONG_AXIS) > _MIN_COSINE)


def _promise(loops: list[Loop]) -> tuple:
    slices, frames, first = len(_by_place(loops)), max(map(len, loops)), loops[0][0]
    return (
        slices >= MIN_SLICES,
        frames >= _FULL_CYCLE,
        slices >= _FULL_STACK,
        not first.named_otherwise,
        _is_short_axis(first),
        slices,
        not first.derived,
        loops[-1][0].series,
    )


def _slots(places: list[list[Loop]]) -> np.ndarray | None:
    """Each place's slice number, or None if they are not evenly spaced."""
    planes = [place[0][0] for place in places]
    gaps = np.diff([plane.position @ _normal(planes[0]) for plane in planes])
    steps = np.abs(gaps / np.quantile(gaps, 0.5, method="lower"))
    even = np.abs(steps - steps.round()).max() < 0.15 and steps.min() > 0.5
    return np.cumsum([0, *steps.round()]).astype(int) if even else None


def _lay_out(loops: list[Loop], name: str) -> tuple[list[list[Loop]], np.ndarray]:
    """All the loops if they make one stack, or else those of the fullest, latest series."""
    counts = Counter(loop[0].series for loop in loops)
    fullest = max(counts, key=lambda series: (counts[series], series))
    alone = [loop for loop in loops if loop[0].series == fullest]
    for places, least in ((_by_place(loops), MIN_SLICES), (_by_place(alone), _FULL_STACK)):
        if len(places) >= least and (slots := _slots(places)) is not None:
            if np.diff(slots).max() > 2:
                raise InputError(
                    f"{name} is missing {np.diff(slots).max() - 1} slices in a row, after slice "
                    f"{slots[np.diff(slots).argmax()] + 1}. Export the whole series."
                )
            return places, slots
    raise InputError(
        f"{name} has unevenly spaced slices. Keep only one short-axis stack in the folder."
    )


def _assemble(loops: list[Loop], frames: Sequence[int] | None, name: str) -> Stack:
    places, slots = _lay_out(loops, name)
    count = Counter(map(len, loops)).most_common(1)[0][0]
    notes, chosen = [], []
    for slot, place in zip(slots, places, strict=True):
        whole = [loop for loop in place if len(loop) == count]
        if not whole:
            raise InputError(
                f"{name} has {len(place[-1])} frames in slice {slot + 1} (series "
                f"{place[-1][0].series[0]:g}) and {count} in others: files are missing, damaged "
                "or repeated. Export the series again."
            )
        chosen.append(whole[-1])
    if repeated := [str(slot + 1) for slot, place in zip(slots, places, strict=True) if place[1:]]:
        notes.append(f"The last take was used of each repeated slice: {', '.join(repeated)}.")
    first = chosen[0][0]
    if not _is_short_axis(first):
        notes.append("The cine's slices do not lie as short-axis slices usually do.")

    positions = np.array([loop[0].position for loop in chosen]) - first.position
    across = np.median(np.diff(positions, axis=0) / np.diff(slots)[:, None], axis=0)
    affine = np.eye(4)
    affine[:3] = np.column_stack([*first.steps, across, first.position])
    # Slices planned one by one may each have their own centre.
    shifts = ((positions - slots[:, None] * across) @ np.linalg.pinv(first.steps)).round()

    require_size((*first.shape, slots[-1] + 1, count), name)
    wanted = frame_indices(frames, count, name)
    voxels = np.zeros((len(wanted), slots[-1] + 1, *first.shape), np.float32)
    pixels = read_pixels([loop[frame] for loop in chosen for frame in wanted])
    for slot, loop, shift in zip(slots, np.split(pixels, len(slots)), shifts, strict=True):
        voxels[:, slot] = ndimage.shift(loop, (0, *shift), order=0) if shift.any() else loop
    for slot in np.setdiff1d(np.arange(slots[-1]), slots):
        voxels[:, slot] = (voxels[:, slot - 1] + voxels[:, slot + 1]) / 2
        notes.append(f"Slice {slot + 1} is missing, and was interpolated from its neighbours.")
    if not np.isfinite(voxels).all():
        raise InputError(f"{name} has no valid intensity scale. Export the series again.")
    return Stack(np.moveaxis(voxels, 1, -1), affine, name, tuple(notes))
