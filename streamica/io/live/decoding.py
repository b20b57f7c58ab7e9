"""Messages of bytes as blocks, whether ZeroMQ, MQTT or a pipe brought them."""

import io
import itertools
import json
import reprlib
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

import msgpack
import numpy as np

from streamica import wire
from streamica.errors import InputError, ProtocolError
from streamica.io.live.encoding import BARE_TYPES
from streamica.io.live.request import Request, Source, check_choice
from streamica.io.live.rows import Rows
from streamica.io.recording import Column
from streamica.records import Block, StreamInfo, numbered_channels

FORMATS = ("msgpack", "json", "text", "npy", *BARE_TYPES)
Message = tuple[bytes, bytes]  # a topic and a body

_MOST_DESCRIPTIONS = 10_000
_BAD_MESSAGE = (ProtocolError, ValueError, TypeError, OverflowError, EOFError, MemoryError, RecursionError)


class Decoder:
    """Only the first topic that brings samples is followed. `source` is for messages to the user."""

    def __init__(self, source: str, form: str, request: Request) -> None:
        self._source, self._request = source, request
        self._form = check_choice(source, "format", form, FORMATS)
        given = tuple(request.names or request.channels)
        self._is_counted = len(request.channels) == 1 and request.channels[0].isdecimal()
        self._given = numbered_channels(int(given[0])) if self._is_counted and not request.names else given
        if form in BARE_TYPES and not (self._given and request.sample_rate):
            raise InputError(
                f"bare {form} values do not describe themselves. Pass --channels and --sample-rate."
            )
        if form == "text" and not request.sample_rate:
            raise InputError("rows of text state no sample rate. Pass --sample-rate.")
        self._rows = Rows(request.skip)
        self._keys: list[str] = []  # of a map that holds one number for each channel
        self._descriptions: dict[object, wire.Fields] = {}
        self._stated: wire.Fields = {}
        self._topic: bytes | None = None
        self._width = 0
        self._end = self._shift = 0
        self._sample_rate = 0.0
        self._last_body, self._last_arrival, self._was_cut = b"", 0.0, False

    @property
    def row_bytes(self) -> int:
        """Of bare values."""
        return len(self._given) * BARE_TYPES[self._form].itemsize

    def open(self, messages: Iterable[Message | None]) -> Source:
        """Wait for the first samples. None among the messages says that the link was down."""
        blocks = self._blocks(messages)
        for first in blocks:
            info, kept = self._describe()
            self._sample_rate = info.sample_rate
            blocks = itertools.chain([first], blocks)
            if len(kept) < self._width:
                blocks = (replace(block, samples=block.samples.take(kept, axis=1)) for block in blocks)
            return info, blocks
        raise InputError(f"{self._source} ended before any samples came. Check that it sends {self._form}.")

    def _describe(self) -> tuple[StreamInfo, list[int]]:
        request = self._request
        stated: wire.Fields = self._stated | {"name": "default"}
        if request.sample_rate:
            stated["sample_rate"] = request.sample_rate
        if "sample_rate" not in stated:
            raise InputError(f"the messages of {self._source} state no sample rate. Pass --sample-rate.")
        if headings := self._keys or self._rows.names:
            if self._is_counted and int(request.channels[0]) == self._width:
                request = replace(request, channels=())
            return request.choose(
                self._source, list(map(Column, headings)), wire.read(stated, "sample_rate", float)
            )
        if self._given or "channels" not in stated:
            stated["channels"] = list(self._given or numbered_channels(self._width))
        info = wire.read_record(stated, StreamInfo)
        if len(info.channels) != self._width:
            raise InputError(
                f"{len(info.channels)} channels are named, but {self._source} sends {self._width}. "
                "Name every one with --names."
            )
        if request.names and request.channels and not self._is_counted:
            columns = list(map(Column, info.channels))
            return replace(request, names=()).choose(self._source, columns, info.sample_rate)
        return info, list(range(self._width))

    def _blocks(self, messages: Iterable[Message | None]) -> Iterator[Block]:
        for message in messages:
            if message is None:
                self._was_cut = self._topic is not None
                continue
            try:
                if block := self._read(*message):
                    yield block
            except _BAD_MESSAGE as error:
                self._request.skip(str(error))
        if len(held := self._rows.read(b"", is_last=True)):
            yield self._block(b"", {"samples": held})

    def _read(self, topic: bytes, body: bytes) -> Block | None:
        is_followed = self._topic in (None, topic)
        if is_followed or self._form == "msgpack":  # another daemon's other topics are mostly not samples
            fields = self._fields(body)
            if "samples" not in fields:
                if self._topic is None and "sample_rate" in fields:
                    self._remember(fields)
                return None
        if not is_followed:
            raise ProtocolError(f"following topic {self._topic!r}, not {topic[:80]!r}. Name one topic.")
        if "start" in fields and body == self._last_body and self._was_cut:  # it was sent again
            return None
        self._last_body = body
        return self._block(topic, fields)

    def _remember(self, description: wire.Fields) -> None:
        if len(self._descriptions) < _MOST_DESCRIPTIONS:
            self._descriptions.setdefault(description.get("stream"), description)

    def _block(self, topic: bytes, fields: wire.Fields) -> Block:
        samples = self._samples(fields)
        times = wire.read(fields, "timestamps", np.ndarray, default=None)
        if times is not None and times.shape != samples.shape[:1]:
            raise ProtocolError(f"timestamps has shape {times.shape}, not one for each sample.")
        # A jump in the sender's index is a gap. When it steps back, the sender has restarted.
        now = time.monotonic()
        lost = max(round((now - self._last_arrival) * self._sample_rate) - len(samples), 1) * self._was_cut
        start = wire.read(fields, "start", int, default=self._end + lost - self._shift) + self._shift
        if not self._end <= start <= wire.MAX_INDEX:
            start, self._shift = self._end, self._shift + self._end - start
        if self._topic is None:
            self._topic, self._width = topic, samples.shape[1]
            self._stated = self._descriptions.get(fields.get("stream"), {}) | fields
        self._end, self._last_arrival, self._was_cut = start + len(samples), now, False
        return Block(start, samples, times)

    def _fields(self, body: bytes) -> wire.Fields:
        match self._form:
            case "msgpack" | "json":
                try:
                    value = msgpack.unpackb(body) if self._form == "msgpack" else json.loads(body)
                except ValueError:
                    raise ProtocolError(
                        f"it is not {self._form}. Add ?format= and one of {', '.join(FORMATS)}."
                    ) from None
            case "text":
                return {"samples": rows} if len(rows := self._rows.read(body)) else {}
            case "npy":
                value = np.load(io.BytesIO(body), allow_pickle=False)
            case _:
                if len(body) % self.row_bytes:
                    raise ProtocolError(f"{len(body)} bytes are not whole rows of {self.row_bytes}.")
                value = np.frombuffer(body, BARE_TYPES[self._form]).reshape(-1, len(self._given))
        if isinstance(value, list | np.ndarray):
            return {"samples": value}
        if not isinstance(value, dict):  # as a first message, it would make a stream of one channel
            raise ProtocolError(f"{reprlib.repr(value)} is neither a list nor a map.")
        return value if value.keys() & {"samples", "sample_rate", "protocol"} else self._named_row(value)

    def _named_row(self, value: wire.Fields) -> wire.Fields:
        """A map such as {"x": 0.1, "y": 0.2}. The numbers in the first one are the channels."""
        if self._topic is None:
            self._keys = [key for key, number in value.items() if type(number) in (int, float)]
        if not self._keys or not value.keys() >= set(self._keys):
            raise ProtocolError(f"the map has no samples, nor a number for each of {self._keys or 'them'}.")
        return {"samples": [value[key] for key in self._keys]}

    def _samples(self, fields: wire.Fields) -> np.ndarray:
        value = fields["samples"]
        samples = wire.read(fields, "samples", np.ndarray) if isinstance(value, dict) else value
        samples = np.array(samples, dtype=np.float64, ndmin=2)
        # Rows of text have agreed on their width. One message could be a stray, if the flags give another.
        width = self._width or (0 if self._keys or self._form == "text" else len(self._given))
        if samples.ndim != 2 or not samples.size or samples.shape[1] != (width or samples.shape[1]):
            raise ProtocolError(f"samples has shape {samples.shape}, not (samples, {width or 'channels'}).")
        return samples
