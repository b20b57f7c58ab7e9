"""Wires the solver stage together: each snapshot goes to the pool, and its solution back."""

import logging
import time
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple

import zmq
from streamz import Stream

from streamica import wire
from streamica.daemon.config import Config
from streamica.daemon.lifeline import BEAT_S, Lifeline
from streamica.daemon.loop import Loop
from streamica.daemon.pool import Pool
from streamica.daemon.solver import jobs
from streamica.net.link import GREETING_S, Guest
from streamica.net.security import Guard
from streamica.records import Event, Snapshot, Solution

_log = logging.getLogger(__name__)


class _Job(NamedTuple):
    number: int
    snapshot: Snapshot
    began: float
    future: Future[tuple[Solution, float]]


def serve(config: Config, lifeline: Lifeline, context: zmq.Context, guard: Guard) -> None:
    moments = Guest(context)
    guard.connect(moments.socket, str(config.stages.solver))
    with Pool(config.workers, config.scheduler, prepare=jobs.warm_up) as pool:
        pool.submit(int).result()  # so that a replay does not start while kernels compile
        loop = Loop()

        received, done = Stream(), Stream()
        snapshots = received.map(moments.accept).flatten().filter(lambda message: message[0] == "snapshot")
        started = snapshots.pluck(2).map(partial(_start, pool))
        started.sink(lambda job: job.future.add_done_callback(lambda _: loop.post(partial(done.emit, job))))
        done.map(_answer).sink(lambda answer: moments.send("solution", *answer))

        loop.read(moments.socket, received.emit)
        loop.every(BEAT_S, lifeline.beat)
        # By default there is a worker for each core, and all at once would crowd out the gateway.
        slots = {"slots": pool.size, "last_is_spare": not (config.workers or config.scheduler)}
        loop.every(GREETING_S, lambda: moments.greet(slots | {"retries": pool.retries}))
        loop.run()


def _start(pool: Pool, fields: wire.Fields) -> _Job:
    snapshot = wire.read(fields, "snapshot", Snapshot)
    future = pool.submit(jobs.solve, snapshot, timeout_s=wire.read(fields, "timeout_s", float))
    return _Job(wire.read(fields, "job", int), snapshot, time.monotonic(), future)


def _answer(job: _Job) -> tuple[str, wire.Fields]:
    stream = job.snapshot.info.name
    if error := job.future.exception():
        _log.error("%s: a solve failed", stream, exc_info=error)
        failure = Event("solve_failed", job.snapshot.end, f"the last model stays: {error}")
        solution, solve_s = Solution(None, (failure,)), time.monotonic() - job.began
    else:
        solution, solve_s = job.future.result()
    return stream, {"job": job.number, "solution": solution, "solve_s": solve_s}
