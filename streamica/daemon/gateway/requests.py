"""Requests from outside the daemon. Whatever one holds, the worst that it gets is a refusal."""

import logging
import math
import time
from collections.abc import Callable

import zmq

from streamica import wire
from streamica.errors import ProtocolError, StreamicaError
from streamica.net import sockets
from streamica.net.message_limit import MessageLimit

Reply = tuple[str, str, wire.Fields]
Handler = Callable[[bytes, str, str, wire.Fields], Reply | None]

_MOST_ITEMS = 8192  # a hello of 1,024 channels holds about 3,100
_QUEUED_MESSAGES = 32  # for each peer; beyond that they wait at the sender
_SLACK_BYTES = 2**20
_UNREAD_BYTES = 16 * 2**20  # a producer's whole window, and a repeat of it
_LONGEST_REASON = 400
_LOG_INTERVAL_S = 1.0
_log = logging.getLogger(__name__)


class TryAgain(ProtocolError):
    """A refusal that need not be final."""


def refusal(stream: str, reason: str, retry: bool = False) -> Reply:
    return "refused", stream, {"reason": reason, "retry": retry}


class Requests:
    """A socket that anyone who may connect can write to."""

    def __init__(self, context: zmq.Context, largest_bytes: int) -> None:
        # Past `maxmsgsize` ZeroMQ hangs up and gives no reason; the slack leaves room to give one.
        self._most_bytes = 2 * largest_bytes + _SLACK_BYTES
        self.socket = sockets.create(
            zmq.ROUTER,
            context,
            router_mandatory=1,
            router_handover=1,
            rcvhwm=_QUEUED_MESSAGES,
            maxmsgsize=self._most_bytes,
        )
        self.refused = 0
        self._limit = MessageLimit(self.socket, self._most_bytes + _UNREAD_BYTES)
        self._logged_at = -math.inf

    def send(self, peer: bytes, reply: Reply) -> bool:
        return sockets.send(self.socket, [peer, *wire.encode(*reply)])

    def take(self, handle: Handler, frames: list[zmq.Frame]) -> None:
        peer, stream = frames[0].bytes, ""
        self._limit.follow(frames[-1])
        try:
            # A third frame is enough to have it refused.
            kind, stream, fields = wire.decode([frame.bytes for frame in frames[1:4]], _MOST_ITEMS)
            reply = handle(peer, kind, stream, fields)
        except Exception as error:
            reply = self._refuse(stream, error)
        if reply:
            self.send(peer, reply)

    def cut_off_endless_messages(self) -> None:
        for _ in range(self._limit.enforce()):
            reason = f"its frames passed {self._most_bytes:,} bytes, so its connection was dropped."
            self._refuse("", ProtocolError(reason))

    def _refuse(self, stream: str, error: Exception) -> Reply:
        self.refused += 1
        foreseen = isinstance(error, StreamicaError)
        reason = str(error) if foreseen else f"the daemon could not act on it ({error!r})."
        reason = reason[:_LONGEST_REASON]
        if (now := time.monotonic()) - self._logged_at > _LOG_INTERVAL_S:
            self._logged_at = now
            about = f" for {stream}" if stream else ""
            _log.warning(
                "refused a message%s (%d so far): %s", about, self.refused, reason, exc_info=not foreseen
            )
        return refusal(stream, reason, retry=isinstance(error, TryAgain))
