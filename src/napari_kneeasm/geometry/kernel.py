"""The one way numba kernels are compiled: serial and free of the GIL, so threads can share work."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# Every fast-math liberty except assuming that there is no NaN or infinity.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


def kernel(function: F) -> F:
    compiled = numba.njit(nogil=True, cache=True, fastmath=_FAST_MATH, error_model="numpy")
    return cast(F, compiled(function))


def inlined(function: F) -> F:
    """For a kernel's helper that must melt into its loop, so that the loop can vectorise."""
    return cast(F, numba.njit(forceinline=True, fastmath=_FAST_MATH, error_model="numpy")(function))
