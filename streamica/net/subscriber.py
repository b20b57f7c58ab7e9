"""Receive what a daemon publishes, as records, with an account of any samples that were missed."""

import math
import secrets
import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import zmq

from streamica import wire
from streamica.errors import InputError, StreamicaError
from streamica.net import sockets
from streamica.net.security import connect
from streamica.records import Event, Marker, Model, StreamInfo

SAMPLE_KINDS = ("input", "sources", "cleaned")
KINDS = ("stream", "model", "event", "marker", "status", *SAMPLE_KINDS)

_RECORDS: dict[str, type] = {"stream": StreamInfo, "model": Model, "event": Event, "marker": Marker}
_REPLAY_SILENCE_S = 15.0  # a daemon sends its status every second


@dataclass(frozen=True)
class Missed:
    """Samples `start` up to `end` of one kind were published, but not to this subscriber."""

    kind: str
    start: int
    end: int


@dataclass(frozen=True, eq=False)
class Message:
    """`value` is a StreamInfo, Model, Event, Marker, Block or Missed, as `kind` says, or a status's dict."""

    kind: str
    stream: str
    value: Any
    fields: wire.Fields = field(default_factory=dict, repr=False)  # the map as it was sent

    @property
    def version(self) -> int | None:
        """The version of the model that this is, or that was applied to these samples."""
        return self.fields.get("version")


class Subscriber:
    """Iterate to get messages until a replay finishes. It outlasts restarts of the daemon.

    `kinds` defaults to models and events, and sources and cleaned samples too if `samples_endpoint` is
    given. A message of kind "missed" precedes the block that follows any loss.
    """

    def __init__(
        self,
        endpoint: str = sockets.DEFAULT_PUBLISH,
        samples_endpoint: str | None = None,
        *,
        kinds: Iterable[str] | None = None,
        stream: str | None = None,
        key: Path | str | None = None,
    ) -> None:
        if kinds is None:
            kinds = ("model", "event", "sources", "cleaned") if samples_endpoint else ("model", "event")
        self._kinds = {kinds} if isinstance(kinds, str) else set(kinds)
        if unknown := self._kinds - set(KINDS):
            raise InputError(
                f"there are no messages of kind {unknown.pop()!r}. Choose from {', '.join(KINDS)}."
            )
        self.finished = False  # the daemon has said that its replay is over
        self._stream = None if stream is None else wire.check_name(stream)
        self._key = key
        self._address = (
            f"@{secrets.token_hex(8)}.".encode()
        )  # where the daemon sends this subscriber's catch-up
        self._ready: deque[Message] = deque()
        self._ends: dict[tuple[str, str], int] = {}
        self._descriptions: dict[tuple[str, str], int] = {}
        self._poller = zmq.Poller()
        self._sockets: dict[str, zmq.Socket] = {}
        self._finished_sockets: set[zmq.Socket] = set()
        self._is_replay = False
        self._follows_daemon = samples_endpoint is None
        self._endpoint = endpoint
        try:
            self._subscribe_to_samples(samples_endpoint or endpoint)
            # The daemon answers subscriptions in order: a stream comes before its model, and a status last.
            self._subscribe(endpoint, [kind for kind in _RECORDS if kind in self._kinds] + ["status"])
        except InputError:
            self.close()
            raise

    def receive(self, timeout: float | None = None) -> Message | None:
        """The next message; None after `timeout` seconds, or once a replay has finished."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while not self._ready and not self.finished:
            wait = min(max(deadline - time.monotonic(), 0), _REPLAY_SILENCE_S)
            readable = self._poller.poll(math.ceil(wait * 1000))
            for socket, _ in readable:
                self._take(socket)
            if not readable and self._is_replay and wait == _REPLAY_SILENCE_S:
                self.finished = True  # it was stopped, or ended while this subscriber was far behind
            if not readable and time.monotonic() >= deadline:
                break
        return self._ready.popleft() if self._ready else None

    def __iter__(self) -> Iterator[Message]:
        return iter(self.receive, None)

    def close(self) -> None:
        for socket in self._sockets.values():
            socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _subscribe(self, endpoint: str, kinds: Iterable[str]) -> None:
        if endpoint not in self._sockets:
            # SUB would filter out the status that a replay sends past a stalled subscriber.
            socket = self._sockets[endpoint] = sockets.create(zmq.XSUB)
            connect(socket, endpoint, self._key)
            self._poller.register(socket, zmq.POLLIN)
        for kind in ["finished", *kinds]:
            every_stream = self._stream is None or kind in ("status", "finished")
            prefix = f"{kind}/".encode() if every_stream else wire.topic(kind, self._stream or "")
            for address in (self._address, b""):
                self._sockets[endpoint].send(b"\1" + address + prefix)

    def _subscribe_to_samples(self, endpoint: str) -> None:
        if kinds := self._kinds.intersection(SAMPLE_KINDS):
            self._subscribe(endpoint, ["position", *kinds])

    def _take(self, socket: zmq.Socket) -> None:
        frames = sockets.receive(socket)
        kind, stream, fields = wire.decode(frames)
        kind = kind.rpartition(".")[2]  # without any address
        if kind in SAMPLE_KINDS:
            block, after = wire.read_block(fields)
            self._account(kind, stream, after, block.end)
            self._ready.append(Message(kind, stream, block, fields))
        elif kind == "position":
            end = wire.read(fields, "end", int)
            if fields.get("version") is None:  # a new stream of this name has no sources yet
                self._ends.pop(("sources", stream), None)
            for sample_kind in SAMPLE_KINDS:
                if (sample_kind, stream) in self._ends:
                    self._account(sample_kind, stream, end, end)
        elif kind == "finished":
            self._finished_sockets.add(socket)
            self.finished = len(self._finished_sockets) == len(self._sockets)
        elif kind == "status":
            self._is_replay = wire.read(fields, "replay", bool, default=False)
            self._follow(fields)
            if kind in self._kinds:
                self._ready.append(Message(kind, stream, fields, fields))
        elif kind in ("event", "marker") or self._is_news(kind, stream, frames[1]):
            self._ready.append(Message(kind, stream, wire.read_record(fields, _RECORDS[kind]), fields))

    def _account(self, kind: str, stream: str, published_end: int, end: int) -> None:
        received_end = self._ends.get((kind, stream), published_end)
        if received_end < published_end:
            self._ready.append(Message("missed", stream, Missed(kind, received_end, published_end)))
        self._ends[kind, stream] = end

    def _is_news(self, kind: str, stream: str, body: bytes) -> bool:
        """What the daemon sends a late joiner that has no address reaches everyone else again."""
        repeated = self._descriptions.get((kind, stream)) == hash(body)
        self._descriptions[kind, stream] = hash(body)
        return not repeated

    def _follow(self, status: wire.Fields) -> None:
        """Find samples that the daemon publishes on an endpoint of their own."""
        announced = status["endpoints"].get("publish_samples")
        endpoint = announced and sockets.beside(self._endpoint, announced)
        if self._follows_daemon and endpoint and endpoint not in self._sockets:
            self._subscribe_to_samples(endpoint)


def fetch_status(endpoint: str, key: Path | str | None = None, timeout: float = 5.0) -> wire.Fields:
    """The status of the daemon that publishes on `endpoint`."""
    with Subscriber(endpoint, kinds=["status"], key=key) as subscriber:
        message = subscriber.receive(timeout)
    if message is None:
        raise StreamicaError(sockets.no_answer(endpoint, timeout))
    return message.value
