"""How much of two scans' error bars remains in their difference."""

from collections.abc import Mapping
from math import hypot, log

from napari_kneeasm.appearance.contrast import CONTRAST

type Bars = Mapping[str, float]  # What `uncertainty_in` finds in a scan's labels.

UNLIKE = 2.0  # Scans whose contrasts differ by this factor are of different kinds.
# The share that remains, as benchmarks/visits.py measures it: between scans that look alike, and
# for each unit by which the logarithms of their contrasts differ.
_ALIKE, _PER_CONTRAST = 0.25, 1.5


def contrast_factor(first: Bars, second: Bars) -> float | None:
    """From 1 up; None unless both are known."""
    a, b = first.get(CONTRAST), second.get(CONTRAST)
    return max(a / b, b / a) if a and b else None


def remaining_share(first: Bars, second: Bars, *, unlike: bool, repeated: bool) -> float:
    """Most of a thickness's error comes from the knee and the contrast, and so it cancels.

    Args:
        unlike: The sequences are of different kinds, so nothing is taken to cancel.
        repeated: The noise between like scans has been measured, and is not to be counted twice.
    """
    if (factor := contrast_factor(first, second)) is None:
        return float(unlike or not repeated)
    return max(_ALIKE * (not repeated) + _PER_CONTRAST * log(factor), unlike)


def region_noise(region: str, first: Bars, second: Bars, share: float, floor: float) -> float:
    """The change in mm that 95% of unchanged knees stay within."""
    return hypot(floor, share * hypot(first.get(region, 0), second.get(region, 0)))
