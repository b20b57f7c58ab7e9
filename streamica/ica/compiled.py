"""How kernels are compiled: once, into numba's disk cache, if there is anywhere to keep one."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

# Reordering sums lets loops vectorise. NaN keeps its meaning, which some kernels test for.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "arcp", "nsz"}}
_compile = numba.njit(nogil=True, **_OPTIONS | {"no_cfunc_wrapper": True})
_SELDOM = 100_000  # new objects between collections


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
    """Keep to loops over scalars: each array function that a kernel calls adds to the first run's wait."""
    dispatcher = _compile(function)
    with suppress(RuntimeError):  # no folder is writable
        dispatcher._cache = _Cache(function)  # type: ignore[attr-defined]
    return dispatcher


def kernel_part(function: Callable[..., Any]) -> Any:
    """Compiled only within kernels, which is quicker. From Python it is a plain function."""
    return register_jitable(**_OPTIONS)(function)


@contextmanager
def compiling() -> Iterator[None]:
    """The compiler makes so many objects that the garbage collector would take a seventh of its time."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_SELDOM)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
