"""The daemon's end of a subscription: what nobody wants is never encoded, and late joiners catch up."""

from collections import deque

import zmq

from streamica import wire
from streamica.net import sockets

LARGEST_BLOCK_BYTES = 128 * 2**10

# ZeroMQ counts messages, not bytes. Never change the count on an open socket: libzmq 4.3.5 then crashes
# if a peer is disconnecting.
_QUEUED_MESSAGES = 256 * 2**20 // LARGEST_BLOCK_BYTES
_STALLED_MS = 120_000  # then a TCP subscriber is cut off, which frees its queue of models, however large
_LARGEST_SUBSCRIPTION = 4096
_ONLOOKERS = (b"status/", b"finished/", b"event/")  # all that `streamica status` and an unopened page ask for


class Publisher:
    """A subscriber whose queue is full loses messages, unless `lossless`: then they are `held` for it."""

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
        self.held: deque[wire.Frames] = deque()
        self.overflows = 0
        self.lossless = lossless
        self._prefixes: set[bytes] = set()
        self._wanted: dict[tuple[str, str], bool] = {}
        self._retained: dict[tuple[str, str], wire.Fields] = {}

    @property
    def has_audience(self) -> bool:
        return any(not prefix.startswith(_ONLOOKERS) for prefix in self._prefixes)

    def wants(self, kind: str, stream: str) -> bool:
        if (kind, stream) not in self._wanted:
            topic = wire.topic(kind, stream)
            self._wanted[kind, stream] = any(
                topic[:length] in self._prefixes for length in range(len(topic) + 1)
            )
        return self._wanted[kind, stream]

    def publish(self, kind: str, stream: str, fields: wire.Fields) -> None:
        if self.wants(kind, stream):
            self.held.append(wire.encode(kind, stream, fields))
            self.flush()

    def retain(self, kind: str, stream: str, fields: wire.Fields) -> None:
        """Publish, and keep for those who subscribe later."""
        self._retained[kind, stream] = fields
        self.publish(kind, stream, fields)

    def forget(self, stream: str) -> None:
        for kind in ("stream", "model"):
            self._retained.pop((kind, stream), None)
        self._wanted.clear()

    def flush(self) -> None:
        while self.held:
            if not sockets.send(self.socket, self.held[0]):
                if self.lossless:
                    return
                # ZeroMQ now passes over the full queue, until its subscriber has emptied half of it.
                self.overflows += 1
                self.socket.xpub_nodrop = 0
                sockets.send(self.socket, self.held[0])
                self.socket.xpub_nodrop = 1
            self.held.popleft()

    def take_subscription(self, frames: wire.Frames) -> None:
        action, prefix = frames[0][:1], frames[0][1:]
        self._wanted.clear()
        if action == b"\0":  # reported only when the last subscriber to this prefix leaves
            self._prefixes.discard(prefix)
        elif action == b"\1":
            self._prefixes.add(prefix)
            for (kind, stream), fields in self._retained.items():
                if wire.topic(kind, stream).startswith(prefix):
                    self.publish(kind, stream, fields)
