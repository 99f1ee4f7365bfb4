"""Small operations on boolean arrays."""

import numpy as np


def bounding_box(mask: np.ndarray, margin: int = 0) -> tuple[slice, ...]:
    """The slices that hold all of a non-empty mask, and `margin` more where the array has it."""
    plane = mask.any(axis=0)
    box = []
    for used in (mask.any(axis=(1, 2)), plane.any(axis=1), plane.any(axis=0)):
        first, last = np.flatnonzero(used)[[0, -1]].tolist()
        box.append(slice(max(first - margin, 0), min(last + 1 + margin, len(used))))
    return tuple(box)
