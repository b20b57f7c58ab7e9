"""Wall time with two threads allowed, over that with one: on an idle machine, and beside a busy process."""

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
    sizes = [(32, 30_000)] if quick else [(12, 10_000), (32, 30_000), (64, 60_000), (128, 100_000)]
    jobs = {size: _jobs(*size) for size in sizes}
    print_table("As shipped", (_row(*job) for size in sizes for job in jobs[size].items()))
    # With no library to hold to one thread, the second goes to BLAS.
    with patch("streamica.ica.threads._libraries", list):
        ours = (job for size in sizes for job in list(jobs[size].items())[:2])
        print_table("With the second thread given to BLAS", (_row(*job) for job in ours))


def _jobs(count: int, length: int) -> dict[str, Callable[[], object]]:
    rng = np.random.default_rng(count)
    samples = simulate.sources(["laplace"] * count, length, rng) @ simulate.mixing(count, rng).T
    separator, peer = Separator(count, 500), FastICA(whiten_solver="eigh", random_state=0)
    separator.push(samples)
    return {
        f"stream, {count} channels": partial(separator.push, samples[:10_000]),
        f"JacobiICA, {count} × {length}": partial(JacobiICA().fit, samples),
        f"FastICA, {count} × {length}": partial(peer.fit, samples.astype(np.float32)),
    }


def _row(name: str, job: Callable[[], object]) -> dict:
    one, two = _seconds(job, 1), _seconds(job, 2)
    with _busy_core():
        shared = _seconds(job, 2) / _seconds(job, 1)
    return {"job": name, "one thread, ms": 1e3 * one, "idle": two / one, "beside a busy process": shared}


def _seconds(job: Callable[[], object], threads: int) -> float:
    times = []
    time.sleep(0.3)  # for BLAS threads that still spin from the last job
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
