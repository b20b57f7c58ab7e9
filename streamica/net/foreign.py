"""Samples from a ZeroMQ publisher that exists already: `sub:ENDPOINT?topic=PREFIX&format=FORMAT&key=FILE`."""

import logging
import threading
from collections.abc import Iterator

import zmq

from streamica.io.live.decoding import Decoder, Message
from streamica.io.live.request import Request, Source, split_options
from streamica.net import sockets
from streamica.net.security import connect

_OPTIONS = {"topic": "", "format": "msgpack", "key": ""}
_QUEUED_MESSAGES = 10_000
_POLL_MS = 200
_log = logging.getLogger(__name__)


def open_publisher(address: str, request: Request) -> Source:
    """Wait for the first samples. What the request leaves open, messages must state."""
    endpoint, options = split_options(address, "sub:", _OPTIONS)
    decoder = Decoder("the publisher", options["format"], request)
    socket = sockets.create(zmq.SUB, rcvhwm=_QUEUED_MESSAGES)
    socket.subscribe(options["topic"])
    connect(socket, endpoint, options["key"])
    _log.info("waiting for samples from %s", endpoint)
    return decoder.open(_messages(socket, request.stop))


def _messages(socket: zmq.Socket, stop: threading.Event) -> Iterator[Message]:
    """The last frame holds the samples."""
    with socket:
        while not stop.is_set():
            if socket.poll(_POLL_MS):
                frames = sockets.receive(socket)
                yield frames[0] if len(frames) > 1 else b"", frames[-1]
