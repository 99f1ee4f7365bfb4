"""The one way numba kernels are compiled: serial and free of the GIL, so threads can share work."""

import logging
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

# Every fast-math liberty except assuming that there is no NaN or infinity.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
_njit = partial(numba.njit, fastmath=_FAST_MATH, error_model="numpy", no_cfunc_wrapper=True)


class _Announcer(event.Listener):
    """Says once why the very first run takes longer."""

    said = False

    def on_start(self, compiling: event.Event) -> None:
        module = compiling.data["dispatcher"].__module__ or ""  # Code made by exec may have none.
        if not self.said and module.startswith("napari_kneeasm"):
            self.said = True
            logging.getLogger(__name__).info("Compiling for this machine; later runs skip this.")

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())


class _Cache(FunctionCache):
    """Loads machine code without first importing the compiler, which takes 0.3 s."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Cached beside the source, or at home, or in the temporary folder, or else not at all."""
    compiled: Any = _njit(function, nogil=True)
    with suppress(RuntimeError, OSError):
        try:
            compiled._cache = _Cache(function)
        except RuntimeError:
            vars(numba.config)["CACHE_DIR"] = str(_private_folder())
            compiled._cache = _Cache(function)
    return cast(F, compiled)


def _private_folder() -> Path:
    """numba runs what it finds in its cache, so nobody else may write there."""
    user = os.getuid() if hasattr(os, "getuid") else 0
    folder = Path(tempfile.gettempdir(), f"kneeasm-numba-{user}")
    folder.mkdir(0o700, exist_ok=True)
    if (found := folder.lstat()).st_uid != user or found.st_mode & 0o022:
        raise PermissionError(folder)
    return folder


def inlined[F: Callable[..., Any]](function: F) -> F:
    """For a helper that only kernels may call. It melts into their loops, which can vectorise."""
    return cast(F, _njit(function, forceinline=True, no_cpython_wrapper=True))
