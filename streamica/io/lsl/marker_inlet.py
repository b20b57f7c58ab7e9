"""LSL marker streams, placed on a device's samples by their timestamps."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamica.errors import InputError, import_extra
from streamica.io.lsl_channels import marker_text
from streamica.markers import MarkerQueue
from streamica.records import Block, Marker

_SEARCH_S = 0.1
_PATIENCE_S = 3.0  # before the log says that the stream is missing
_CONNECT_S = 5.0
_LISTED_S = 6.0  # a stream that has gone is listed for up to this long
_MOST_WAITING = 10_000
_MOST_STAMPS = 2**16  # kept for markers that come after their samples
_LONGEST_WAIT_S = 600.0  # for samples that come after their marker

_log = logging.getLogger(__name__)


class MarkerInlet:
    """Follows the stream of this name or source id, which may come and go as an experiment's blocks do.

    It connects on a thread, since that takes long enough to hold up the samples.
    """

    def __init__(self, name: str, stop: threading.Event) -> None:
        self.received: deque[tuple[float, str]] = deque()  # on this machine's LSL clock
        self._lsl = import_extra("pylsl", "eeg", "--markers")
        self._name, self._stop = name, stop
        self._dropped = 0
        threading.Thread(target=self._follow, name="markers", daemon=True).start()

    def _follow(self) -> None:
        resolver = self._lsl.ContinuousResolver()
        lost, listed_until = "", 0.0
        warn_at, told = time.monotonic() + _PATIENCE_S, ""
        while not self._stop.wait(_SEARCH_S):
            visible = resolver.results()
            found = [s for s in self._named(visible) if s.uid() != lost or time.monotonic() > listed_until]
            if not (obstacle := _obstacle(found, visible)):
                self._read(found[0], resolver)
                lost, listed_until = found[0].uid(), time.monotonic() + _LISTED_S
                warn_at, told = time.monotonic() + _PATIENCE_S, ""
            elif obstacle != told and time.monotonic() > warn_at:
                _log.warning("no markers from the LSL stream %r: %s", self._name, told := obstacle)

    def _read(self, stream: Any, resolver: Any) -> None:
        """Until the stream is lost, or another takes its place: a pulled cable ends no connection."""
        inlet = self._lsl.StreamInlet(stream, recover=False, processing_flags=self._lsl.proc_clocksync)
        try:
            inlet.open_stream(_CONNECT_S)
            inlet.time_correction(_CONNECT_S)
            _log.info("taking markers from the LSL stream %r", self._name)
            while not self._stop.is_set():
                try:
                    cells, stamp = inlet.pull_sample(_SEARCH_S)
                except UnicodeDecodeError:
                    self.drop("it is not UTF-8")
                    continue
                if cells is not None:
                    self._take(stamp, marker_text(cells))
                elif self._has_successor(stream, resolver.results()):
                    return
        except (self._lsl.util.LostError, self._lsl.util.TimeoutError):
            _log.info("the LSL marker stream %r has gone", self._name)

    def _named(self, visible: Sequence[Any]) -> list[Any]:
        return [stream for stream in visible if self._name in (stream.name(), stream.source_id())]

    def _has_successor(self, stream: Any, visible: Sequence[Any]) -> bool:
        named = {other.uid() for other in self._named(visible)}
        return bool(named) and stream.uid() not in named

    def _take(self, stamp: float, text: str) -> None:
        if len(self.received) >= _MOST_WAITING:
            self.drop("too many wait for their samples")
        elif text:
            self.received.append((stamp, text))

    def drop(self, reason: str) -> None:
        self._dropped += 1
        if self._dropped.bit_count() == 1:  # the first, second, fourth, ...
            _log.warning("dropped a marker from %r (%d so far): %s", self._name, self._dropped, reason)


def _obstacle(found: Sequence[Any], visible: Sequence[Any]) -> str:
    if not found:
        return f"waiting for it; visible now: {sorted(stream.name() for stream in visible)}"
    if len(found) > 1:
        listed = ", ".join(f"{stream.source_id()!r} on {stream.hostname()!r}" for stream in found)
        return f"several match: {listed}. Give --markers the source id."
    return "it holds regular samples, not markers." if found[0].nominal_srate() else ""


def with_markers(blocks: Iterator[Block], inlets: Sequence[MarkerInlet], rate: float) -> Iterator[Block]:
    """The blocks, with each marker on the sample whose timestamp is nearest to its own."""
    stamps, due = Stamps(rate), MarkerQueue()
    for block in blocks:
        if not len(block.samples):
            yield block
            continue
        stamps.add(block)
        for inlet in inlets:
            for _ in range(len(inlet.received)):
                stamp, text = inlet.received.popleft()
                try:
                    if (sample := stamps.sample_at(stamp)) is None:
                        inlet.received.append((stamp, text))
                    else:
                        due.add(Marker(sample, text))
                except InputError as error:
                    inlet.drop(str(error))
        yield from due.attach(block)


class Stamps:
    """The timestamps of a stream's latest samples."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._runs: deque[tuple[int, np.ndarray]] = deque()  # each block's start and timestamps
        self._count = 0

    def add(self, block: Block) -> None:
        assert block.timestamps is not None
        self._runs.append((block.start, block.timestamps.copy()))
        self._count += len(block.samples)
        while self._count - len(self._runs[0][1]) >= _MOST_STAMPS:
            self._count -= len(self._runs.popleft()[1])

    def sample_at(self, stamp: float) -> int | None:
        """None if that sample is yet to come. In a gap, the index that the lost sample would have had."""
        half = 0.5 / self._rate
        ahead = stamp - self._runs[-1][1][-1]
        if not ahead <= _LONGEST_WAIT_S:
            raise InputError(f"it is stamped {ahead:.0f} s after the latest sample. Are both on LSL's clock?")
        if ahead > half:
            return None
        around: deque[tuple[int, np.ndarray]] = deque(maxlen=2)
        for run in reversed(self._runs):  # the latest first, since the clock may have stepped back
            around.appendleft(run)
            if run[1][0] <= stamp:
                break
        times = np.maximum.accumulate(np.concatenate([times for _, times in around]))
        if stamp < times[0] - half:
            raise InputError(f"it is stamped {times[0] - stamp:.3f} s before the samples at hand.")
        indices = np.concatenate([start + np.arange(len(times)) for start, times in around])
        return round(float(np.interp(stamp, times, indices)))
