"""The moments stage's end of the link to the solver: which stream is solved next."""

import itertools
import math
import time
from operator import attrgetter

from streamica import wire
from streamica.daemon.moments.learning import Learning
from streamica.net.link import Host
from streamica.records import Solution

_SLOW_S = 1.0
_SLOWED_FOR_S = 0.05  # the gateway asks again every 0.02 s while it needs to
_SLOWED_INTERVAL_S = 0.1  # refits never stop, or a busy machine would leave streams without models
_HELD_UP_S = 0.25  # a spare worker is used only while all the others have been busy for so long


class Dispatch:
    """A snapshot is taken only when a worker is free for it, so none waits and grows old."""

    def __init__(self, solver: Host) -> None:
        self._solver = solver
        self._due: set[Learning] = set()
        self._promised: set[Learning] = set()  # each has a worker, and is taking its snapshot
        self._jobs: dict[int, Learning] = {}
        self._slowed_until = self._last_sent = -math.inf
        self._job_numbers = itertools.count(time.time_ns())  # the solver may still answer a predecessor's

    def follow(self, learning: Learning) -> None:
        """Act on the state that a chore has left."""
        if learning in self._promised and learning.snapshot:
            self._promised.remove(learning)
            self._jobs[job := next(self._job_numbers)] = learning
            self._last_sent = time.monotonic()
            self._send(job)
        elif not learning.solving:
            self._promised.discard(learning)
            if learning.wants_solver:
                self._due.add(learning)
            else:
                self._due.discard(learning)

    def forget(self, learning: Learning) -> None:
        self._due.discard(learning)
        self._promised.discard(learning)

    @property
    def is_slowed(self) -> bool:
        return time.monotonic() < self._slowed_until

    def slow_down(self) -> None:
        """Send few solves to workers for a moment, because the gateway is short of processor time."""
        self._slowed_until = time.monotonic() + _SLOWED_FOR_S

    def begin_next(self) -> Learning | None:
        """Promise a free worker to the first stream in line. Slow solves leave the last to quicker ones."""
        if not self._due or not self._solver.connected:
            return None
        now = time.monotonic()
        if self.is_slowed and now < self._last_sent + _SLOWED_INTERVAL_S:
            return None
        running, slots = [*self._promised, *self._jobs.values()], self._solver.greeting["slots"]
        if len(running) >= slots:
            return None
        spare_only = len(running) == slots - 1 and self._solver.greeting.get("last_is_spare")
        held_up_s = _SLOW_S if self.is_slowed else _HELD_UP_S  # starting a worker takes a second of a core
        if spare_only and any(now - learning.solve_began < held_up_s for learning in running):
            return None
        shortest_s = min((learning.solve_s for learning in running), default=0)
        last_free = len(running) == slots - 1 and shortest_s > _SLOW_S
        line = [learning for learning in self._due if not last_free or learning.solve_s < shortest_s / 2]
        if first := min(line, key=attrgetter("next_solve"), default=None):
            self._due.remove(first)
            self._promised.add(first)
            first.begin_solve()
        return first

    def take(self, kind: str, stream: str, fields: wire.Fields) -> Learning | None:
        """Returns the stream whose solve has ended, if that is what the message says."""
        if kind == "joined":
            for job in self._jobs:
                self._send(job)
        elif kind == "solution" and (learning := self._jobs.pop(wire.read(fields, "job", int), None)):
            learning.end_solve(wire.read(fields, "solution", Solution), wire.read(fields, "solve_s", float))
            return learning
        return None

    def _send(self, job: int) -> None:
        learning = self._jobs[job]
        fields = {"job": job, "snapshot": learning.snapshot, "timeout_s": learning.patience_s}
        self._solver.send("snapshot", learning.name, fields)
