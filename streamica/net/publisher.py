"""The daemon's end of a subscription: unwanted samples are never encoded, and late joiners catch up."""

import logging
from collections import deque
from collections.abc import Sequence

import zmq

from streamica import wire
from streamica.net import sockets
from streamica.net.queue_limit import QueueLimit

LARGEST_BLOCK_BYTES = 128 * 2**10

# ZeroMQ counts messages, not bytes. Never change the count on an open socket: libzmq 4.3.5 then crashes
# if a peer is disconnecting.
_QUEUED_MESSAGES = 256 * 2**20 // LARGEST_BLOCK_BYTES
_STALLED_MS = 120_000  # then a TCP subscriber is cut off, which frees its queue
_LARGEST_SUBSCRIPTION = 4096
_ONLOOKERS = (b"status/", b"finished/", b"event/")  # all that `streamica status` and an unopened page ask for
_log = logging.getLogger(__name__)


class Publisher:
    """A subscriber whose queue is full loses messages, unless `lossless`: then it is waited for."""

    def __init__(self, context: zmq.Context, lossless: bool = False) -> None:
        # With XPUB_NODROP a full queue is an error that can be counted, rather than a silent loss.
        self.socket = sockets.create(
            zmq.XPUB,
            context,
            xpub_verbose=1,
            xpub_nodrop=1,
            maxmsgsize=_LARGEST_SUBSCRIPTION,
            sndhwm=_QUEUED_MESSAGES,
            tcp_maxrt=0 if lossless else _STALLED_MS,
        )
        self.overflows = 0
        self.lossless = lossless
        self._held: deque[Sequence[bytes | zmq.Frame]] = deque()
        self._limit = QueueLimit()
        self._prefixes: set[bytes] = set()
        self._wanted: dict[tuple[str, str], bool] = {}
        self._retained: dict[tuple[str, str], wire.Frames] = {}

    @property
    def has_audience(self) -> bool:
        return any(not prefix.startswith(_ONLOOKERS) for prefix in self._prefixes)

    @property
    def waiting(self) -> bool:
        """Whether a lossless publisher's subscriber has no room for more."""
        return self.lossless and bool(self._held or self._limit.exceeded())

    def wants(self, kind: str, stream: str) -> bool:
        if (kind, stream) not in self._wanted:
            topic = wire.topic(kind, stream)
            self._wanted[kind, stream] = any(
                topic[:length] in self._prefixes for length in range(len(topic) + 1)
            )
        return self._wanted[kind, stream]

    def publish(self, kind: str, stream: str, fields: wire.Fields) -> None:
        if self.wants(kind, stream):
            self._send(wire.encode(kind, stream, fields))

    def retain(self, kind: str, stream: str, fields: wire.Fields) -> None:
        """Publish, and keep for those who subscribe later. Only these may be larger than a block."""
        topic, body = self._retained[kind, stream] = wire.encode(kind, stream, fields)
        if not self.wants(kind, stream):
            return
        if len(body) <= LARGEST_BLOCK_BYTES:
            return self._send([topic, body])
        self._send([topic, self._limit.charged(body)])
        for connection in () if self.lossless else self._limit.exceeded():
            if self._limit.cut_off(connection):
                self.overflows += 1
                _log.warning("disconnected a subscriber that had fallen too far behind")

    def forget(self, stream: str) -> None:
        for kind in ("stream", "model"):
            self._retained.pop((kind, stream), None)
        self._wanted.clear()

    def flush(self) -> None:
        while self._held:
            if not sockets.send(self.socket, self._held[0]):
                if self.lossless:
                    return
                # ZeroMQ now passes over the full queue, until its subscriber has emptied half of it.
                self.overflows += 1
                self.socket.xpub_nodrop = 0
                sockets.send(self.socket, self._held[0])
                self.socket.xpub_nodrop = 1
            self._held.popleft()

    def take_subscription(self, frames: list[zmq.Frame]) -> None:
        action, prefix = frames[0].bytes[:1], frames[0].bytes[1:]
        self._wanted.clear()
        if action == b"\0":  # reported only when the last subscriber to this prefix leaves
            self._prefixes.discard(prefix)
        elif action == b"\1":
            self._prefixes.add(prefix)
            self._limit.follow(frames[0])
            for topic, body in self._retained.values():
                if topic.startswith(prefix):  # a large frame shares `body`, so replays add nothing to a queue
                    self._send([topic, zmq.Frame(body)])

    def _send(self, frames: Sequence[bytes | zmq.Frame]) -> None:
        self._held.append(frames)
        self.flush()
