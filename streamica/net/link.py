"""The connection between two stages: the host binds, and one guest connects and keeps greeting it.

Messages are lost only with a connection, and each new connection has a new routing id. So the host learns
of every loss, as a `joined` message, and answers by sending again whatever the guest has not confirmed.
"""

import logging
import os
import secrets
import time

import zmq

from streamica import wire
from streamica.errors import ProtocolError
from streamica.net import sockets

GREETING_S = 0.1

Message = tuple[str, str, wire.Fields]

_SILENT_S = 5.0
_log = logging.getLogger(__name__)


class Host:
    """The end that binds."""

    def __init__(self, context: zmq.Context, guest_name: str) -> None:
        self.socket = sockets.create(zmq.ROUTER, context, router_mandatory=1, **sockets.ACKNOWLEDGED)
        self.greeting: wire.Fields = {}
        self._guest_name = guest_name
        self._guest = b""
        self._heard = 0.0
        self._restarts = 0

    @property
    def connected(self) -> bool:
        return bool(self._guest)

    def guest_status(self) -> wire.Fields:
        alive = self.send("probe", "", {}) and time.monotonic() - self._heard < _SILENT_S
        return {"alive": alive, "restarts": self._restarts, "pid": self.greeting.get("pid")}

    def send(self, kind: str, stream: str, fields: wire.Fields) -> bool:
        if self._guest and not sockets.send(self.socket, [self._guest, *wire.encode(kind, stream, fields)]):
            self._guest = b""
            _log.warning("lost the %s stage", self._guest_name)
        return self.connected

    def accept(self, frames: wire.Frames) -> list[Message]:
        """The guest's message, if that is what this is. A second guest waits until the first has gone."""
        peer, *rest = frames
        if peer == self._guest:
            self._heard = time.monotonic()
        messages = _decoded(rest)
        if not messages or messages[0][0] != "greeting":
            return messages if peer == self._guest else []
        greeting, joined = messages[0][2], peer != self._guest
        if joined and self.send("probe", "", {}):
            return []
        if joined:
            _log.info("the %s stage has joined", self._guest_name)
        self._restarts += bool(self.greeting) and greeting.get("instance") != self.greeting.get("instance")
        self._guest, self.greeting, self._heard = peer, greeting, time.monotonic()
        return [("joined", "", greeting)] if joined else []


class Guest:
    """The end that connects. What it sends while there is no connection is lost."""

    def __init__(self, context: zmq.Context) -> None:
        self.socket = sockets.create(zmq.DEALER, context, immediate=1, **sockets.ACKNOWLEDGED)
        self._identity = {"instance": secrets.token_hex(8), "pid": os.getpid()}

    def greet(self, news: wire.Fields) -> None:
        self.send("greeting", "", self._identity | news)

    def send(self, kind: str, stream: str, fields: wire.Fields) -> None:
        sockets.send(self.socket, wire.encode(kind, stream, fields))

    def accept(self, frames: wire.Frames) -> list[Message]:
        return _decoded(frames)


def _decoded(frames: wire.Frames) -> list[Message]:
    try:
        return [wire.decode(frames)]
    except ProtocolError as error:
        _log.warning("ignored a message on a link between stages: %s", error)
        return []
