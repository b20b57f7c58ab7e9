"""Lets work that is ended by a signal unwind, so that it removes its partial files."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from streamica.daemon.lifeline import terminate_self

_ENDINGS = [ending for ending in signal.Signals if ending.name in ("SIGTERM", "SIGHUP")]  # Windows: one
_AGAIN_S = 0.01


@contextmanager
def unwinding() -> Iterator[None]:
    """Within this, SIGTERM and SIGHUP unwind as Ctrl-C does. Under nohup a hang-up stays ignored."""
    fatal = [ending for ending in _ENDINGS if signal.getsignal(ending) == signal.SIG_DFL]
    usual_hook = sys.unraisablehook

    def signal_again(lost: Any) -> None:
        """Python drops what is raised in a callback from C, and LLVM makes many while kernels load."""
        if again := {SystemExit: terminate_self, KeyboardInterrupt: _thread.interrupt_main}.get(
            lost.exc_type
        ):
            threading.Timer(_AGAIN_S, again).start()
        else:
            usual_hook(lost)

    sys.unraisablehook = signal_again
    for ending in fatal:
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for ending in fatal:
            signal.signal(ending, signal.SIG_DFL)
        sys.unraisablehook = usual_hook
