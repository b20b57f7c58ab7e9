"""The moments stage: keeps each stream's sliding window, and hands snapshots to a free solver."""

import itertools
import time
from operator import attrgetter

import zmq
from streamz import Stream

from streamica import wire
from streamica.daemon.config import Config
from streamica.daemon.learning import Learning
from streamica.daemon.lifeline import BEAT_S, Lifeline
from streamica.daemon.loop import Loop
from streamica.daemon.messages import Opening, Progress
from streamica.engine.solver import warm_up
from streamica.errors import StreamicaError
from streamica.net.link import GREETING_S, Guest, Host
from streamica.net.security import Guard
from streamica.records import Solution

_ORPHAN_S = 60.0  # how long a stream's model is kept for a restarted gateway to ask for it


def serve(config: Config, lifeline: Lifeline, context: zmq.Context, guard: Guard) -> None:
    gateway, solver = Guest(context), Host(context, "solver")
    guard.bind(solver.socket, str(config.stages.solver))
    guard.connect(gateway.socket, str(config.stages.moments))
    warm_up()
    stage = _Moments(gateway, solver)

    from_gateway, from_solver = Stream(), Stream()
    answers = from_gateway.map(gateway.accept).flatten().starmap(stage.take_from_gateway)
    solutions = from_solver.map(solver.accept).flatten().starmap(stage.take_from_solver)
    learnt = stage.turns.map(lambda learning: (learning.name, learning.learn()))
    reports = answers.union(solutions, learnt).filter(None)
    reports.sink(lambda report: stage.report(*report))

    loop = Loop()
    loop.read(gateway.socket, from_gateway.emit)
    loop.read(solver.socket, from_solver.emit)
    loop.every(BEAT_S, lifeline.beat)
    loop.every(GREETING_S, stage.greet)
    loop.run(stage.work)


class _Moments:
    def __init__(self, gateway: Guest, solver: Host) -> None:
        self.turns = Stream()
        self._gateway, self._solver = gateway, solver
        self._streams: dict[str, Learning] = {}
        self._with_blocks: dict[Learning, None] = {}  # in the order of their turns
        self._due: set[Learning] = set()
        self._jobs: dict[int, Learning] = {}
        self._job_numbers = itertools.count(time.time_ns())  # the solver may still answer a predecessor's
        self._orphans: dict[str, float] = {}

    def take_from_gateway(self, kind: str, stream: str, fields: wire.Fields) -> tuple[str, Progress] | None:
        if kind == "block" and stream in self._streams:
            learning = self._streams[stream]
            learning.add(wire.read_block(fields)[0])
            self._with_blocks[learning] = None
        elif kind == "open":
            return stream, self._open(stream, wire.read_record(fields, Opening))
        elif kind == "close":
            self._close(stream)
        elif kind == "joined":
            self._orphans = dict.fromkeys(self._streams, time.monotonic() + _ORPHAN_S)
        return None

    def take_from_solver(self, kind: str, stream: str, fields: wire.Fields) -> tuple[str, Progress] | None:
        if kind == "joined":
            for job in self._jobs:
                self._send_job(job)
        elif kind == "solution":
            learning = self._jobs.pop(wire.read(fields, "job", int), None)
            if learning and self._streams.get(stream) is learning:
                return stream, learning.end_solve(wire.read(fields, "solution", Solution), fields["solve_s"])
        return None

    def report(self, stream: str, progress: Progress) -> None:
        self._gateway.send("progress", stream, wire.fields_of(progress))
        if (learning := self._streams.get(stream)) and learning.wants_solver:
            self._due.add(learning)

    def work(self) -> bool:
        """Learn one block of the stream whose turn it is, and keep the solver busy."""
        if self._with_blocks:
            learning = next(iter(self._with_blocks))
            del self._with_blocks[learning]
            if learning.waiting:
                self.turns.emit(learning)
            if learning.waiting:
                self._with_blocks[learning] = None
        if self._can_solve():
            self._start_solve(min(self._due, key=attrgetter("next_turn")))
        return bool(self._with_blocks) or self._can_solve()

    def greet(self) -> None:
        retries = self._solver.greeting.get("retries", 0)
        self._gateway.greet({"solver": self._solver.guest_status(), "solver_retries": retries})
        for stream in [stream for stream, expires in self._orphans.items() if time.monotonic() > expires]:
            self._close(stream)

    def _open(self, stream: str, opening: Opening) -> Progress:
        self._orphans.pop(stream, None)
        old = self._streams.get(stream)
        if not old or old.opening.run != opening.run:
            self._close(stream)
            try:
                known = old.model if old and old.opening.info == opening.info else None
                self._streams[stream] = Learning(opening, known)
            except Exception as error:  # one stream's fault must not end the others
                reason = (
                    str(error) if isinstance(error, StreamicaError) else f"it cannot be learnt ({error!r})."
                )
                return Progress(opening.run, opening.start, settled=True, refusal=reason)
        return self._streams[stream].reopen(opening)

    def _close(self, stream: str) -> None:
        self._orphans.pop(stream, None)
        if learning := self._streams.pop(stream, None):
            self._with_blocks.pop(learning, None)
            self._due.discard(learning)

    def _can_solve(self) -> bool:
        return bool(self._due) and self._solver.connected and len(self._jobs) < self._solver.greeting["slots"]

    def _start_solve(self, learning: Learning) -> None:
        self._due.remove(learning)
        if not learning.wants_solver:
            return
        if fault := learning.begin_solve():
            self.report(learning.name, fault)
        else:
            self._jobs[job := next(self._job_numbers)] = learning
            self._send_job(job)

    def _send_job(self, job: int) -> None:
        learning = self._jobs[job]
        fields = {"job": job, "snapshot": learning.solving, "timeout_s": learning.patience_s}
        self._solver.send("snapshot", learning.name, fields)
