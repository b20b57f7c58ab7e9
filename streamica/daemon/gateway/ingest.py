"""The gateway's end of the conversation with producers."""

import math
import reprlib
import time
from collections.abc import Callable
from dataclasses import dataclass

from streamica import wire
from streamica.daemon.config import Config
from streamica.daemon.gateway.lane import Lane
from streamica.daemon.gateway.registry import Registry
from streamica.daemon.gateway.requests import Reply, TryAgain, refusal
from streamica.errors import ProtocolError
from streamica.io.selection import with_names
from streamica.records import StreamInfo, numbered_channels
from streamica.settings import Settings

_TAKEOVER_S = 10.0  # silence after which a name is free, though its connection seems to stand
# An acknowledgement costs both ends nearly as much as a block. With many streams, those that may wait do.
_ACK_WAIT_S_A_STREAM = 0.002
_LONGEST_ACK_WAIT_S = 0.2  # a producer takes half a second for a loss
_LONGEST_LABEL = 256
_DISPLACED_KEPT = 4096
_TAKEN_OVER = {
    "reason": "another producer took the name over while this one was silent or cut off. Give each its own.",
    "retry": False,
    "taken_over": True,
}


@dataclass
class _Session:
    peer: bytes
    lane: Lane
    acknowledged: int
    window_bytes: int  # as it was last told
    acknowledged_at: float = -math.inf
    may_wait: bool = False  # for its next acknowledgement, as its last block said


class Ingest:
    """Sample indices serve as sequence numbers, and one peer at a time holds a name.

    `send` answers a peer, and says whether it is still there.
    """

    def __init__(self, config: Config, registry: Registry, send: Callable[[bytes, Reply], bool]) -> None:
        self._config, self._registry, self._send = config, registry, send
        self._sessions: dict[str, _Session] = {}
        self._owed: set[str] = set()
        self._displaced: dict[tuple[bytes, str, str], None] = {}  # peer, stream and session; oldest first

    def take(self, peer: bytes, kind: str, stream: str, fields: wire.Fields) -> Reply | None:
        """Act on one message. Raises `StreamicaError` to refuse it."""
        if kind == "hello":
            return self._hello(peer, stream, fields)
        if kind not in ("block", "markers", "close"):
            raise ProtocolError(f"a producer sends hello, block, markers or close, not {reprlib.repr(kind)}.")
        session = self._sessions.get(stream)
        if session and session.peer == peer and session.lane.refusal:
            raise ProtocolError(session.lane.refusal)
        if session and session.peer == peer and kind == "close":
            self._registry.end(session.lane)
        elif session and session.peer == peer and self._registry.is_open(session.lane):
            if kind == "markers":
                return self._markers(session.lane, fields)
            self._block(session, fields)
        else:
            raise TryAgain("this connection has no such stream open. Send hello first.")
        return None

    def acknowledge(self) -> None:
        """Tell producers how far their samples have been recorded and published."""
        recently = time.monotonic() - min(_ACK_WAIT_S_A_STREAM * len(self._sessions), _LONGEST_ACK_WAIT_S)
        for stream in list(self._owed):
            session = self._sessions[stream]
            if session.may_wait and session.acknowledged_at > recently:
                continue
            if session.lane.position > session.acknowledged:
                self._acknowledge(session)
            if session.acknowledged == session.lane.received:
                self._owed.remove(stream)

    def expire(self) -> None:
        """Close streams whose producers have fallen silent, and forget those that are closed."""
        for stream, session in list(self._sessions.items()):
            lane = session.lane
            if self._registry.is_open(lane):
                if lane.accounts.idle_s > self._config.limits.idle_s and not lane.closing:
                    self._registry.end(lane, may_return=True)
                elif lane.window_bytes < session.window_bytes:
                    self._acknowledge(session)
            elif not self._registry.is_resting(lane):
                if lane.refusal:
                    self._send(session.peer, refusal(stream, lane.refusal))
                self._owed.discard(stream)
                del self._sessions[stream]

    def _hello(self, peer: bytes, stream: str, fields: wire.Fields) -> Reply:
        info = wire.read_record(fields | {"name": stream}, StreamInfo)
        if info.channels == numbered_channels(len(info.channels)):
            info = with_names(info, self._config.names)
        origin = wire.read(fields, "session", str)
        start = wire.read(fields, "start", int, default=0)
        live = wire.read(fields, "live", bool, default=True)
        settings = self._config.settings_for(stream, _requested_settings(fields))
        if max(map(len, (origin, *info.channels, *info.units, *info.types))) > _LONGEST_LABEL:
            raise ProtocolError(f"a session, channel, unit or type is over {_LONGEST_LABEL} characters long.")
        if not 0 <= start <= wire.MAX_INDEX:
            raise ProtocolError(f"start is {start}, not between 0 and 2^62.")
        if (peer, stream, origin) in self._displaced:
            return "refused", stream, _TAKEN_OVER
        lane, holder = self._registry.get(stream), self._sessions.get(stream)
        if lane and not (holder and holder.lane is lane):
            raise ProtocolError("the daemon's own input has that name. Choose another.")
        if lane and holder and holder.peer != peer and self._is_in_use(holder, origin):
            raise TryAgain("another producer is sending under that name. Choose another.")
        had_not_left = holder and (holder.lane.may_return or not holder.lane.closing)
        if not lane or not lane.is_continued_by(info, settings, live, origin, start):
            lane = self._registry.open(info, settings, live, origin, start)
        if holder and holder.peer != peer and had_not_left:
            self._displace(holder)
        lane.closing = lane.may_return = False
        lane.accounts.last_offer = time.monotonic()
        self._sessions[stream] = _Session(peer, lane, lane.position, lane.window_bytes)
        self._owed.add(stream)
        if lane.is_held_up:
            raise TryAgain(f"it {lane.record_trouble} The samples wait until it can.")
        block_bytes = self._config.limits.block_bytes
        return "welcome", stream, {"next": lane.received, "block_bytes": block_bytes, **_progress(lane)}

    def _displace(self, session: _Session) -> None:
        """Tell a producer that has lost its name: now, and if it was cut off, when it comes back."""
        self._send(session.peer, ("refused", session.lane.name, _TAKEN_OVER))
        self._displaced[session.peer, session.lane.name, session.lane.origin] = None
        if len(self._displaced) > _DISPLACED_KEPT:
            del self._displaced[next(iter(self._displaced))]

    def _block(self, session: _Session, fields: wire.Fields) -> None:
        lane = session.lane
        block, after = wire.read_block(fields)
        channels, limit = len(lane.info.channels), self._config.limits.block_bytes
        if block.samples.shape[1] != channels:
            raise ProtocolError(f"samples has shape {block.samples.shape}, not (samples, {channels}).")
        if block.samples.nbytes > limit:
            raise ProtocolError(
                f"a block of {block.samples.nbytes:,} bytes is over the limit of {limit:,}. Split it."
            )
        if after > lane.received:
            raise TryAgain(f"a block after sample {after} is out of order. Resend from {lane.received}.")
        if lane.waiting_bytes > max(lane.backlog.room // 4, session.window_bytes):
            raise TryAgain(f"too much is unacknowledged. Wait, then resend from {lane.received}.")
        lane.closing = lane.may_return = False
        session.may_wait = fields.get("ack_may_wait") is True
        self._registry.offer(lane, block)
        self._owed.add(lane.name)

    def _markers(self, lane: Lane, fields: wire.Fields) -> Reply:
        """No sample index tells whether these came before, so the producer names each batch."""
        markers, batch = wire.read_markers(fields), wire.read(fields, "batch", str)
        if len(batch) > _LONGEST_LABEL:
            raise ProtocolError(f"batch is over {_LONGEST_LABEL} characters long.")
        if batch != lane.marker_batch:
            lane.marker_batch = batch
            self._registry.mark(lane, markers, batch)
        return "marked", lane.name, {"batch": batch}

    def _is_in_use(self, session: _Session, origin: str) -> bool:
        """`origin` is the newcomer's. Samples that wait would be lost to any but their own session."""
        lane = session.lane
        if lane.position < lane.received and lane.origin != origin:
            return True
        return not lane.closing and lane.accounts.idle_s < _TAKEOVER_S and self._acknowledge(session)

    def _acknowledge(self, session: _Session) -> bool:
        """Returns whether the producer is still connected."""
        session.acknowledged, session.window_bytes = session.lane.position, session.lane.window_bytes
        session.acknowledged_at = time.monotonic()
        return self._send(session.peer, ("ack", session.lane.name, _progress(session.lane)))


def _progress(lane: Lane) -> wire.Fields:
    loss = {"unrecorded": lane.unrecorded, "reason": lane.record_trouble} if lane.unrecorded else {}
    return {"done": lane.position, "window_bytes": lane.window_bytes, **loss}


def _requested_settings(hello: wire.Fields) -> wire.Fields:
    """Nil is a value only where it is a setting's default, and means that it is chosen from the data."""
    not_nil = {name for name, field in Settings.model_fields.items() if field.default is not None}
    return {
        name: list(map(wire.whole, value)) if type(value) is list else wire.whole(value)
        for name, value in wire.read(hello, "settings", dict, default={}).items()
        if value is not None or name not in not_nil
    }
