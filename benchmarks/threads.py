"""Wall time with one BLAS thread and with two, on an idle machine and beside one busy process."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import numpy as np
from sklearn.decomposition import FastICA
from threadpoolctl import threadpool_limits

from benchmarks.harness import print_table
from streamica import JacobiICA, Separator, simulate


def main(quick: bool) -> None:
    # streamica holds BLAS to one thread. Finding no library to hold lets the limit below decide.
    with patch("streamica.ica.threads._libraries", list):
        print_table("Two BLAS threads' time over one's", (_row(*job) for job in _jobs(quick)))


def _jobs(quick: bool) -> Iterator[tuple[str, Callable[[], object]]]:
    for count, length in (
        ((32, 30_000),) if quick else ((12, 10_000), (32, 30_000), (64, 60_000), (128, 100_000))
    ):
        rng = np.random.default_rng(count)
        samples = simulate.sources(["laplace"] * count, length, rng) @ simulate.mixing(count, rng).T
        separator = Separator(count, 500)
        separator.push(samples)
        yield f"stream, {count} channels", partial(separator.push, samples[:10_000])
        yield f"JacobiICA, {count} × {length}", partial(JacobiICA().fit, samples)
        peer = FastICA(whiten_solver="eigh", random_state=0)
        yield f"FastICA, {count} × {length}", partial(peer.fit, samples.astype(np.float32))


def _row(name: str, job: Callable[[], object]) -> dict:
    one, two = _seconds(job, 1), _seconds(job, 2)
    with _busy_core():
        shared = _seconds(job, 2) / _seconds(job, 1)
    return {"job": name, "one thread, ms": 1e3 * one, "idle": two / one, "beside a busy process": shared}


def _seconds(job: Callable[[], object], threads: int) -> float:
    times = []
    with threadpool_limits(threads):
        for _ in range(5):
            began = time.perf_counter()
            job()
            times.append(time.perf_counter() - began)
    return float(np.median(times))


@contextmanager
def _busy_core() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()
