"""How kernels are compiled: once, into numba's disk cache, if there is anywhere to keep one."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache

# Reordering sums lets loops vectorise. NaN keeps its meaning, which some kernels test for.
_compile = numba.njit(nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "arcp", "nsz"})


class _Cache(FunctionCache):
    """A cache that is damaged, or cannot be written, only costs time."""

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
    dispatcher = _compile(function)
    with suppress(RuntimeError):  # no folder is writable
        dispatcher._cache = _Cache(function)  # type: ignore[attr-defined]
    return dispatcher
