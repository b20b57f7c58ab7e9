"""The daemon's end of a subscription: unwanted samples are never encoded, and late joiners catch up.

ZeroMQ cannot send to one subscriber, only to a topic. So one that first subscribes to an address of its own,
`@TOKEN.` and then the prefix, is sent its catch-up there. Any other's reaches all who share its topics, and
is paced so that it cannot crowd out their samples.
"""

import logging
import re
import sys
from collections import deque
from collections.abc import Sequence
from itertools import islice

import zmq

from streamica import wire
from streamica.net import queue_limit, sockets

LARGEST_BLOCK_BYTES = 128 * 2**10

# ZeroMQ counts messages, not bytes. Never change the count on an open socket: libzmq 4.3.5 then crashes
# if a peer is disconnecting.
_QUEUED_MESSAGES = 256 * 2**20 // LARGEST_BLOCK_BYTES
_CATCH_UP_MESSAGES = _QUEUED_MESSAGES // 16  # at a time
_STALLED_MS = 120_000  # then Linux cuts off a TCP subscriber, which frees its queue
_LARGEST_SUBSCRIPTION = 4096
_ADDRESSED = re.compile(rb"(@\w+\.)(.*)", re.DOTALL)
_EVERYONE = b""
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
            tcp_maxrt=0 if lossless or sys.platform != "linux" else _STALLED_MS,
        )
        self.overflows = 0
        self.lossless = lossless
        self._held: deque[Sequence[bytes | zmq.Frame]] = deque()
        self._limit = queue_limit.QueueLimit()
        self._prefixes: set[bytes] = set()
        self._wanted: dict[tuple[str, str], bool] = {}
        self._retained: dict[bytes, bytes] = {}  # by topic
        # By address and prefix: the connection whose plain subscription to that prefix is yet to come.
        self._addresses: dict[tuple[bytes, bytes], int | None] = {}
        self._owed: dict[bytes, dict[bytes, None]] = {}  # by address, the topics in their order
        self._connections: dict[bytes, int] = {}  # by address
        self._withheld: dict[bytes, None] = {}  # topics that wait for a subscriber that cannot be cut off

    @property
    def has_audience(self) -> bool:
        return any(not prefix.startswith(_ONLOOKERS) for prefix in self._prefixes)

    @property
    def waiting(self) -> bool:
        """Whether a lossless publisher's subscriber has no room for more."""
        return self.lossless and bool(self._held or self._limit.exceeded())

    @property
    def is_drained(self) -> bool:
        """Whether it is safe to close. A busy ipc subscriber's ZeroMQ would discard what it has not read."""
        return not self._limit.any_unread()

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
        topic, body = wire.encode(kind, stream, fields)
        self._retained[topic] = body
        if not self.wants(kind, stream):
            return
        if len(body) <= LARGEST_BLOCK_BYTES:
            return self._send([topic, body])
        self._send_large(topic)

    def retain_for_those_with_room(self, kind: str, stream: str, fields: wire.Fields) -> None:
        """As `retain`, but past whatever waits for a stalled subscriber, and without adding to it."""
        topic, body = wire.encode(kind, stream, fields)
        self._retained[topic] = body
        if sockets.send(self.socket, [topic, body]):
            return
        addresses = {address for address, prefix in self._addresses if topic.startswith(prefix)}
        reached = [sockets.send(self.socket, [address + topic, body]) for address in addresses]
        if not all(reached) and b"" in self._prefixes:
            # A stalled subscriber to everything is in the way of every topic. This goes to all but those.
            self.socket.invert_matching = 1
            sockets.send(self.socket, [b"@." + topic, body])
            self.socket.invert_matching = 0

    def forget(self, stream: str) -> None:
        for kind in ("stream", "model"):
            self._retained.pop(topic := wire.topic(kind, stream), None)
            self._withheld.pop(topic, None)
        self._wanted.clear()

    def flush(self) -> None:
        """Send on what waits. Call it every few hundredths of a second."""
        self._send_held()
        while self._withheld and not self._limit.exceeded():
            self._send_large(next(iter(self._withheld)))
        for address in list(self._owed):
            self._catch_up(address)

    def take_subscription(self, frames: list[zmq.Frame]) -> None:
        action, prefix = frames[0].bytes[:1], frames[0].bytes[1:]
        addressed = _ADDRESSED.fullmatch(prefix)
        self._wanted.clear()
        if action == b"\0" and addressed:  # reported only when the last subscriber to a prefix leaves
            self._addresses.pop((addressed[1], addressed[2]), None)
            self._owed.pop(addressed[1], None)
            self._connections.pop(addressed[1], None)
        elif action == b"\0":
            self._prefixes.discard(prefix)
        elif action == b"\1" and addressed:
            self._connections[addressed[1]] = connection = sockets.descriptor_of(frames[0])
            self._addresses[addressed[1], addressed[2]] = connection
        elif action == b"\1":
            self._prefixes.add(prefix)
            self._limit.follow(connection := sockets.descriptor_of(frames[0]))
            self._owe(self._address_of(connection, prefix), prefix)

    def _address_of(self, connection: int, prefix: bytes) -> bytes:
        for (address, announced), awaited in self._addresses.items():
            if (awaited, announced) == (connection, prefix):
                self._addresses[address, prefix] = None
                # A subscriber to everything would be sent the addressed topics too.
                return _EVERYONE if b"" in self._prefixes else address
        return _EVERYONE

    def _owe(self, address: bytes, prefix: bytes) -> None:
        """Joins that come close together share one catch-up."""
        is_under_way = address in self._owed
        topics = [topic for topic in self._retained if topic.startswith(prefix)]
        self._owed.setdefault(address, {}).update(dict.fromkeys(topics))
        if not is_under_way:
            self._catch_up(address)

    def _catch_up(self, address: bytes) -> None:
        owed, count = self._owed[address], _CATCH_UP_MESSAGES
        if address == _EVERYONE and owed:
            count = 0 if self._held else 1 if self._limit.full() else count
        for topic in list(islice(owed, count)):
            if body := self._retained.get(topic):
                frames = address + topic, zmq.Frame(body)  # a large frame shares `body`, and costs no memory
                if address == _EVERYONE:
                    self._send(frames)
                elif not sockets.send(self.socket, frames):
                    break
            del owed[topic]
        if not owed:
            del self._owed[address]

    def _send_large(self, topic: bytes) -> None:
        if not (self.lossless or queue_limit.CAN_CUT_OFF) and (stalled := self._limit.exceeded()):
            return self._send_past(stalled, topic)
        self._withheld.pop(topic, None)
        self._send([topic, self._limit.charged(self._retained[topic])])
        for connection in self._limit.exceeded() if queue_limit.CAN_CUT_OFF and not self.lossless else ():
            if self._limit.cut_off(connection):
                self.overflows += 1
                _log.warning("disconnected a subscriber that had fallen too far behind")

    def _send_past(self, stalled: list[int], topic: bytes) -> None:
        """To the others, where they have addresses. The rest are sent the latest once there is room."""
        if not self._withheld:
            self.overflows += 1
            if self.overflows.bit_count() == 1:
                _log.warning("withholding large models from a subscriber that has fallen too far behind")
        self._withheld[topic] = None
        addresses = {address for address, prefix in self._addresses if topic.startswith(prefix)}
        for address in () if b"" in self._prefixes else addresses:
            if self._connections.get(address) not in stalled:
                self._send([address + topic, self._limit.charged(self._retained[topic])])

    def _send(self, frames: Sequence[bytes | zmq.Frame]) -> None:
        self._held.append(frames)
        self._send_held()

    def _send_held(self) -> None:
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
