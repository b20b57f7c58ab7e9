"""A limit in bytes on one incoming message. ZeroMQ limits each frame, but holds any number of them."""

import contextlib
import os
import socket as plain_sockets
import struct
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import zmq

from streamica.net import sockets

_LOOK_EVERY_KIB = 4096
_WARY_S = 60.0  # after one was cut off; what it held is reused, so the next would raise no peak
_BYTES_RECEIVED = struct.Struct("128xQ")  # tcpi_bytes_received, in Linux's struct tcp_info


class MessageLimit:
    """Cuts off a TCP peer that sends `most_bytes` without ending a message, which frees its frames.

    ZeroMQ shows nothing of an unfinished message, so this reads the system's counts, which only Linux has.
    """

    def __init__(self, socket: zmq.Socket, most_bytes: int) -> None:
        self._socket, self._most_bytes = socket, most_bytes
        self._delivered: set[int] = set()  # the connections that ended a message since the last look
        self._counted_from: dict[int, int] = {}  # by inode
        self._peak_kib = 0
        self._wary_until = 0.0

    def follow(self, frame: zmq.Frame) -> None:
        """Take note of a message that has ended."""
        self._delivered.add(sockets.descriptor_of(frame))

    def enforce(self) -> int:
        """Returns how many were cut off."""
        if not self._is_worth_a_look():
            return 0
        before, self._counted_from, cut = self._counted_from, {}, 0
        for descriptor, connection, received in self._connections():
            inode = os.fstat(connection.fileno()).st_ino
            self._counted_from[inode] = received if descriptor in self._delivered else before.get(inode, 0)
            if received - self._counted_from[inode] > self._most_bytes:
                with contextlib.suppress(OSError):  # it has gone by itself
                    connection.shutdown(plain_sockets.SHUT_RDWR)
                self._counted_from[inode], self._wary_until = received, time.monotonic() + _WARY_S
                cut += 1
        self._delivered.clear()
        return cut

    def _is_worth_a_look(self) -> bool:
        """A look costs a few calls for each connection, so it waits until memory reaches a new peak."""
        if sys.platform != "linux":
            return False
        import resource

        peak_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        if peak_kib < self._peak_kib + _LOOK_EVERY_KIB:
            return time.monotonic() < self._wary_until
        self._peak_kib = peak_kib
        return True

    def _connections(self) -> Iterator[tuple[int, plain_sockets.socket, int]]:
        """Each TCP connection's descriptor, a copy of it, and the bytes that it has received."""
        endpoint, size = self._socket.getsockopt_string(zmq.LAST_ENDPOINT), _BYTES_RECEIVED.size
        for path in Path("/proc/self/fd").glob("*") if endpoint.startswith("tcp:") else ():
            with contextlib.suppress(OSError), sockets.copy_of(int(path.name)) as copy:
                counts = copy.getsockopt(plain_sockets.IPPROTO_TCP, plain_sockets.TCP_INFO, size)
                if len(counts) == size and endpoint.endswith(f":{copy.getsockname()[1]}"):
                    yield int(path.name), copy, _BYTES_RECEIVED.unpack(counts)[0]
