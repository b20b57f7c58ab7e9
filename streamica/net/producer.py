"""Send samples to a daemon without losing any."""

import atexit
import logging
import math
import operator
import os
import secrets
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import zmq
from numpy.typing import ArrayLike

from streamica import wire
from streamica.blocks import BlockChecker
from streamica.errors import InputError, ProtocolError, StreamicaError
from streamica.markers import MarkerQueue
from streamica.net import sockets
from streamica.net.outbox import Outbox
from streamica.net.security import connect
from streamica.records import Block, Marker, StreamInfo, numbered_channels
from streamica.settings import Settings

_RETRY_S = 0.5
_CLOSE_MS = 1000
_MOST_WAITING_MARKERS = 100_000
_log = logging.getLogger(__name__)


class Producer:
    """One stream into the daemon that listens on `endpoint`.

    Each block is kept, and resent if need be, until the daemon acknowledges it. There is no thread: that
    happens inside `send`, `flush` and `close`. They raise `StreamicaError` when they have had to wait and
    the daemon has been silent for `timeout` seconds; nothing is lost by that, and `flush` can try again.
    They raise `ProtocolError` once the daemon has refused the stream, or given its name to another producer.

    If the daemon's record cannot be written, a live stream goes on: `send` logs a warning, `unrecorded`
    counts the samples, and the next `flush` or `close` raises. Any other stream waits.

    With `live=False` the daemon waits for each refit, so models are repeatable however fast blocks come.
    A program that restarts under the same `session` finds in `position` where to carry on.
    `positions` has x, y and z in metres for each channel, in MNE's head frame, with NaN where unknown.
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
        positions: Sequence[Sequence[float]] = (),
        live: bool = True,
        session: str | None = None,
        key: Path | str | None = None,
        timeout: float = 60.0,
        **settings: Any,
    ) -> None:
        if isinstance(channels, int | np.integer):
            channels = numbered_channels(int(channels))
        wire.check_name(name)
        places = tuple(tuple(map(float, place)) if np.isfinite(place).all() else () for place in positions)
        self.info = StreamInfo(tuple(channels), float(sample_rate), name, tuple(units), tuple(types), places)
        self.position = 0  # the index of the next sample to send
        self.acknowledged = 0  # the daemon has published every sample before this index
        self.unrecorded = 0  # how many of those its record lacks
        self._checker = BlockChecker(self.info.channels)
        self._hello = wire.fields_of(self.info, without="name") | {
            "session": session or secrets.token_hex(16),
            "live": live,
            "settings": Settings.checked(settings).model_dump(exclude_unset=True),
        }
        self._endpoint, self._timeout = endpoint, timeout
        self._outbox = Outbox()
        self._markers = MarkerQueue()
        self._for_next_sample: deque[Marker] = deque()  # whose index only the next `send` can tell
        self._loose: wire.Fields = {}  # markers on their way without a block, until they are acknowledged
        self._block_bytes = 0
        self._ack_may_wait = False  # as the last block told the daemon
        self._welcomed = self._has_begun = self._is_ousted = self._resend_if_welcomed = False
        self._asked = self._heard = self._sent = self._loose_sent = -math.inf
        self._obstacle = self._record_trouble = ""
        self._daemons_unrecorded = self._raised_unrecorded = 0
        self._pid = os.getpid()
        # With a routing id of its own, the daemon tells this producer's next connection from another's.
        self._socket = sockets.create(
            zmq.DEALER, immediate=1, routing_id=secrets.token_hex(16).encode(), **sockets.ACKNOWLEDGED
        )
        try:
            connect(self._socket, endpoint, key)
            self._wait(until=lambda: self._welcomed)
        except BaseException:
            self._socket.close()
            raise
        atexit.register(self.close)  # a program that forgets to close must not lose its last samples

    def send(self, samples: ArrayLike, timestamps: ArrayLike | None = None, start: int | None = None) -> None:
        """Send (samples, channels). A `start` past `position` is a gap. Waits while the daemon is behind."""
        self._check_usable()
        block = self._checker.block(samples, self.position, start, timestamps)
        self._take_answers()
        if time.monotonic() - self._sent > _RETRY_S:
            self._greet_after_pause()
        if not self._outbox:
            self._heard = time.monotonic()  # no answer was owed until now
        if self._for_next_sample and len(block.samples):
            self._place_markers(block.start)
        for part in wire.cut(block, min(self._block_bytes, self._outbox.window_bytes // 4)):
            for piece in self._markers.attach(part) if self._markers else [part]:
                fields = wire.block_fields(piece, self.position)
                fields["ack_may_wait"] = self._ack_may_wait = self._outbox.has_ample_room
                self._outbox.add(piece.end, wire.encode("block", self.info.name, fields))
                self.position = piece.end
        self._sent = time.monotonic()
        self._speak()
        if self._outbox.overfull:
            self._wait(until=lambda: not self._outbox.overfull)

    def mark(
        self, text: str, sample: int | None = None, duration: float = 0.0, channels: Sequence[str] = ()
    ) -> None:
        """Note `text` at a sample index, past or to come; by default at the next sample that is sent.

        It leaves with that sample, or else with the next `send`, `flush` or `close`. It never waits, and is
        the one method that another thread may call. `duration` is in seconds.
        """
        self._check_usable()
        if len(self._markers) + len(self._for_next_sample) >= _MOST_WAITING_MARKERS:
            raise InputError(f"{_MOST_WAITING_MARKERS:,} markers wait for their samples. Send those first.")
        try:
            index = operator.index(wire.whole(sample or 0))
            marker = Marker(index, str(text), float(duration), tuple(map(str, channels)))
            "".join([marker.text, *marker.channels]).encode()  # or it would fail `send`, and lose samples
        except (TypeError, UnicodeError) as error:
            raise InputError(f"a marker has text and a whole sample index: {error}.") from error
        (self._for_next_sample.append if sample is None else self._markers.add)(marker)

    def flush(self) -> None:
        """Wait until the daemon has acknowledged everything. Raises if its record lacks any of that."""
        self._check_usable()
        self._wait(until=lambda: not self._outbox)
        self._send_loose_markers(self.position)
        if lost := self.unrecorded - self._raised_unrecorded:
            self._raised_unrecorded = self.unrecorded
            raise StreamicaError(f"{lost} samples were published, but the daemon {self._record_trouble}")

    def close(self) -> None:
        """Flush, and end the stream. In a forked child it does nothing: the stream is the parent's."""
        if self._is_open:
            try:
                if self._outbox or not self._is_ousted:
                    self._wait(until=lambda: not self._outbox)
                    self._place_markers(self.position)
                    self._send_loose_markers(math.inf)
                    self.flush()
            finally:
                if self._is_ousted or not (self._outbox or self._loose):  # or else it may be tried again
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

    @property
    def _is_open(self) -> bool:
        return not self._socket.closed and os.getpid() == self._pid

    def _check_usable(self) -> None:
        if os.getpid() != self._pid:
            raise InputError("this producer belongs to the process that made it. Make one after the fork.")
        if self._socket.closed:
            raise InputError("this producer is closed. Make a new one.")

    def _leave(self) -> None:
        atexit.unregister(self.close)
        if self._is_open:
            sockets.send(self._socket, wire.encode("close", self.info.name, {}))
            self._socket.close(_CLOSE_MS)

    def _place_markers(self, next_sample: int) -> None:
        while self._for_next_sample:
            self._markers.add(replace(self._for_next_sample.popleft(), sample=next_sample))

    def _send_loose_markers(self, end: float) -> None:
        """Those before sample `end`, which no block has come to carry."""
        while self._loose or (markers := self._markers.take(end)):
            if not self._loose:
                self._loose, self._loose_sent = {"markers": markers, "batch": secrets.token_hex(8)}, -math.inf
            self._wait(until=lambda: not self._loose)

    def _wait(self, until: Callable[[], bool]) -> None:
        began = time.monotonic()
        while True:
            self._take_answers()
            self._speak()
            if until():
                return
            if self._ack_may_wait and self._welcomed:
                self._ask_for_ack()
            if time.monotonic() - max(began, self._heard) > self._timeout:
                self._obstacle = self._obstacle or sockets.no_answer(self._endpoint, self._timeout)
                raise StreamicaError(self._obstacle)
            self._socket.poll(10)

    def _ask_for_ack(self) -> None:
        """With a block that holds nothing, and lacks `ack_may_wait`."""
        empty = Block(self.acknowledged, np.empty((0, len(self.info.channels))))
        sockets.send(
            self._socket, wire.encode("block", self.info.name, wire.block_fields(empty, empty.start))
        )
        self._ack_may_wait = False

    def _greet_after_pause(self) -> None:
        """The daemon may have closed the stream or restarted, and the next call may be long in coming.

        So the samples follow this hello at once, rather than its answer.
        """
        if self._say_hello() and not self._welcomed:
            self._outbox.rewind(self.acknowledged)
            self._welcomed = True
        self._resend_if_welcomed = False

    def _speak(self) -> None:
        """Send what is due, and say hello again if the daemon has lost us or fallen silent."""
        self._welcomed = self._welcomed and self._outbox.transmit(partial(sockets.send, self._socket))
        now = time.monotonic()
        if self._loose and self._welcomed and now - self._loose_sent > _RETRY_S:
            sockets.send(self._socket, wire.encode("markers", self.info.name, self._loose))
            self._loose_sent = now
        in_doubt = not self._welcomed or (self._outbox and now - self._heard > _RETRY_S)
        if in_doubt and now - self._asked > _RETRY_S and self._say_hello():
            self._resend_if_welcomed = True

    def _say_hello(self) -> bool:
        hello = wire.encode("hello", self.info.name, self._hello | {"start": self.acknowledged})
        if sent := sockets.send(self._socket, hello):
            self._asked = time.monotonic()
        return sent

    def _take_answers(self) -> None:
        while not self._is_ousted and sockets.has_message(self._socket):
            self._take(*wire.decode(sockets.receive(self._socket)))
        if self._is_ousted:  # for good: to come back would mix two producers' samples
            raise ProtocolError(self._obstacle)

    def _take(self, kind: str, stream: str, fields: wire.Fields) -> None:
        if kind == "refused":
            self._obstacle = f"the daemon refused stream {stream!r}: {wire.read(fields, 'reason', str)}"
            self._welcomed = False
            self._is_ousted = bool(fields.get("taken_over"))
            if not fields.get("retry"):
                raise ProtocolError(self._obstacle)
        elif kind == "marked" and fields.get("batch") == self._loose.get("batch"):
            self._loose = {}
        elif kind in ("ack", "welcome"):
            done = wire.read(fields, "done", int)
            if self._has_begun and done > self.position:
                self._obstacle = f"another producer has gone on with stream {stream!r} in the same session."
                self._is_ousted = True
                return
            self._heard, self._obstacle = time.monotonic(), ""
            self.acknowledged = max(self.acknowledged, done)
            self._outbox.release(done)
            self._outbox.window_bytes = wire.read(fields, "window_bytes", int, self._outbox.window_bytes)
            self._count_unrecorded(fields)
            if kind == "welcome":
                self._resume(fields)

    def _count_unrecorded(self, fields: wire.Fields) -> None:
        """The daemon's count begins again when it opens the stream again."""
        count = wire.read(fields, "unrecorded", int, default=0)
        more, self._daemons_unrecorded = count - self._daemons_unrecorded, count
        if more > 0 and self._has_begun:
            self._record_trouble = wire.read(fields, "reason", str)
            if self.unrecorded == self._raised_unrecorded:
                _log.warning(
                    "stream %r is losing samples: the daemon %s", self.info.name, self._record_trouble
                )
            self.unrecorded += more

    def _resume(self, welcome: wire.Fields) -> None:
        received = wire.read(welcome, "next", int)
        self._block_bytes = wire.read(welcome, "block_bytes", int)
        if not self._has_begun:
            self._has_begun, self.position = True, received
        if self._resend_if_welcomed or not self._welcomed:
            self._outbox.rewind(received)
        self._welcomed = True
