"""Gets kernels ready before samples need them.

A first run compiles them. Processes that do so at once share the work, each taking what no other has begun.
"""

import gc
import os
import pkgutil
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from streamica.ica.compiled import KERNELS, is_cached, load

Tell = Callable[[float], object]  # is given the share of the kernels that are ready, while some are compiled

# The packages and modules whose kernels each job needs.
CLEANING = "artefacts", "ica.biquads"
LEARNING = "engine", "artefacts.line", "ica"
_LABICA = "streamica.ica.labica"

_PATIENCE_S = 20.0  # with a process that has begun a kernel, and may have been suspended
_WORTH_A_HELPER = 8  # kernels, which take as long as it needs to start
_SELDOM = 100_000  # new objects between garbage collections
_compiling = threading.Lock()  # so that the collector's setting is restored as it was found


def prepare(
    parts: Sequence[str] = LEARNING + CLEANING,
    labica: bool = True,
    tell: Tell = lambda _: None,
    alone: bool = True,
) -> None:
    """Load the kernels in these `parts` of the package; LABICA's own only if `labica`.

    A process that compiles `alone` starts another to help it.
    """
    wanted = [kernel for kernel in _kernels_in(tuple(parts), labica) if not kernel.overloads]
    missing = [kernel for kernel in wanted if not is_cached(kernel)]
    if missing:
        with _compiling, _collecting_seldom(), ExitStack() as stack:
            if alone and len(missing) >= _WORTH_A_HELPER and missing[0].stats.cache_path:
                stack.enter_context(_helper(parts, labica))
            _compile_in_turn(missing, tell)
    for kernel in wanted:
        load(kernel)


@cache
def _kernels_in(parts: tuple[str, ...], labica: bool) -> list[Any]:
    names = tuple(f"streamica.{part}" for part in parts)
    for name in names:
        for module in pkgutil.walk_packages(getattr(import_module(name), "__path__", []), f"{name}."):
            import_module(module.name)
    found = [kernel for kernel in KERNELS if kernel.__module__.startswith(names)]
    return [kernel for kernel in found if labica or not kernel.__module__.startswith(_LABICA)]


def _compile_in_turn(kernels: list[Any], tell: Tell) -> None:
    from filelock import FileLock

    tell(0.0)
    for patience_s in (0, _PATIENCE_S):
        for kernel in (kernel for kernel in kernels if not kernel.overloads):
            folder, name = kernel.stats.cache_path, f"{kernel.__module__}.{kernel.__name__}.lock"
            with ExitStack() as turn:
                try:
                    if folder:
                        turn.enter_context(FileLock(Path(folder, name), patience_s))
                except OSError:  # which a time-out is too
                    if not patience_s:
                        continue
                load(kernel)
            tell(sum(bool(each.overloads) for each in kernels) / len(kernels))


@contextmanager
def _helper(parts: Sequence[str], labica: bool) -> Iterator[None]:
    """A process that fills the cache from another core. Without one, compiling only takes longer."""
    code = f"from streamica.kernels import prepare; prepare({tuple(parts)!r}, {labica}, alone=False)"
    environment, quiet = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}, subprocess.DEVNULL
    with ExitStack() as stack:
        # In an application that embeds Python, the executable is that application.
        if Path(sys.executable or "").name.startswith("python") and (os.cpu_count() or 1) > 1:
            with suppress(OSError):
                command = [sys.executable, "-P", "-c", code]
                helper = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, env=environment)
                stack.enter_context(helper)
                stack.callback(helper.kill)
        yield


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """The compiler makes so many objects that the garbage collector would take a seventh of its time."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_SELDOM)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
