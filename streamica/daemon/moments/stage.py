"""Wires the moments stage together, and gives each stream its turn."""

import threading
import time
from functools import partial
from typing import NamedTuple

import zmq
from streamz import Stream

from streamica import kernels, wire
from streamica.daemon.config import Config
from streamica.daemon.lifeline import BEAT_S, Lifeline
from streamica.daemon.loop import Loop
from streamica.daemon.messages import Opening, Progress
from streamica.daemon.moments.dispatch import Dispatch
from streamica.daemon.moments.learning import Learning
from streamica.errors import StreamicaError
from streamica.net.link import GREETING_S, Guest, Host
from streamica.net.security import Guard

_REST = 2.0  # after a turn, in its lengths, while the gateway is short of processor time
_LONGEST_REST_S = 0.02
_ORPHAN_S = 60.0  # how long a stream's model is kept for a restarted gateway to ask for it


def serve(config: Config, lifeline: Lifeline, context: zmq.Context, guard: Guard) -> None:
    gateway, solver = Guest(context), Host(context, "solver")
    guard.bind(solver.socket, str(config.stages.solver))
    guard.connect(gateway.socket, str(config.stages.moments))
    kernels.prepare(kernels.LEARNING, tell=lifeline.tell_compiling, alone=False)
    _Moments(gateway, solver, lifeline, guard).run()


class _Done(NamedTuple):
    """A stream has done a chore."""

    learning: Learning
    progress: Progress | None


class _Moments:
    def __init__(self, gateway: Guest, solver: Host, lifeline: Lifeline, guard: Guard) -> None:
        self._gateway, self._solver, self._lifeline = gateway, solver, lifeline
        self._loop = loop = Loop()
        self._dispatch = Dispatch(solver)
        self._streams: dict[str, Learning] = {}
        self._line: dict[Learning, None] = {}  # those with chores, in the order of their turns
        self._aside: dict[Learning, float] = {}  # those whose chore is on a thread, and when it is overdue
        self._orphans: dict[str, float] = {}

        from_gateway, from_solver, self._done = Stream(), Stream(), Stream()
        from_gateway.map(gateway.accept).flatten().starmap(self._take).filter(None).sink(self._queue)
        answers = from_solver.map(solver.accept).flatten()
        # At once, so that the gateway knows of a solver before it has a model from it.
        answers.filter(lambda answer: answer[0] == "joined").sink(lambda _: self._greet())
        solved = answers.starmap(self._dispatch.take)
        solved.filter(self._is_open).sink(self._give_turn)
        self._done.filter(lambda done: self._is_open(done.learning)).sink(self._follow_up)

        loop.read(gateway.socket, from_gateway.emit)
        loop.read(solver.socket, from_solver.emit)
        loop.every(BEAT_S, self._beat)
        loop.every(GREETING_S, self._greet)
        loop.every(BEAT_S, guard.restore_socket_files)

    def run(self) -> None:
        self._loop.run(self._work)

    def _take(self, kind: str, stream: str, fields: wire.Fields) -> Learning | None:
        """Act on a message from the gateway, and return the stream that it concerns."""
        if kind == "block" and stream in self._streams:
            self._streams[stream].add(wire.read_block(fields)[0])
        elif kind == "open":
            self._open(stream, wire.read_record(fields, Opening))
        elif kind == "close":
            self._close(stream)
        elif kind == "slow_down":
            self._dispatch.slow_down()
        elif kind == "joined":
            self._orphans = dict.fromkeys(self._streams, time.monotonic() + _ORPHAN_S)
        return self._streams.get(stream)

    def _open(self, stream: str, opening: Opening) -> None:
        self._orphans.pop(stream, None)
        old = self._streams.get(stream)
        if not old or old.opening.run != opening.run:
            self._close(stream)
            try:
                known = old.model if old and old.opening.info == opening.info else None
                self._streams[stream] = Learning(opening, known)
            except Exception as error:  # one stream's fault must not end the others
                foreseen = isinstance(error, StreamicaError)
                reason = str(error) if foreseen else f"it cannot be learnt ({error!r})."
                self._report(stream, Progress(opening.run, opening.start, settled=True, refusal=reason))
                return
        self._streams[stream].reopen(opening)

    def _close(self, stream: str) -> None:
        self._orphans.pop(stream, None)
        if learning := self._streams.pop(stream, None):
            self._line.pop(learning, None)
            self._dispatch.forget(learning)

    def _is_open(self, learning: Learning | None) -> bool:
        return learning is not None and self._streams.get(learning.name) is learning

    def _queue(self, learning: Learning) -> None:
        if learning.chores:
            self._line[learning] = None

    def _work(self) -> bool:
        """Keep the solver busy, or else give the next stream its turn."""
        if learning := self._dispatch.begin_next() or next(iter(self._line), None):
            began = time.thread_time()
            self._give_turn(learning)
            if self._dispatch.is_slowed:
                time.sleep(min(_REST * (time.thread_time() - began), _LONGEST_REST_S))
        return learning is not None

    def _give_turn(self, learning: Learning) -> None:
        """A wide stream's chore can take many seconds, nearly all in BLAS, so it gets a thread."""
        self._line.pop(learning, None)
        if learning in self._aside or not learning.chores:
            return
        if learning.slow_to_learn:
            self._aside[learning] = time.monotonic() + 10 * learning.patience_s
            threading.Thread(target=self._do_aside, args=[learning], daemon=True).start()
        else:
            self._done.emit(_Done(learning, learning.do_chore()))

    def _do_aside(self, learning: Learning) -> None:
        self._loop.post(partial(self._come_back, _Done(learning, learning.do_chore())))

    def _come_back(self, done: _Done) -> None:
        del self._aside[done.learning]
        self._done.emit(done)

    def _follow_up(self, done: _Done) -> None:
        if done.progress:
            self._report(done.learning.name, done.progress)
        self._dispatch.follow(done.learning)
        self._queue(done.learning)

    def _report(self, stream: str, progress: Progress) -> None:
        self._gateway.send("progress", stream, wire.fields_of(progress))

    def _beat(self) -> None:
        if all(time.monotonic() < overdue for overdue in self._aside.values()):
            self._lifeline.beat()

    def _greet(self) -> None:
        retries = self._solver.greeting.get("retries", 0)
        self._gateway.greet({"solver": self._solver.guest_status(), "solver_retries": retries})
        for stream in [stream for stream, expires in self._orphans.items() if time.monotonic() > expires]:
            self._close(stream)
