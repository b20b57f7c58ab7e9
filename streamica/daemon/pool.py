"""Stateless jobs on local processes or on a Dask cluster. A lost worker costs a retry."""

import contextlib
import functools
import logging
import math
import multiprocessing
import os
import queue
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, Self, TypeVar

from threadpoolctl import threadpool_limits

from streamica.daemon.endings import unwinding
from streamica.daemon.lifeline import terminate_self
from streamica.daemon.logs import fate_of, one_line
from streamica.errors import InputError, StreamicaError, import_extra

Result = TypeVar("Result")
Job = Callable[[], Any]

_TRIES = 3
_GRACE_S = 2.0
_CONNECT_S = 10.0
_log = logging.getLogger(__name__)


class _WorkerLost(Exception):
    """The job did not fail; whatever was running it did."""


class Pool:
    """Runs `size` jobs at a time: `workers`, or else as many as the machine or cluster has cores.

    `prepare` runs once in each worker before its first job.
    """

    def __init__(self, workers: int | None = None, scheduler: str | None = None, prepare: Job | None = None):
        self._workers = _Cluster(scheduler, workers, prepare) if scheduler else _Processes(workers, prepare)
        self.size = self._workers.size
        self.retries = 0
        self._closed = False
        self._threads = ThreadPoolExecutor(self.size, thread_name_prefix="pool")

    def submit(
        self, function: Callable[..., Result], *args: Any, timeout_s: float | None = None
    ) -> Future[Result]:
        """Run a module-level function. A try that outlasts `timeout_s` counts as a lost worker."""
        return self._threads.submit(self._run, functools.partial(function, *args), timeout_s)

    def close(self) -> None:
        """Stop at once. Unfinished jobs are cancelled."""
        self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._workers.close()
        self._threads.shutdown()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, job: Job, timeout_s: float | None) -> Any:
        for _ in range(_TRIES):
            try:
                return self._workers.run(job, timeout_s)
            except _WorkerLost as lost:
                if self._closed:
                    raise CancelledError from None
                self.retries += 1
                reason = str(lost)
                _log.warning("a job was interrupted: %s", reason)
        raise StreamicaError(f"a job was given up after {_TRIES} tries: {reason}.")


class _Processes:
    def __init__(self, count: int | None, prepare: Job | None) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.size = count or max(2, cores or 0)  # with one worker, a long job would hold up the rest
        self._all = [_Process(prepare) for _ in range(self.size)]
        # Last in, first out: a light load stays on one worker, whose caches are warm.
        self._idle: queue.LifoQueue[_Process] = queue.LifoQueue()
        for process in self._all:
            self._idle.put(process)
        self._all[-1].start()  # the others start when they are first needed

    def run(self, job: Job, timeout_s: float | None) -> Any:
        process = self._idle.get()
        try:
            return process.run(job, timeout_s)
        finally:
            self._idle.put(process)

    def close(self) -> None:
        for process in self._all:
            process.close()


class _Process:
    """One worker, started when it is first needed, and replaced when it dies or hangs.

    `ProcessPoolExecutor` and loky would fail every job instead. Pebble starts all its workers at once, and
    never times out a job that a frozen one has not begun.
    """

    def __init__(self, prepare: Job | None) -> None:
        self._prepare = prepare
        self._process: BaseProcess | None = None
        self._prepared = self._has_job = self._closed = False
        self._changing = threading.Lock()

    def start(self) -> BaseProcess:
        with self._changing:
            if self._closed:
                raise CancelledError
            if not self._process:
                _leave_deleted_folder()
                context = multiprocessing.get_context("spawn")
                self._pipe, theirs = context.Pipe()
                tie, self._tie = context.Pipe(duplex=False)
                process = context.Process(target=_work, args=(theirs, tie, self._prepare), daemon=True)
                with _ctrl_c_held_back():
                    process.start()
                theirs.close()
                tie.close()
                self._process, self._prepared = process, False
            return self._process

    def run(self, job: Job, timeout_s: float | None) -> Any:
        # A timer, not a timed read: sending to a frozen worker blocks too.
        process = self.start()
        watchdog = threading.Timer(timeout_s or 0, process.kill)
        deadline = math.inf
        try:
            if not self._prepared:  # compiling kernels takes long, and is not the job's time
                if failure := self._pipe.recv()[1]:
                    self._stop()
                    raise StreamicaError(f"a worker cannot start: {one_line(failure)}.") from failure
                self._prepared = True
            if timeout_s:
                deadline = time.monotonic() + timeout_s
                watchdog.start()
            self._has_job = True
            self._pipe.send(job)
            result, error = self._pipe.recv()
        except (EOFError, OSError):
            has_hung = time.monotonic() >= deadline
            process.join(_GRACE_S)  # for its own exit code, not that of being stopped
            self._stop()
            raise _WorkerLost(
                f"its worker {'hung' if has_hung else fate_of(process.exitcode or 0)}"
            ) from None
        finally:
            self._has_job = False
            watchdog.cancel()
        if error:
            raise error
        return result

    def close(self) -> None:
        self._closed = True
        self._stop()

    def _stop(self) -> None:
        with self._changing:
            if process := self._process:
                self._tie.close()  # its job then unwinds, which on Windows no signal can make it do
                if not self._has_job:
                    process.terminate()
                process.join(_GRACE_S)
                process.kill()
                process.join()
                self._process = None


def _leave_deleted_folder() -> None:
    """A new worker is sent to its parent's working folder, so that must exist."""
    try:
        Path.cwd()
    except FileNotFoundError:
        os.chdir(os.sep)


@contextlib.contextmanager
def _ctrl_c_held_back() -> Iterator[None]:
    """A new process inherits this, so that Ctrl-C cannot break into its imports with a traceback."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # starting it would let Ctrl-C through again
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _work(pipe: Connection, tie: Connection, prepare: Job | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group; the parent decides
    threading.Thread(target=_exit_when_let_go, args=[tie], daemon=True).start()
    # Workers already fill the cores. The variables reach libraries that load later.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")
    threadpool_limits(1)
    with contextlib.suppress(EOFError, ConnectionError):
        pipe.send(_outcome(functools.partial(_prepare_once, prepare)))
        while True:
            job = pipe.recv()
            with unwinding():  # at any other time there is nothing to tidy, and SIGTERM kills at once
                outcome = _outcome(job)
            pipe.send(outcome)


def _outcome(job: Job) -> tuple[Any, Exception | None]:
    try:
        return job(), None
    except Exception as error:
        error.add_note(f"In the worker:\n{traceback.format_exc()}")
        return None, error


def _exit_when_let_go(tie: Connection) -> None:
    with contextlib.suppress(EOFError, OSError):  # the parent has closed its end, or has died
        tie.recv_bytes()
    terminate_self()
    time.sleep(_GRACE_S)
    os._exit(1)


@functools.cache
def _prepare_once(prepare: Job | None) -> None:
    if prepare:
        prepare()


def _prepared_outcome(prepare: Job | None, job: Job) -> tuple[Any, Exception | None]:
    _prepare_once(prepare)
    return _outcome(job)


class _Cluster:
    """Dask reruns a dead worker's jobs by itself. This adds time limits, and outlives the scheduler."""

    def __init__(self, address: str, count: int | None, prepare: Job | None) -> None:
        self._distributed = import_extra("distributed", "dask", "--scheduler")
        self._address = address
        self._prepare = prepare
        self._connecting = threading.Lock()
        self._closed = False
        try:
            self._client = self._connect()
        except (OSError, ValueError) as error:
            raise InputError(
                f"no Dask scheduler answers at {address}. Check it, or start `dask scheduler`."
            ) from error
        self.size = count or sum(self._client.nthreads().values())
        if not self.size:
            self.close()
            raise InputError(f"the Dask scheduler has no workers. Start some with `dask worker {address}`.")

    def run(self, job: Job, timeout_s: float | None) -> Any:
        try:
            # Dropping the future withdraws the job. Its own errors come back as values.
            future = self._live_client().submit(_prepared_outcome, self._prepare, job, pure=False)
            result, error = future.result(timeout_s)
        except Exception as lost:
            raise _WorkerLost(f"the cluster at {self._address} gave {lost!r}") from None
        if error:
            raise error
        return result

    def close(self) -> None:
        with self._connecting:
            self._closed = True
            self._client.close()

    def _connect(self) -> Any:
        return self._distributed.Client(self._address, timeout=_CONNECT_S, set_as_default=False)

    def _live_client(self) -> Any:
        with self._connecting:
            if self._client.status != "running" and not self._closed:
                self._client.close()
                self._client = self._connect()
            return self._client
