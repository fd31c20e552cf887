"""Says in words where in a buffer the wrong elements lie, such as "rows 0 to 15, columns 32 to 47"."""

import numpy as np

_MOST_RUNS = 3  # More runs than this are summed up, and not listed.


def describe_location(wrong: np.ndarray) -> str | None:
    """Describes each axis of a boolean array by itself. Returns None if that would rule out no element."""
    axes = range(wrong.ndim)
    hit = [np.asarray(wrong.any(axis=tuple(other for other in axes if other != axis))) for axis in axes]
    if all(along.all() for along in hit):
        return None
    return ", ".join(_describe_axis(hit[axis], *_nouns(axis, wrong.ndim)) for axis in axes if hit[axis].size > 1)


def _nouns(axis: int, dimensions: int) -> tuple[str, str]:
    """The singular and the plural for a place on the axis."""
    if dimensions == 1:
        return "element", "elements"
    if axis == dimensions - 1:
        return "column", "columns"
    if axis == dimensions - 2:
        return "row", "rows"
    return f"axis {axis} index", f"axis {axis} indices"


def _describe_axis(hit: np.ndarray, singular: str, plural: str) -> str:
    if hit.all():
        return f"all {plural}"
    edges = np.flatnonzero(np.diff(hit, prepend=False, append=False))
    starts, lengths = edges[0::2], edges[1::2] - edges[0::2]
    first, last, count = edges[0], edges[-1] - 1, lengths.sum()
    if count == 1:
        return f"{singular} {first}"
    if len(starts) <= _MOST_RUNS:
        runs = [_describe_run(start, length) for start, length in zip(starts, lengths, strict=True)]
        return f"{plural} {' and '.join(runs)}"
    periods = np.diff(starts)
    if (lengths == lengths[0]).all() and (periods == periods[0]).all():
        return f"{lengths[0]} of every {periods[0]} {plural} from {first} to {last}"
    return f"{count:,} of the {plural} from {first} to {last}"


def _describe_run(start: int, length: int) -> str:
    return str(start) if length == 1 else f"{start} to {start + length - 1}"
