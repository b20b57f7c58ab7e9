"""Send samples to a daemon without losing any."""

import atexit
import math
import secrets
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import zmq
from numpy.typing import ArrayLike

from streamica import wire
from streamica.errors import InputError, ProtocolError, StreamicaError
from streamica.net import sockets
from streamica.net.security import connect
from streamica.records import Block, StreamInfo, numbered_channels
from streamica.settings import Settings

_RETRY_S = 0.5
_CLOSE_MS = 1000


class Producer:
    """One stream into the daemon that listens on `endpoint`.

    Each block is kept, and resent if need be, until the daemon acknowledges it. There is no thread: that
    happens inside `send`, `flush` and `close`. They raise `StreamicaError` when they have had to wait and
    the daemon has been silent for `timeout` seconds; nothing is lost by that, and `flush` can try again.

    With `live=False` the daemon waits for each refit, so models are repeatable however fast blocks come.
    A program that restarts under the same `session` finds in `position` where to carry on.
    Other keywords are the stream's `Settings`.
    """

    def __init__(
        self,
        endpoint: str,
        channels: int | Sequence[str],
        sample_rate: float,
        *,
        name: str = "default",
        units: Sequence[str] = (),
        types: Sequence[str] = (),
        live: bool = True,
        session: str | None = None,
        key: Path | str | None = None,
        timeout: float = 60.0,
        **settings: Any,
    ) -> None:
        if isinstance(channels, int | np.integer):
            channels = numbered_channels(int(channels))
        wire.check_name(name)
        self.info = StreamInfo(tuple(channels), float(sample_rate), name, tuple(units), tuple(types))
        self.position = 0  # the index of the next sample to send
        self.acknowledged = 0  # the daemon has published, and recorded, every sample before this index
        self._hello = wire.fields_of(self.info, without="name") | {
            "session": session or secrets.token_hex(16),
            "live": live,
            "settings": Settings.checked(settings).model_dump(exclude_unset=True),
        }
        self._endpoint, self._timeout = endpoint, timeout
        self._unacknowledged: deque[tuple[int, wire.Frames]] = deque()  # with the end of each block
        self._unacknowledged_bytes = self._window_bytes = self._block_bytes = 0
        self._welcomed = False
        self._asked = self._heard = -math.inf
        self._obstacle = ""
        self._socket = sockets.create(zmq.DEALER, immediate=1, **sockets.ACKNOWLEDGED)
        try:
            connect(self._socket, endpoint, key)
            self._wait(until=lambda: self._welcomed)
        except BaseException:
            self._socket.close()
            raise
        atexit.register(self.close)  # a program that forgets to close must not lose its last samples

    def send(self, samples: ArrayLike, timestamps: ArrayLike | None = None, start: int | None = None) -> None:
        """Send (samples, channels). A `start` past `position` is a gap. Waits while the daemon is behind."""
        block = self._checked(samples, timestamps, self.position if start is None else int(start))
        for piece in wire.cut(block, self._block_bytes):
            frames = wire.encode("block", self.info.name, wire.block_fields(piece, self.position))
            if not self._unacknowledged:
                self._heard = time.monotonic()  # no answer was owed until now
            self._unacknowledged.append((piece.end, frames))
            self._unacknowledged_bytes += wire.cost(len(frames[1]))
            self.position = piece.end
            self._welcomed = self._welcomed and sockets.send(self._socket, frames)
        self._converse()
        if self._unacknowledged_bytes > self._window_bytes:
            self._wait(until=lambda: self._unacknowledged_bytes <= self._window_bytes)

    def flush(self) -> None:
        """Wait until the daemon has acknowledged everything."""
        self._wait(until=lambda: not self._unacknowledged)

    def close(self) -> None:
        """Flush, and end the stream."""
        if not self._socket.closed:
            self.flush()
            self._leave()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            # After the daemon's silence or refusal, or Ctrl-C, waiting for it again would be no help.
            if kind is None or (issubclass(kind, Exception) and not self._obstacle):
                self.close()
        finally:
            self._leave()

    def _leave(self) -> None:
        atexit.unregister(self.close)
        if not self._socket.closed:
            sockets.send(self._socket, wire.encode("close", self.info.name, {}))
            self._socket.close(_CLOSE_MS)

    def _checked(self, samples: ArrayLike, timestamps: ArrayLike | None, start: int) -> Block:
        samples, count = np.asarray(samples), len(self.info.channels)
        if self._socket.closed:
            raise InputError("this producer is closed. Make a new one.")
        if samples.ndim != 2 or samples.shape[1] != count:
            raise InputError(
                f"a block has shape (samples, {count}), not {samples.shape}. Transpose or reshape it."
            )
        if samples.dtype.kind not in "fiu":
            raise InputError(f"samples are real numbers, not {samples.dtype}. Convert them.")
        if not self.position <= start <= wire.MAX_INDEX:
            raise InputError(
                f"start is {start}, but samples up to {self.position} have been sent. Go on from there."
            )
        times = None if timestamps is None else np.asarray(timestamps, dtype=np.float64)
        if times is not None and times.shape != samples.shape[:1]:
            raise InputError(f"{len(samples)} samples need as many timestamps, not shape {times.shape}.")
        return Block(start, samples, times)

    def _wait(self, until: Callable[[], bool]) -> None:
        began = time.monotonic()
        self._converse()
        while not until():
            if time.monotonic() - max(began, self._heard) > self._timeout:
                self._obstacle = self._obstacle or sockets.no_answer(self._endpoint, self._timeout)
                raise StreamicaError(self._obstacle)
            self._socket.poll(10)
            self._converse()

    def _converse(self) -> None:
        """Take the daemon's answers, and say hello again if it has lost us or fallen silent."""
        while frames := sockets.receive(self._socket):
            self._take(*wire.decode(frames))
        now = time.monotonic()
        in_doubt = not self._welcomed or (self._unacknowledged and now - self._heard > _RETRY_S)
        if in_doubt and now - self._asked > _RETRY_S:
            hello = wire.encode("hello", self.info.name, self._hello | {"start": self.acknowledged})
            if sockets.send(self._socket, hello):
                self._asked = now

    def _take(self, kind: str, stream: str, fields: wire.Fields) -> None:
        if kind == "refused":
            self._obstacle = f"the daemon refused stream {stream!r}: {wire.read(fields, 'reason', str)}"
            self._welcomed = False
            if not fields.get("retry"):
                raise ProtocolError(self._obstacle)
        elif kind in ("ack", "welcome"):
            self._heard, self._obstacle = time.monotonic(), ""
            self._release(wire.read(fields, "done", int))
            if kind == "welcome":
                self._resume(fields)

    def _release(self, done: int) -> None:
        self.acknowledged = max(self.acknowledged, done)
        while self._unacknowledged and self._unacknowledged[0][0] <= done:
            self._unacknowledged_bytes -= wire.cost(len(self._unacknowledged.popleft()[1][1]))

    def _resume(self, welcome: wire.Fields) -> None:
        received = wire.read(welcome, "next", int)
        self._window_bytes = wire.read(welcome, "window_bytes", int)
        self._block_bytes = min(wire.read(welcome, "block_bytes", int), self._window_bytes // 4)
        self.position = max(self.position, received)
        self._welcomed = all(
            sockets.send(self._socket, frames) for end, frames in self._unacknowledged if end > received
        )
