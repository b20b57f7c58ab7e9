"""One stream's samples on their way from the gateway to the moments stage."""

import time
from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from streamica import wire
from streamica.daemon.gateway.memory import MOST_ROOM_BYTES
from streamica.records import Block

_BATCH_BYTES = 2**20
_MOST_IN_FLIGHT = 8
_MOST_BYTES = 64 * 2**20
_MOST_WAIT_S = 20.0
_MOST_RESENDS = 2


class Backlog:
    """Joins small blocks into batches, and keeps each batch until it is confirmed as learnt.

    When a live stream gets too far ahead, its oldest batches go unlearnt. Any other must wait while `full`.
    `dropped` is told how many samples each unlearnt batch held. Of the stream's `room`, half is for unsent
    batches, and an eighth for those in flight, which the moments stage holds too. The last quarter is
    for samples that wait in the lane.
    """

    def __init__(self, start: int, live: bool, dropped: Callable[[int], None]) -> None:
        self.confirmed = start
        self.room = MOST_ROOM_BYTES
        self._live, self._dropped = live, dropped
        self._gathered: list[Block] = []
        self._gathered_bytes = self._unsent_bytes = self._resends = 0
        self._unsent: deque[tuple[float, Block]] = deque()
        self._in_flight: deque[tuple[float, Block]] = deque()

    @property
    def full(self) -> bool:
        return self._unsent_bytes >= min(_MOST_BYTES, self.room // 2)

    @property
    def lag_s(self) -> float:
        waiting = self._in_flight or self._unsent
        return time.monotonic() - waiting[0][0] if waiting else 0.0

    def add(self, block: Block) -> None:
        if self._gathered and self._gathered[-1].end != block.start:
            self.seal()
        self._gathered.append(block)
        self._gathered_bytes += wire.cost(block.samples.nbytes)
        if self._gathered_bytes >= min(_BATCH_BYTES, self.room // 8 // _MOST_IN_FLIGHT):
            self.seal()

    def seal(self) -> None:
        """Make a batch of what has been gathered."""
        if not self._gathered:
            return
        now = time.monotonic()
        batch = Block(self._gathered[0].start, np.concatenate([block.samples for block in self._gathered]))
        self._gathered, self._gathered_bytes = [], 0
        while self._live and self._unsent and (self.full or now - self._unsent[0][0] > _MOST_WAIT_S):
            self._dropped(len(self._take_unsent()[1].samples))
        self._unsent.append((now, batch))
        self._unsent_bytes += wire.cost(batch.samples.nbytes)

    def release(self) -> Iterator[Block]:
        """The batches to send now."""
        while self._unsent and len(self._in_flight) < _MOST_IN_FLIGHT:
            self._in_flight.append(self._take_unsent())
            yield self._in_flight[-1][1]

    def resend(self) -> list[Block]:
        """The batches to send again after a lost connection, unless they seem to be what kills the stage."""
        self._resends += bool(self._in_flight)
        if self._resends > _MOST_RESENDS:
            self._dropped(sum(len(batch.samples) for _, batch in self._in_flight))
            self.confirm(self._in_flight[-1][1].end)
        return [batch for _, batch in self._in_flight]

    def confirm(self, end: int) -> None:
        self.confirmed = max(self.confirmed, end)
        while self._in_flight and self._in_flight[0][1].end <= end:
            self._in_flight.popleft()
            self._resends = 0

    def _take_unsent(self) -> tuple[float, Block]:
        self._unsent_bytes -= wire.cost(self._unsent[0][1].samples.nbytes)
        return self._unsent.popleft()
