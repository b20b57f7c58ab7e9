"""A producer's blocks, from when they are given until they are acknowledged. No sockets."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from streamica import wire


class _Block(NamedTuple):
    end: int
    frames: wire.Frames
    cost: int


class Outbox:
    """True while it holds any. No more than `window_bytes` is on its way at a time, or else one block."""

    def __init__(self) -> None:
        self.window_bytes = 0
        self._sent: deque[_Block] = deque()
        self._unsent: deque[_Block] = deque()
        self._bytes = self._sent_bytes = 0

    def __bool__(self) -> bool:
        return bool(self._sent or self._unsent)

    @property
    def overfull(self) -> bool:
        return self._bytes > self.window_bytes

    @property
    def has_ample_room(self) -> bool:
        return 4 * self._bytes < self.window_bytes

    def add(self, end: int, frames: wire.Frames) -> None:
        self._unsent.append(_Block(end, frames, wire.cost(len(frames[1]))))
        self._bytes += self._unsent[-1].cost

    def transmit(self, send: Callable[[wire.Frames], bool]) -> bool:
        """Send what the window has room for. False if `send` failed."""
        while self._unsent and (
            not self._sent or self._sent_bytes + self._unsent[0].cost <= self.window_bytes
        ):
            if not send(self._unsent[0].frames):
                return False
            self._sent.append(self._unsent.popleft())
            self._sent_bytes += self._sent[-1].cost
        return True

    def rewind(self, received: int) -> None:
        """The blocks that reach past this index are to be sent again."""
        while self._sent and self._sent[-1].end > received:
            self._sent_bytes -= self._sent[-1].cost
            self._unsent.appendleft(self._sent.pop())

    def release(self, done: int) -> None:
        while self._sent and self._sent[0].end <= done:
            self._sent_bytes -= self._sent[0].cost
            self._bytes -= self._sent.popleft().cost
        while self._unsent and self._unsent[0].end <= done:  # they were taken for lost, but had arrived
            self._bytes -= self._unsent.popleft().cost
