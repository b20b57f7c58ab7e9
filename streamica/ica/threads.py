"""How many threads the maths uses.

BLAS is held to one. Its products here are small and many, and NumPy and SciPy each bring a pool of spinning
threads, with which a refit takes many times as long. A batch fit shares long passes with a plain thread.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

import scipy.linalg  # noqa: F401  (loads the second BLAS, so that it is found)
from threadpoolctl import LibController, ThreadpoolController

Result = TypeVar("Result")

_WORTH_HALVING = 600_000  # values in a pass

_second_core = ContextVar("second_core", default=False)
_lock = threading.Lock()
_holders: list[list[tuple[LibController, int]]] = []  # for each caller now inside, what it changed


@cache
def _libraries() -> list[LibController]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


class one_blas_thread(ContextDecorator):
    """The setting is the whole process's, so the last caller to leave restores what the first one found."""

    def __enter__(self) -> None:
        with _lock:
            changed = [(blas, threads) for blas in _libraries() if (threads := blas.get_num_threads()) > 1]
            _holders.append(changed)
            for library, _ in changed:
                library.set_num_threads(1)

    def __exit__(self, *_: object) -> None:
        with _lock:
            for library, threads in _holders.pop():
                library.set_num_threads(threads)


@contextmanager
def both_cores() -> Iterator[None]:
    """One BLAS thread, and a second core for `in_halves` if BLAS was allowed one."""
    token = _second_core.set(any(library.num_threads > 1 for library in _libraries()))
    try:
        with one_blas_thread():
            yield
    finally:
        _second_core.reset(token)


def in_halves(work: Callable[[range], Result], items: range, values: int) -> list[Result]:
    """`work` on `items`, or on each half if they hold many `values`. Threads thus change no result."""
    if values < _WORTH_HALVING or len(items) < 2:
        return [work(items)]
    first, second = items[: len(items) // 2], items[len(items) // 2 :]
    if not _second_core.get():
        return [work(first), work(second)]
    with ThreadPoolExecutor(1) as pool:
        later = pool.submit(work, second)
        return [work(first), later.result()]
