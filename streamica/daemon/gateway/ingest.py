"""The gateway's end of the conversation with producers."""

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
from streamica.records import StreamInfo

_UNACKNOWLEDGED_BYTES = 8 * 2**20  # for each producer
_TAKEOVER_S = 10.0  # silence after which a name is free, though its connection seems to stand
_LONGEST_LABEL = 256


@dataclass
class _Session:
    peer: bytes
    lane: Lane
    acknowledged: int


class Ingest:
    """Sample indices serve as sequence numbers. `send` answers a peer, and says whether it is still there."""

    def __init__(self, config: Config, registry: Registry, send: Callable[[bytes, Reply], bool]) -> None:
        self._config, self._registry, self._send = config, registry, send
        self._sessions: dict[str, _Session] = {}
        self._owed: set[str] = set()

    def take(self, peer: bytes, kind: str, stream: str, fields: wire.Fields) -> Reply | None:
        """Act on one message. Raises `StreamicaError` to refuse it."""
        if kind == "hello":
            return self._hello(peer, stream, fields)
        if kind not in ("block", "close"):
            raise ProtocolError(f"a producer sends hello, block or close, not {reprlib.repr(kind)}.")
        session = self._sessions.get(stream)
        if session and session.peer == peer and session.lane.refusal:
            raise ProtocolError(session.lane.refusal)
        if not session or session.peer != peer or not self._registry.is_open(session.lane):
            raise TryAgain("this connection has no such stream open. Send hello first.")
        if kind == "block":
            self._block(session.lane, fields)
        else:
            self._registry.end(session.lane)
        return None

    def acknowledge(self) -> None:
        """Tell producers how far their samples have been recorded and published."""
        for stream in list(self._owed):
            session = self._sessions[stream]
            if session.lane.position > session.acknowledged:
                session.acknowledged = session.lane.position
                self._send(session.peer, ("ack", stream, {"done": session.acknowledged}))
            if session.acknowledged == session.lane.received:
                self._owed.remove(stream)

    def expire(self) -> None:
        """Close streams whose producers have fallen silent, and forget those that are closed."""
        for stream, session in list(self._sessions.items()):
            if not self._registry.is_open(session.lane):
                if session.lane.refusal:
                    self._send(session.peer, refusal(stream, session.lane.refusal))
                self._owed.discard(stream)
                del self._sessions[stream]
            elif session.lane.accounts.idle_s > self._config.limits.idle_s:
                self._registry.end(session.lane)

    def _hello(self, peer: bytes, stream: str, fields: wire.Fields) -> Reply:
        info = wire.read_record(fields | {"name": stream}, StreamInfo)
        origin = wire.read(fields, "session", str)
        start = wire.read(fields, "start", int, default=0)
        live = wire.read(fields, "live", bool, default=True)
        settings = self._config.settings_for(stream, wire.read(fields, "settings", dict, default=None))
        if max(map(len, (origin, *info.channels, *info.units, *info.types))) > _LONGEST_LABEL:
            raise ProtocolError(f"a session, channel, unit or type is over {_LONGEST_LABEL} characters long.")
        if not 0 <= start <= wire.MAX_INDEX:
            raise ProtocolError(f"start is {start}, not between 0 and 2^62.")
        lane, session = self._registry.get(stream), self._sessions.get(stream)
        if lane and not (session and session.lane is lane):
            raise ProtocolError("the daemon's own input has that name. Choose another.")
        if lane and session and lane.origin != origin and self._is_in_use(session):
            raise TryAgain("another producer is sending under that name. Choose another.")
        if not lane or (lane.origin, lane.info, lane.live) != (origin, info, live) or start > lane.received:
            lane = self._registry.open(info, settings, live, origin, start)
        lane.closing = False
        lane.accounts.last_offer = time.monotonic()
        self._sessions[stream] = _Session(peer, lane, lane.position)
        self._owed.add(stream)
        limits = {"window_bytes": _UNACKNOWLEDGED_BYTES, "block_bytes": self._config.limits.block_bytes}
        return "welcome", stream, {"next": lane.received, "done": lane.position, **limits}

    def _block(self, lane: Lane, fields: wire.Fields) -> None:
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
        # Waiting samples are float64, four times the size of the smallest type that is sent.
        if lane.waiting_bytes > 8 * _UNACKNOWLEDGED_BYTES:
            raise TryAgain(f"too much is unacknowledged. Wait, then resend from {lane.received}.")
        lane.closing = False
        self._registry.offer(lane, block)
        self._owed.add(lane.name)

    def _is_in_use(self, session: _Session) -> bool:
        lane = session.lane
        if lane.position < lane.received:
            return True
        probe = ("ack", lane.name, {"done": lane.position})
        return not lane.closing and lane.accounts.idle_s < _TAKEOVER_S and self._send(session.peer, probe)
