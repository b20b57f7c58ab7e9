"""An LSL device as a source of blocks, through stalls and reconnections."""

import logging
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from streamica.errors import InputError, StreamicaError, import_extra
from streamica.io.live.request import Request
from streamica.io.live.timeline import BUFFER_S, CATCH_UP_S, Timeline
from streamica.io.lsl.marker_inlet import MarkerInlet, with_markers
from streamica.io.lsl_channels import KEYS, lsl_columns
from streamica.io.recording import Column
from streamica.records import Block, StreamInfo

_POLL_S = 0.2
_SEARCH_S = 1.0
_CONNECT_S = 5.0
_STALL_S = 3.0  # after this much silence, look for a restarted device
_BLOCK_VALUES = 2**18
_FIRST_INTEGER_FORMAT = 4  # liblsl numbers float32, double64 and string before them

_log = logging.getLogger(__name__)


def open_lsl(
    name: str,
    channels: Sequence[str] = (),
    sample_rate: float | None = None,
    stop: threading.Event | None = None,
    markers: Sequence[str] = (),
    names: Sequence[str] = (),
) -> tuple[StreamInfo, Iterator[Block]]:
    """Wait for the stream with this name or source id. Its blocks go on until `stop` is set.

    Silence gives empty blocks, and lost samples a jump in `Block.start`. Timestamps are the device's own,
    moved to this machine's LSL clock. `markers` names the marker streams to take in too.
    """
    stop = stop or threading.Event()
    inlets = [MarkerInlet(marker_stream, stop) for marker_stream in markers]
    device = _Device(name, stop)
    described = device.connect()
    columns, scales = _columns(described)
    if not (rate := sample_rate or described.nominal_srate()):
        raise InputError(f"the LSL stream {name!r} states no sample rate. Pass --sample-rate.")
    info, chosen = Request(channels, names).choose(f"the LSL stream {name!r}", columns, rate)
    info = replace(info, name=name.replace("/", "-"))
    blocks = device.blocks(chosen, np.array(scales)[chosen], Timeline(rate))
    return info, with_markers(blocks, inlets, rate) if inlets else blocks


class _Device:
    """liblsl's own recovery needs an unchanged source id, and hides the break. This needs neither."""

    def __init__(self, name: str, stop: threading.Event) -> None:
        self._lsl = import_extra("pylsl", "eeg", "--input lsl:")
        self._failures = (self._lsl.util.LostError, self._lsl.util.TimeoutError)
        self._name = name
        self._stop = stop
        self._inlet: Any = None
        self._described: Any = None
        self._resolver: Any = None

    def connect(self) -> Any:
        """The stream's full description, once there is such a stream."""
        resolver, announced = self._lsl.ContinuousResolver(), None
        while not self._stop.wait(_SEARCH_S):
            visible = resolver.results()
            found = [stream for stream in visible if self._name in (stream.name(), stream.source_id())]
            if len(found) > 1:
                listed = ", ".join(f"{stream.source_id()!r} on {stream.hostname()!r}" for stream in found)
                raise InputError(f"several LSL streams match {self._name!r}: {listed}. Use lsl:SOURCE_ID.")
            if found and self._open(found[0]):
                return self._described
            if (names := sorted(stream.name() for stream in visible)) != announced:
                _log.warning("waiting for the LSL stream %r; visible now: %s", self._name, names or "none")
                announced = names
        raise StreamicaError(f"stopped while waiting for the LSL stream {self._name!r}.")

    def blocks(self, chosen: list[int], scales: np.ndarray, timeline: Timeline) -> Iterator[Block]:
        interrupted = False
        while not self._stop.is_set():
            samples, times = self._pull(_POLL_S, least=1)
            if not len(times):
                yield Block(timeline.next, np.empty((0, len(chosen))), times)
                if not self._inlet or timeline.silence_s > _STALL_S:
                    interrupted |= self._reconnect()
                continue
            self._resolver = None
            if interrupted:
                timeline.restart()
                interrupted = False
            if timeline.jumps(times):  # a link that only stalled catches up at once
                more, later = self._pull(CATCH_UP_S, least=None)
                samples, times = np.concatenate([samples, more]), np.concatenate([times, later])
            yield from timeline.place(np.ascontiguousarray(samples[:, chosen] * scales), times)

    def _pull(self, timeout_s: float, least: int | None) -> tuple[np.ndarray, np.ndarray]:
        count = self._described.channel_count()
        if not self._inlet:
            self._stop.wait(timeout_s)
        else:
            try:
                return self._inlet.pull_chunk(timeout_s, _BLOCK_VALUES // count, min_samples=least)
            except self._failures:
                _log.warning("lost the LSL stream %r; waiting for it to return", self._name)
                self._inlet = None
        return np.empty((0, count)), np.empty(0)

    def _reconnect(self) -> bool:
        """A namesake on another machine is someone else's headset, unless its source id is the same."""
        self._resolver = self._resolver or self._lsl.ContinuousResolver()
        old = self._described
        named = [stream for stream in self._resolver.results() if stream.name() == old.name()]
        if self._inlet and any(stream.uid() == old.uid() for stream in named):
            return False  # only stalled
        found = [stream for stream in named if old.source_id() and stream.source_id() == old.source_id()]
        if not found and self._name == old.name():
            found = [stream for stream in named if stream.hostname() == old.hostname()]
        if len(found) != 1 or not self._open(found[0]):
            return False
        new = self._described
        if (_columns(new), new.nominal_srate()) != (_columns(old), old.nominal_srate()):
            raise InputError(f"the LSL stream {self._name!r} returned with other channels or rate. Restart.")
        _log.warning("the LSL stream %r is back", self._name)
        self._resolver = None
        return True

    def _open(self, stream: Any) -> bool:
        if stream.channel_format() == self._lsl.cf_string:
            raise InputError(f"the LSL stream {self._name!r} holds text, not samples. Name another stream.")
        inlet = self._lsl.StreamInlet(
            stream, BUFFER_S, recover=False, processing_flags=self._lsl.proc_clocksync, as_numpy=True
        )
        try:
            described = inlet.info(_CONNECT_S)
            inlet.time_correction(_CONNECT_S)
            inlet.open_stream(_CONNECT_S)
        except self._failures:
            return False
        self._inlet, self._described = inlet, described
        return True


def _text_at(element: Any, path: str) -> str:
    return reduce(lambda parent, name: parent.child(name), path.split("/"), element).child_value()


def _columns(described: Any) -> tuple[list[Column], list[float]]:
    channels = []
    channel = described.desc().child("channels").child("channel")
    for _ in range(described.channel_count()):
        channels.append({key: _text_at(channel, key) for key in KEYS})
        channel = channel.next_sibling("channel")
    return lsl_columns(channels, described.type(), described.channel_format() >= _FIRST_INTEGER_FORMAT)
