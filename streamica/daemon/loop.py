"""The one thread of a stage that touches its sockets and feeds its streamz graph."""

import contextlib
import gc
import math
import signal
import socket as plain_sockets
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import zmq

from streamica.net import sockets

_TURN_S = 0.002  # how long one socket, or one round of work, may keep the others waiting

_Reader = Callable[[list[Any]], object]
_Receive = Callable[[zmq.Socket], list[Any]]


@dataclass
class _Timer:
    period: float
    action: Callable[[], object]
    due: float = 0.0


class Loop:
    """Polls sockets, runs timers and does work in between, until it is stopped or signalled."""

    def __init__(self) -> None:
        self._running = True
        self._poller = zmq.Poller()
        self._readers: dict[object, tuple[_Reader, _Receive]] = {}
        # Of each socket that had messages left after its turn: `_idle_clock` when it fell behind.
        self._behind: dict[zmq.Socket, float] = {}
        self._timers: list[_Timer] = []
        self._posted: deque[Callable[[], object]] = deque()
        self._bell, self._ringer = plain_sockets.socketpair()
        self._ringer.setblocking(False)
        self._poller.register(self._bell.fileno(), zmq.POLLIN)

    @property
    def starved_s(self) -> float:
        """How long the thread has been kept from running since messages began to queue up for it."""
        return _idle_clock() - min(self._behind.values()) if self._behind else 0.0

    def read(self, socket: zmq.Socket, reader: _Reader, receive: _Receive = sockets.receive) -> None:
        """Give `reader` the frames of each message."""
        self._readers[socket] = reader, receive
        self._poller.register(socket, zmq.POLLIN)

    def every(self, seconds: float, action: Callable[[], object]) -> None:
        self._timers.append(_Timer(seconds, action))

    def post(self, action: Callable[[], object] = lambda: None) -> None:
        """Wake the loop and have it run `action`. This alone may be called from another thread."""
        self._posted.append(action)
        with contextlib.suppress(BlockingIOError):  # it has been rung enough
            self._ringer.send(b"!")

    def stop(self, *_: object) -> None:
        self._running = False

    def run(self, work: Callable[[], bool] = lambda: False) -> None:
        """`work` does a little, and says whether it did anything."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.stop)
        gc.freeze()  # or each full collection would walk every library and kernel while samples wait
        next_due = 0.0
        busy = False
        while self._running:
            if (now := time.monotonic()) >= next_due:
                next_due, busy = self._run_timers(now), True
            ready = self._poller.poll(0 if busy or self._behind else math.ceil((next_due - now) * 1000))
            before, self._behind = self._behind, {}
            for source, _ in ready:
                if not self._drain(source):
                    self._behind[source] = before.get(source) or _idle_clock()
            turn_ends = time.monotonic() + 2 * _TURN_S
            while (busy := work()) and time.monotonic() < turn_ends:
                pass

    def _run_timers(self, now: float) -> float:
        for timer in self._timers:
            if now >= timer.due:
                timer.due = now + timer.period
                timer.action()
        return min(timer.due for timer in self._timers)

    def _drain(self, source: zmq.Socket | int) -> bool:
        """False if its turn ended first."""
        if isinstance(source, int):
            self._bell.recv(4096)
            while self._posted:
                self._posted.popleft()()
            return True
        reader, receive = self._readers[source]
        turn_ends = time.monotonic() + _TURN_S
        while frames := receive(source):
            reader(frames)
            if time.monotonic() > turn_ends:
                return False
        return True


def _idle_clock() -> float:
    """Advances only while this thread is not running."""
    return time.monotonic() - time.thread_time()
