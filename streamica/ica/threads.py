"""Holds BLAS to one thread while streamica works.

Its products are small and many, and NumPy and SciPy each bring a pool of spinning threads. On a busy
machine those made refits ten to a hundred times as slow.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  (loads the second BLAS, so that it is found)
from threadpoolctl import LibController, ThreadpoolController

_lock = threading.Lock()
_holders: list[list[tuple[LibController, int]]] = []  # for each caller now inside, what it changed


@cache
def _libraries() -> list[LibController]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The setting is the whole process's, so the last caller to leave restores what the first one found."""
    with _lock:
        _holders.append(
            [(library, threads) for library in _libraries() if (threads := library.num_threads) > 1]
        )
        for library, _ in _holders[-1]:
            library.set_num_threads(1)
    try:
        yield
    finally:
        with _lock:
            for library, threads in _holders.pop():
                library.set_num_threads(threads)
