"""The last few seconds of a stream, thinned and scaled for drawing."""

import math
import warnings
from collections.abc import Sequence

import numpy as np

from streamica.records import Block, StreamInfo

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

    def thinned(self, keys: Sequence[int], end: int) -> np.ndarray:
        """(points, keys) for the span before `end`, which is a multiple of `bin`."""
        first = end - self.span
        traces = np.roll(self._traces(keys), -first, axis=1)[:, : self.span]
        traces[:, max(self.end - first, 0) :] = np.nan  # not here yet
        traces[:, : max(self.end - self._size - first, 0)] = np.nan  # overwritten already
        if self.bin > 1:
            bins = traces.reshape(len(keys), self.span // self.bin, self.bin)
            extremes = np.stack([bins.min(axis=2), bins.max(axis=2)], axis=2)
            falling = bins[..., :1] > bins[..., -1:]
            traces = np.where(falling, extremes[..., ::-1], extremes).reshape(len(keys), 2 * bins.shape[1])
        return np.where(np.isfinite(traces), traces, np.nan).T

    def _traces(self, keys: Sequence[int]) -> np.ndarray:
        held = dict(zip(self.keys, self._ring, strict=True))
        unknown = np.full(self._size, np.nan)
        return np.array([held.get(key, unknown) for key in keys]).reshape(len(keys), self._size)


def baseline_and_spread(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each trace's straight drift, and the range about that which holds all but its spikes."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # traces with no samples yet
        early, late = (np.nanmedian(half, axis=0) for half in np.array_split(points, 2))
        early, late = np.where(np.isnan(early), late, early), np.where(np.isnan(late), early, late)
        baseline = early + np.linspace(-0.5, 1.5, len(points))[:, None] * (late - early)
        spread = 2 * np.nanquantile(np.abs(points - baseline), 0.99, axis=0).reshape(points.shape[1])
    return baseline, np.where(spread > 0, spread, np.nan)
