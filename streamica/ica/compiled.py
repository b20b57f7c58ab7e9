"""Kernels: loops that numba compiles once, into its disk cache if there is anywhere to keep one.

A kernel's annotations give the types that it is compiled for ahead of use. All arrays are C-contiguous.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

Vector = Annotated[np.ndarray, np.float64, 1]
Matrix = Annotated[np.ndarray, np.float64, 2]
Stack = Annotated[np.ndarray, np.float64, 3]
Vector32 = Annotated[np.ndarray, np.float32, 1]
Matrix32 = Annotated[np.ndarray, np.float32, 2]
Stack32 = Annotated[np.ndarray, np.float32, 3]
Cells = Annotated[np.ndarray, np.float32, 4]
Indices = Annotated[np.ndarray, np.int64, 1]
IndexTable = Annotated[np.ndarray, np.int64, 2]
IndexTable32 = Annotated[np.ndarray, np.uint32, 2]
Mask = Annotated[np.ndarray, np.bool_, 1]
MaskTable = Annotated[np.ndarray, np.bool_, 2]

KERNELS: list[Any] = []  # of the modules that have been imported

# Reordering sums lets loops vectorise. NaN keeps its meaning, which some kernels test for.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "no_cfunc_wrapper": True,
}


class _Cache(FunctionCache):
    """A cache that is damaged, or cannot be written, only costs time."""

    def is_filled(self) -> bool:
        with suppress(Exception):
            return bool(self._cache_file._load_index())
        return False

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # a cut-off file can fail in any way
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, compiled)


def kernel(function: Callable[..., Any]) -> Any:
    """Keep to loops over scalars: each array function that a kernel calls adds to the first run's wait."""
    dispatcher: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder is writable
        dispatcher._cache = _Cache(function)
    KERNELS.append(dispatcher)
    return dispatcher


def kernel_part(function: Callable[..., Any]) -> Any:
    """Compiled only within kernels, which is quicker. From Python it is a plain function."""
    return register_jitable(**_OPTIONS)(function)


def is_cached(kernel: Any) -> bool:
    return isinstance(kernel._cache, _Cache) and kernel._cache.is_filled()


def load(kernel: Any) -> None:
    """From the cache, or else by compiling."""
    hints = [hint for name, hint in kernel.py_func.__annotations__.items() if name != "return"]
    kernel.compile(tuple(numba.typeof(_example(hint)) for hint in hints))


def _example(hint: Any) -> Any:
    if hasattr(hint, "__metadata__"):
        dtype, dimensions = hint.__metadata__
        return np.empty((0,) * dimensions, dtype)
    return hint(*map(_example, hint.__annotations__.values())) if issubclass(hint, tuple) else hint()
