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
    """A ring of the latest samples, with NaN where there were none. Columns are known by `keys`."""

    def __init__(self, info: StreamInfo) -> None:
        count = len(info.channels)
        wanted = min(max(round(_SPAN_S * info.sample_rate), _FEWEST_SAMPLES), _MOST_VALUES // count)
        # A bin gives two points, its least and greatest value, so that no spike is thinned away.
        self.bin = 1 if wanted <= _MOST_POINTS else math.ceil(2 * wanted / _MOST_POINTS)
        self.span = wanted - wanted % self.bin
        self.keys = list(range(count))
        self.end = 0
        self._ring = np.full((self.span + self.bin, count), np.nan)

    def add(self, block: Block, keys: Sequence[int] | None = None) -> None:
        if keys is not None and list(keys) != self.keys:
            self._ring, self.keys = self._columns(keys), list(keys)
        if block.samples.shape[1] != len(self.keys):
            return  # the stream's new description is still on its way
        size = len(self._ring)
        if not self.end <= block.start < self.end + size:  # a new run, or a long gap
            self._ring[:] = np.nan
        elif block.start > self.end:
            self._ring[np.arange(self.end, block.start) % size] = np.nan
        self._ring[np.arange(max(block.start, block.end - size), block.end) % size] = block.samples[-size:]
        self.end = block.end

    def thinned(self, keys: Sequence[int], end: int) -> np.ndarray:
        """(points, keys) for the span before `end`, which is a multiple of `bin`."""
        index = np.arange(end - self.span, end)
        samples = self._columns(keys)[index % len(self._ring)]
        samples[(index >= self.end) | (index < self.end - len(self._ring))] = np.nan
        samples[np.isinf(samples)] = np.nan
        if self.bin == 1:
            return samples
        bins = samples.reshape(self.span // self.bin, self.bin, len(keys))
        low, high = bins.min(axis=1), bins.max(axis=1)
        rising = bins[:, 0] < bins[:, -1]
        pairs = np.stack([np.where(rising, low, high), np.where(rising, high, low)], axis=1)
        return pairs.reshape(2 * len(bins), len(keys))

    def _columns(self, keys: Sequence[int]) -> np.ndarray:
        place = {key: column for column, key in enumerate(self.keys)}
        columns = np.full((len(self._ring), len(keys)), np.nan)
        for column, key in enumerate(keys):
            if key in place:
                columns[:, column] = self._ring[:, place[key]]
        return columns


def baseline_and_spread(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each trace's straight drift, and the range of its usual values about that."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # traces with no samples yet
        early, late = (np.nanmedian(half, axis=0) for half in np.array_split(points, 2))
        early, late = np.where(np.isnan(early), late, early), np.where(np.isnan(late), early, late)
        baseline = early + np.linspace(-0.5, 1.5, len(points))[:, None] * (late - early)
        spread = 4 * np.nanstd(points - baseline, axis=0)
    return baseline, np.where(spread > 0, spread, np.nan)
