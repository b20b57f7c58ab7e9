"""A limit in bytes on the large messages that wait for one subscriber. ZeroMQ's own limit counts messages."""

import contextlib
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from socket import AF_INET, AF_INET6, SHUT_RDWR, socket

import zmq

from streamica.net import sockets

MOST_BYTES = 128 * 2**20
CAN_CUT_OFF = sys.platform != "win32"  # there, ZeroMQ aborts the process if its connection is shut

_Charge = tuple[zmq.MessageTracker, int]  # a message, and its size


class QueueLimit:
    """ZeroMQ shows no subscriber's queue, but a queue builds only behind a connection that is full.

    So a message is charged to the connections that are full when it is sent, until ZeroMQ has let go of it.
    """

    def __init__(self) -> None:
        self._identities: dict[int, object] = {}  # by descriptor; they tell when one has been reused
        self._charges: defaultdict[int, list[_Charge]] = defaultdict(list)

    def follow(self, descriptor: int) -> None:
        """Take note of the connection that a subscription came by."""
        # It may have closed already, or be within this process.
        with contextlib.suppress(OSError), sockets.copy_of(descriptor) as copy:
            if (identity := _identity(copy)) != self._identities.get(descriptor):
                self._forget(descriptor)
                self._identities[descriptor] = identity

    def full(self) -> list[int]:
        """The connections that take no more for now."""
        return self._those(self._identities, lambda copy: not zmq.zmq_poll([(copy.fileno(), zmq.POLLOUT)], 0))

    def any_unread(self) -> bool:
        """Whether the system still holds bytes for some connection. Only Linux tells of the last of them."""
        if sys.platform != "linux":
            return bool(self.full())
        import fcntl
        import termios

        return bool(
            self._those(self._identities, lambda copy: any(fcntl.ioctl(copy, termios.TIOCOUTQ, bytes(4))))
        )

    def charged(self, body: bytes) -> zmq.Frame:
        """`body` as a frame to send next."""
        frame = zmq.Frame(body, copy=False, track=True)
        assert frame.tracker
        for descriptor in self.full():
            self._charges[descriptor].append((frame.tracker, len(body)))
        return frame

    def exceeded(self) -> list[int]:
        """The connections that are past the limit."""
        for descriptor, charges in list(self._charges.items()):
            charges[:] = [(tracker, size) for tracker, size in charges if not tracker.done]
            if not charges:
                del self._charges[descriptor]
        return [descriptor for descriptor in self._charges if self._waiting_bytes(descriptor) > MOST_BYTES]

    def cut_off(self, descriptor: int) -> bool:
        """Free the subscriber's queue; it reconnects when it reads again. False if it had left already."""
        was_connected = bool(self._those([descriptor], _shut))
        self._forget(descriptor)
        return was_connected

    def _those(self, descriptors: Iterable[int], test: Callable[[socket], bool]) -> list[int]:
        """The connections that still stand and pass the test, which is given a copy of each."""
        found = []
        for descriptor in descriptors:
            with contextlib.suppress(OSError), sockets.copy_of(descriptor) as copy:
                if _identity(copy) == self._identities[descriptor] and test(copy):
                    found.append(descriptor)
        return found

    def _waiting_bytes(self, descriptor: int) -> int:
        return sum(size for _, size in self._charges[descriptor])

    def _forget(self, descriptor: int) -> None:
        self._identities.pop(descriptor, None)
        self._charges.pop(descriptor, None)


def _identity(connection: socket) -> object:
    """A TCP connection is known by its two ends. One through a socket file has no peer name, but an inode."""
    if connection.family in (AF_INET, AF_INET6):
        return connection.getsockname(), connection.getpeername()
    return os.fstat(connection.fileno()).st_ino


def _shut(connection: socket) -> bool:
    connection.shutdown(SHUT_RDWR)
    return True
