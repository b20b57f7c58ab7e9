"""The last few seconds of a stream, thinned and scaled for drawing."""

import base64
import math
import warnings
from collections.abc import Sequence

import numpy as np

from streamica.records import Block, StreamInfo

STEPS = 1000  # the distance between two traces, in the integers that are sent

_NO_SAMPLE = -(2**15)
_SPECTRUM_SEGMENTS = 4  # in the span, before they overlap: 0.4 Hz apart in ten seconds
_SPECTRUM_DEPTH_DB = 80
_SPAN_S = 10.0
_FEWEST_SAMPLES = 200
_MOST_VALUES = 2**22
_MOST_POINTS = 1200


class History:
    """A ring of the latest samples, with NaN where there were none. Traces are known by `keys`."""

    def __init__(self, info: StreamInfo) -> None:
        count = len(info.channels)
        wanted = min(max(round(_SPAN_S * info.sample_rate), _FEWEST_SAMPLES), _MOST_VALUES // count)
        # A bin gives two points, its least and greatest value, so that no spike is thinned away.
        self.bin = 1 if wanted <= _MOST_POINTS else math.ceil(2 * wanted / _MOST_POINTS)
        self.span = wanted - wanted % self.bin
        self.points = self.span if self.bin == 1 else 2 * self.span // self.bin
        self.keys = list(range(count))
        self.end = 0
        self._size = self.span + self.bin
        self._ring = np.full((count, self._size), np.nan)

    def add(self, block: Block, keys: Sequence[int] | None = None) -> None:
        if keys is not None and list(keys) != self.keys:
            self._ring, self.keys = self._traces(keys), list(keys)
        if block.samples.shape[1] != len(self.keys):
            return  # the stream's new description is still on its way
        size = self._size
        if not self.end <= block.start < self.end + size:  # a new run, or a long gap
            self._ring[:] = np.nan
        elif block.start > self.end:
            self._ring[:, np.arange(self.end, block.start) % size] = np.nan
        latest = block.samples[-size:]
        self._ring[:, np.arange(block.end - len(latest), block.end) % size] = latest.T
        self.end = block.end

    def whole(self, keys: Sequence[int], end: int) -> np.ndarray:
        """(keys, span) for the span before `end`."""
        first = end - self.span
        traces = np.roll(self._traces(keys), -first, axis=1)[:, : self.span]
        traces[:, max(self.end - first, 0) :] = np.nan  # not here yet
        traces[:, : max(self.end - self._size - first, 0)] = np.nan  # overwritten already
        return traces

    def thinned(self, keys: Sequence[int], end: int) -> np.ndarray:
        """(points, keys) for the span before `end`, which is a multiple of `bin`."""
        traces = self.whole(keys, end)
        if self.bin > 1:
            bins = traces.reshape(len(keys), self.span // self.bin, self.bin)
            extremes = np.stack([bins.min(axis=2), bins.max(axis=2)], axis=2)
            falling = bins[..., :1] > bins[..., -1:]
            traces = np.where(falling, extremes[..., ::-1], extremes).reshape(len(keys), self.points)
        return np.where(np.isfinite(traces), traces, np.nan).T

    def _traces(self, keys: Sequence[int]) -> np.ndarray:
        held = dict(zip(self.keys, self._ring, strict=True))
        unknown = np.full(self._size, np.nan)
        return np.array([held.get(key, unknown) for key in keys]).reshape(len(keys), self._size)


def centre_and_spread(points: np.ndarray, spikes: float = 0.01) -> tuple[np.ndarray, np.ndarray]:
    """The middle and size of the range that holds each trace, but for the share `spikes` of its points.

    A trace that is nothing but spikes, as a trigger's is, is measured by those. A flat one's size is NaN.
    """
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # traces with no samples yet
        least, low, high, most = np.nanquantile(points, [0, spikes / 2, 1 - spikes / 2, 1], axis=0).reshape(
            4, -1
        )
    low, high = np.where(high > low, [low, high], [least, most])
    return low / 2 + high / 2, np.where(high > low, high - low, np.nan)


def spectrum_db(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Welch's estimate: cycles per sample, and dB below the peak. Segments that are mostly gap are left out.

    SciPy has this too, but importing it would stall the page for seconds on a busy machine.
    """
    length = min(len(samples) // _SPECTRUM_SEGMENTS, 2 * _MOST_POINTS)
    segments = np.lib.stride_tricks.sliding_window_view(samples, length)[:: length // 2]
    present = np.isfinite(segments)
    usable = present.mean(axis=1) > 0.5
    segments, present = segments[usable], present[usable]
    centred = np.where(present, segments - segments.mean(axis=1, where=present, keepdims=True), 0)
    power = (np.abs(np.fft.rfft(centred * np.hanning(length))) ** 2).sum(axis=0)[1:]
    if not 0 < power.max() < np.inf:
        return np.empty(0), np.empty(0)
    floor = 10 ** (-_SPECTRUM_DEPTH_DB / 10)
    return np.fft.rfftfreq(length)[1:], 10 * np.log10(np.maximum(power / power.max(), floor))


def packed(values: np.ndarray) -> str:
    """Trace after trace as 16-bit integers in base64: a tenth of JSON's cost, ten times a second."""
    steps = np.clip(values.T, -4, 4) * STEPS
    return base64.b64encode(np.nan_to_num(steps, nan=_NO_SAMPLE).astype("<i2").tobytes()).decode()
