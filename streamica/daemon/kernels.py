"""Gets the kernels ready before samples need them. On a first run one process compiles, and the rest wait."""

import io
import os
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from numba.core import event
from numba.core.dispatcher import Dispatcher

from streamica.engine import demixer
from streamica.io.private import open_private, try_lock

Tell = Callable[[float], object]  # is given the share of the kernels that are ready

_LOOK_S = 0.1
_PATIENCE_S = 60.0  # with a process that makes no headway, as when it is suspended


def load_cleaning(tell: Tell = lambda _: None) -> None:
    """The kernels that apply a model. `tell` is called only while some are being compiled."""
    load_in_turn("cleaning", demixer.warm_up, tell)


def load_all(tell: Tell = lambda _: None, *solvers: str) -> None:
    """Those, and the ones that learn by these solvers, or by any."""
    from streamica.engine import separator

    load_cleaning(tell)  # under a lock of their own, so that the gateway waits only for them
    load_in_turn("learning", partial(separator.warm_up, *solvers), tell)


def load_in_turn(lock_name: str, warm_up: Callable[[], None], tell: Tell) -> None:
    """Call `warm_up`. If a kernel is not in numba's cache, wait for any process that is compiling."""
    while True:
        with ExitStack() as stack, suppress(_Waited):
            stack.enter_context(event.install_listener("numba:compile", _Turn(lock_name, tell, stack)))
            return warm_up()


class _Waited(BaseException):
    """Another process has been compiling, so the cache is worth another look."""


class _Turn(event.Listener):
    """Takes the lock as the first compilation begins.

    The lock file's length is the number of kernels that its holder has ready, which the others pass on.
    """

    def __init__(self, lock_name: str, tell: Tell, stack: ExitStack) -> None:
        self._lock_name, self._tell, self._stack = lock_name, tell, stack
        self._kernels: list[Dispatcher] = []
        self._lock: io.FileIO | None = None

    def on_start(self, _: Any) -> None:
        if not self._kernels:
            self._kernels = _kernels()
            self._report()
            with suppress(OSError):  # without a lock, it only takes longer
                self._take_lock()

    def on_end(self, _: Any) -> None:
        self._report()

    def _report(self) -> None:
        ready = sum(bool(kernel.overloads) for kernel in self._kernels)
        if self._lock is not None:
            with suppress(OSError):
                self._lock.truncate(ready)
        self._tell(ready / len(self._kernels))

    def _take_lock(self) -> None:
        folder = self._kernels[0].stats.cache_path
        if not folder:
            return
        lock = self._stack.enter_context(open_private(Path(folder, f"{self._lock_name}.lock")))
        theirs, deadline = None, time.monotonic() + _PATIENCE_S
        while time.monotonic() < deadline:
            if try_lock(lock):
                if theirs is not None:
                    raise _Waited
                self._lock = lock
                return self._report()
            time.sleep(_LOOK_S)
            if (length := os.fstat(lock.fileno()).st_size) != theirs:
                theirs, deadline = length, time.monotonic() + _PATIENCE_S
                self._tell(min(theirs / len(self._kernels), 1))


def _kernels() -> list[Dispatcher]:
    """Ours, in the order of their modules' names, so that every process finds the same one first."""
    modules = [sys.modules[name] for name in sorted(sys.modules) if name.startswith("streamica.")]
    return [
        value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, Dispatcher) and value.__module__ == module.__name__
    ]
