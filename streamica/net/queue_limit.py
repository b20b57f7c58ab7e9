"""A limit in bytes on the large messages that wait for one subscriber. ZeroMQ's own limit counts messages."""

import contextlib
import os
import sys
from collections import defaultdict
from socket import SHUT_RDWR

import zmq

from streamica.net import sockets

MOST_BYTES = 128 * 2**20

_Charge = tuple[zmq.MessageTracker, int]  # a message, and its size


class QueueLimit:
    """ZeroMQ shows no subscriber's queue, but a queue builds only behind a connection that is full.

    So a message is charged to the connections that are full when it is sent, until ZeroMQ has let go of it.
    """

    def __init__(self) -> None:
        self._inodes: dict[int, int] = {}  # by descriptor; they tell when one has been reused
        self._charges: defaultdict[int, list[_Charge]] = defaultdict(list)

    def follow(self, descriptor: int) -> None:
        """Take note of the connection that a subscription came by."""
        with contextlib.suppress(OSError):  # it has closed already, or is within this process
            inode = os.fstat(descriptor).st_ino
            if inode != self._inodes.get(descriptor):
                self._forget(descriptor)
                self._inodes[descriptor] = inode

    def full(self) -> list[int]:
        """The connections that take no more for now."""
        with_room = dict(zmq.zmq_poll([(descriptor, zmq.POLLOUT) for descriptor in self._inodes], 0))
        return [
            descriptor for descriptor in self._inodes.keys() - with_room.keys() if self._stands(descriptor)
        ]

    def any_unread(self) -> bool:
        """Whether the system still holds bytes for some connection. Only Linux tells of the last of them."""
        if sys.platform != "linux":
            return bool(self.full())
        import fcntl
        import termios

        for descriptor in filter(self._stands, self._inodes):
            with contextlib.suppress(OSError):
                if any(fcntl.ioctl(descriptor, termios.TIOCOUTQ, bytes(4))):
                    return True
        return False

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
        inode = self._inodes[descriptor]
        self._forget(descriptor)
        with contextlib.suppress(OSError), sockets.copy_of(descriptor) as copy:
            if os.fstat(copy.fileno()).st_ino == inode:
                copy.shutdown(SHUT_RDWR)
                return True
        return False

    def _stands(self, descriptor: int) -> bool:
        with contextlib.suppress(OSError):
            return os.fstat(descriptor).st_ino == self._inodes[descriptor]
        return False

    def _waiting_bytes(self, descriptor: int) -> int:
        return sum(size for _, size in self._charges[descriptor])

    def _forget(self, descriptor: int) -> None:
        self._inodes.pop(descriptor, None)
        self._charges.pop(descriptor, None)
