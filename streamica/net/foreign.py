"""Samples from a ZeroMQ publisher that exists already: `sub:ENDPOINT?topic=PREFIX&format=FORMAT&key=FILE`."""

import io
import itertools
import json
import logging
import threading
from collections.abc import Iterator, Sequence
from urllib.parse import parse_qsl

import msgpack
import numpy as np
import zmq

from streamica import wire
from streamica.errors import InputError, ProtocolError
from streamica.net import sockets
from streamica.net.security import connect
from streamica.records import Block, StreamInfo, numbered_channels

_BARE_FORMATS = ("float32", "float64", "int16", "int32")
_FORMATS = ("msgpack", "json", "npy", *_BARE_FORMATS)
_OPTIONS = ("topic", "format", "key")
_QUEUED_MESSAGES = 10_000
_POLL_MS = 200
_log = logging.getLogger(__name__)


def open_publisher(
    address: str, channels: Sequence[str], sample_rate: float | None, stop: threading.Event
) -> tuple[StreamInfo, Iterator[Block]]:
    """Wait for the first samples. What `channels` and `sample_rate` leave open, messages must state."""
    endpoint, _, query = address.partition("?")
    options = dict(parse_qsl(query, keep_blank_values=True))
    if unknown := [name for name in options if name not in _OPTIONS]:
        raise InputError(f"sub: has no option {unknown[0]!r}. It has {', '.join(_OPTIONS)}.")
    if len(channels) == 1 and channels[0].isdecimal():
        channels = numbered_channels(int(channels[0]))
    reader = _Reader(options.get("format", "msgpack"), tuple(channels), sample_rate)
    socket = sockets.create(zmq.SUB, rcvhwm=_QUEUED_MESSAGES)
    socket.subscribe(options.get("topic", ""))
    connect(socket, endpoint, options.get("key"))
    _log.info("waiting for samples from %s", endpoint)
    blocks = _blocks(socket, reader, stop)
    for first in blocks:
        return reader.info(), itertools.chain([first], blocks)
    raise InputError(f"stopped before any samples came from {endpoint}.")


def _blocks(socket: zmq.Socket, reader: "_Reader", stop: threading.Event) -> Iterator[Block]:
    refused = 0
    with socket:
        while not stop.is_set():
            if not socket.poll(_POLL_MS):
                continue
            try:
                if block := reader.read(sockets.receive(socket)):
                    yield block
            except (ProtocolError, ValueError, TypeError, EOFError, MemoryError, RecursionError) as error:
                refused += 1
                if refused.bit_count() == 1:  # the first, second, fourth, ...
                    _log.warning("skipped an input message (%d so far): %s", refused, error)


class _Reader:
    """The last frame holds the samples. Only the first topic that brings any is followed."""

    def __init__(self, form: str, channels: tuple[str, ...], sample_rate: float | None) -> None:
        if form not in _FORMATS:
            raise InputError(f"sub: has no format {form!r}. It has {', '.join(_FORMATS)}.")
        if form in _BARE_FORMATS and not (channels and sample_rate):
            raise InputError(
                f"bare {form} values do not describe themselves. Pass --channels and --sample-rate."
            )
        self._form, self._channels, self._sample_rate = form, channels, sample_rate
        self._descriptions: dict[object, wire.Fields] = {}
        self._stated: wire.Fields = {}
        self._topic: bytes | None = None
        self._width = len(channels)
        self._end = self._shift = 0

    def info(self) -> StreamInfo:
        stated = self._stated | {"name": "default"}
        if self._sample_rate:
            stated["sample_rate"] = self._sample_rate
        if self._channels or "channels" not in stated:
            stated["channels"] = list(self._channels or numbered_channels(self._width))
        if "sample_rate" not in stated:
            raise InputError("the publisher's messages state no sample rate. Pass --sample-rate.")
        info = wire.read_record(stated, StreamInfo)
        if len(info.channels) != self._width:
            raise InputError(f"the publisher names {len(info.channels)} channels but sends {self._width}.")
        return info

    def read(self, frames: wire.Frames) -> Block | None:
        topic = frames[0] if len(frames) > 1 else b""
        fields = self._fields(frames[-1])
        if "samples" not in fields:
            if self._topic is None and "sample_rate" in fields and len(self._descriptions) < _QUEUED_MESSAGES:
                self._descriptions.setdefault(fields.get("stream"), fields)
            return None
        if self._topic not in (None, topic):
            raise ProtocolError(
                f"following topic {self._topic!r}, not {topic[:80]!r}. Choose one with ?topic=."
            )
        samples = self._samples(fields)
        if self._topic is None:
            self._topic, self._width = topic, samples.shape[1]
            self._stated = self._descriptions.get(fields.get("stream"), {}) | fields
        # A jump in the sender's index is a gap. When it steps back, the sender has restarted.
        start = wire.read(fields, "start", int, default=self._end - self._shift) + self._shift
        if not self._end <= start <= wire.MAX_INDEX:
            start, self._shift = self._end, self._shift + self._end - start
        times = wire.read(fields, "timestamps", np.ndarray, default=None)
        if times is not None and times.shape != samples.shape[:1]:
            raise ProtocolError(f"timestamps has shape {times.shape}, not one for each sample.")
        self._end = start + len(samples)
        return Block(start, samples, times)

    def _fields(self, body: bytes) -> wire.Fields:
        match self._form:
            case "msgpack":
                try:
                    value = msgpack.unpackb(body)
                except ValueError:
                    raise ProtocolError(
                        f"it is not msgpack. Add ?format= and one of {', '.join(_FORMATS)}."
                    ) from None
            case "json":
                value = json.loads(body)
            case "npy":
                value = np.load(io.BytesIO(body), allow_pickle=False)
            case _:
                value = np.frombuffer(body, np.dtype(self._form).newbyteorder("<")).reshape(-1, self._width)
        return value if isinstance(value, dict) else {"samples": value}

    def _samples(self, fields: wire.Fields) -> np.ndarray:
        value = fields["samples"]
        samples = wire.read(fields, "samples", np.ndarray) if isinstance(value, dict) else value
        samples = np.array(samples, dtype=np.float64, ndmin=2)
        if samples.ndim != 2 or not samples.size or samples.shape[1] != (self._width or samples.shape[1]):
            raise ProtocolError(
                f"samples has shape {samples.shape}, not (samples, {self._width or 'channels'})."
            )
        return samples
