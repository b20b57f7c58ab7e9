"""What every ZeroMQ socket here has in common."""

import socket as plain_sockets
from collections.abc import Sequence
from typing import Any

import zmq

from streamica.wire import Frames

DEFAULT_PUBLISH = "tcp://127.0.0.1:7470"
DEFAULT_LISTEN = "tcp://127.0.0.1:7471"

# For sockets whose queues are bounded by acknowledgements. Heartbeats would cut off a peer with a full queue.
ACKNOWLEDGED: dict[str, Any] = {
    "sndhwm": 0,
    "rcvhwm": 0,
    "heartbeat_ivl": 1000,
    "heartbeat_timeout": 5000,
    "connect_timeout": 2000,
}

# Plain integers: pyzmq's enums cost more than the send itself.
_MORE = int(zmq.SNDMORE)
_NOBLOCK = int(zmq.NOBLOCK)
_POLLIN = int(zmq.POLLIN)
_MOST_FRAMES = 8  # no message that is read here needs more


def create(kind: int, context: zmq.Context | None = None, **options: Any) -> zmq.Socket:
    """A socket that closes at once, and notices within half a minute that its peer's machine is gone."""
    socket = (context or zmq.Context.instance()).socket(kind)
    keepalive = {
        "tcp_keepalive": 1,
        "tcp_keepalive_idle": 10,
        "tcp_keepalive_intvl": 5,
        "tcp_keepalive_cnt": 3,
    }
    for name, value in {"linger": 0, **keepalive, **options}.items():
        setattr(socket, name, value)
    return socket


def send(socket: zmq.Socket, frames: Sequence[bytes | zmq.Frame]) -> bool:
    """Send without waiting. False if the peer's queue is full or the peer is gone."""
    try:
        for frame in frames[:-1]:
            socket.send(frame, _MORE | _NOBLOCK)
        socket.send(frames[-1], _NOBLOCK)
    except zmq.ZMQError as error:
        if error.errno not in (zmq.EAGAIN, zmq.EHOSTUNREACH):
            raise
        return False
    return True


def has_message(socket: zmq.Socket) -> bool:
    """Cheaper than a `receive` that finds none."""
    return bool(zmq.zmq_poll([(socket, _POLLIN)], 0))


def receive(socket: zmq.Socket) -> Frames:
    """The next message's frames; none if there is no message."""
    return [frame.bytes for frame in receive_raw(socket)]


def receive_raw(socket: zmq.Socket) -> list[zmq.Frame]:
    """As `receive`, with what ZeroMQ knows of each frame. Of very many, the first few and the last."""
    try:
        frames = [socket.recv(_NOBLOCK, copy=False)]
    except zmq.Again:
        return []
    while frames[-1].more:
        frames[_MOST_FRAMES - 1 :] = [socket.recv(copy=False)]
    return frames


def descriptor_of(frame: zmq.Frame) -> int:
    """The connection that a frame came by; -1 within a process."""
    try:
        return int(frame.get(zmq.SRCFD))
    except zmq.ZMQError:
        return -1


def copy_of(descriptor: int) -> plain_sockets.socket:
    """A connection of ZeroMQ's, in a form that its thread cannot close or reuse meanwhile."""
    copy = plain_sockets.dup(descriptor)
    try:
        return plain_sockets.socket(fileno=copy)
    except OSError:  # it is not a socket
        plain_sockets.close(copy)
        raise


def beside(known: str, announced: str) -> str:
    """An endpoint that a daemon announced, with a wildcard host replaced by the one it is known under."""
    host, _, port = announced.rpartition(":")
    if host not in ("tcp://*", "tcp://0.0.0.0", "tcp://[::]"):
        return announced
    return f"{known.rpartition(':')[0] if known.startswith('tcp://') else 'tcp://127.0.0.1'}:{port}"


def no_answer(endpoint: str, timeout: float) -> str:
    return (
        f"no answer from {endpoint} in {timeout:g} s. Check that the daemon runs there, and its key if any."
    )
