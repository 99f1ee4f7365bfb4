"""Blank voxels inside a scan, such as slices that were lost."""

import numpy as np
from scipy import ndimage

_STEP = 3.0  # mm between the voxels that are looked at first.
_PATCH = 6  # Steps across; no anatomy is blank this far within one plane, and only there.
_WIDEST = 12.0  # mm; a wider gap is not bridged, and shows as blank at any coarseness.


def enclosed(shown: np.ndarray) -> np.ndarray:
    """Which cells are `shown`, or lie between two that are along some axis."""
    gaps = [_in_gap(~shown.swapaxes(0, n), shown.shape[n])[0].swapaxes(0, n) for n in range(3)]
    return shown | np.any(gaps, axis=0)


def bridge_gaps(array: np.ndarray, spacing: np.ndarray, low: float) -> np.ndarray | None:
    """Interpolate across thin blank layers, in place, so that they are not taken for edges.

    Blank is zero or at most `low`, as NaN is once read. Returns the voxels bridged, if any.
    """

    def blank(values: np.ndarray) -> np.ndarray:
        return (values <= low) | (values == 0)

    bridged = np.zeros(array.shape, bool)
    for axis in range(3):
        planes, done = np.moveaxis(array, axis, 0), np.moveaxis(bridged, axis, 0)
        down, across = np.maximum(_STEP / np.delete(spacing, axis), 1).astype(int)
        few, widest = planes[:, ::down, ::across], max(int(_WIDEST / spacing[axis]), 1)
        fewer = blank(few[:, ::2, ::2])
        if not (fewer.any() and _patches(_in_gap(fewer, widest)[0], _PATCH // 2).any()):
            continue  # Most scans end here, for a quarter of the work.
        thin = _in_gap(blank(few), widest)[0]
        lost = _patches(thin, _PATCH)
        for index in np.flatnonzero(lost.any(axis=(1, 2))).tolist():
            # Each blank region of this plane in which that was found, wherever it is thin.
            regions = ndimage.label(blank(planes[index]))[0]
            found = regions[::down, ::across][np.nonzero(lost[index])]
            j, k = np.nonzero(np.isin(regions, found))
            near = ndimage.maximum_filter(thin[index], 3)[j // down, k // across]
            j, k, start = j[near], k[near], max(index - widest, 0)
            runs = _in_gap(blank(planes[start : index + widest + 1, j, k]), widest)
            own, first, last = (each[index - start] for each in runs)
            j, k, first, last = j[own], k[own], start + first[own], start + last[own]
            share = (index - first) / (last - first)
            planes[index, j, k] = (1 - share) * planes[first, j, k] + share * planes[last, j, k]
            done[index, j, k] = True
    return bridged if bridged.any() else None


def _patches(mask: np.ndarray, size: int) -> np.ndarray:
    """Where a square of `size` begins that lies wholly in a plane of `mask`."""
    for _ in range(size - 1):
        mask = mask[:, 1:] & mask[:, :-1]
        mask = mask[..., 1:] & mask[..., :-1]
    return mask


def _in_gap(blank: np.ndarray, widest: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Along the first axis: what is in a run of `blank` no longer than `widest`, with image on
    both sides; and the indices before and after its run."""
    count = len(blank)
    index = np.arange(count, dtype=np.int32).reshape(-1, *[1] * (blank.ndim - 1))
    before = np.maximum.accumulate(np.where(blank, -1, index))
    after = np.minimum.accumulate(np.where(blank, count, index)[::-1])[::-1]
    return blank & (before >= 0) & (after < count) & (after - before <= widest + 1), before, after
