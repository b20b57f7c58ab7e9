"""The little that a report shows of a long recording, gathered in one pass and in bounded memory."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamica.io.recording import Recording, reblock
from streamica.offline.derived import demixed
from streamica.records import Block, Model

_EXCERPT_S = 10.0
_EXCERPT_ROWS = (512, 8192)
_SEGMENT_S = 2.0
_MOST_BINS = 512


@dataclass(frozen=True, eq=False)
class Digest:
    end: int
    excerpt_start: int
    before: np.ndarray  # the excerpt, (rows, channels)
    after: np.ndarray
    sources: np.ndarray  # the excerpt, (rows, components)
    activity: np.ndarray  # (bins, components): the range of each source over equal parts of the recording
    frequencies: np.ndarray
    power: np.ndarray  # (frequencies, components)


class _Activity:
    """Each source's least and greatest value in bins that double in length as the recording goes on."""

    def __init__(self, count: int) -> None:
        self._rows = 1
        self._low, self._high = np.full((2, _MOST_BINS, count), np.nan)

    def add(self, block: Block) -> None:
        while block.end > self._rows * _MOST_BINS:
            self._rows *= 2
            for ends, pick in ((self._low, np.fmin), (self._high, np.fmax)):
                ends[: _MOST_BINS // 2] = pick(ends[::2], ends[1::2])
                ends[_MOST_BINS // 2 :] = np.nan
        bins, firsts = np.unique(np.arange(block.start, block.end) // self._rows, return_index=True)
        for ends, pick in ((self._low, np.fmin), (self._high, np.fmax)):
            ends[bins] = pick(ends[bins], pick.reduceat(block.samples, firsts))

    def ranges(self, end: int) -> np.ndarray:
        return (self._high - self._low)[: -(-end // self._rows)]


def digest(recording: Recording, model: Model, remove: Sequence[int | str]) -> Digest:
    """The excerpt is the stretch that cleaning changes most, or else the one nearest the middle."""
    rate, count = recording.sample_rate, len(model.channels)
    rows = int(np.clip(_EXCERPT_S * rate, *_EXCERPT_ROWS))
    window = np.hanning(int(np.clip(2 ** round(np.log2(_SEGMENT_S * rate)), 128, 1024)))
    joined = (Block(p.start, np.hstack([p.samples, c, s])) for p, s, c in demixed(recording, model, remove))
    scale = np.maximum(np.linalg.norm(model.mixing, axis=1), np.finfo(float).tiny)
    activity, power = _Activity(len(model.ids)), np.zeros((len(window) // 2 + 1, len(model.ids)))
    samples, best_merit = 0, (0, 0.0, -np.inf)
    for block in reblock(joined, rows):
        before, after, sources = np.split(block.samples, [count, 2 * count], axis=1)
        activity.add(Block(block.start, sources))
        power += _summed_power(sources, window)
        samples += len(sources)
        # A quantile, so that a run of blinks counts for more than one spike.
        change = np.quantile(
            np.nansum(np.abs(np.where(np.isfinite(before), before, np.nan) - after) / scale, axis=1), 0.9
        )
        merit = (len(sources), float(change), -abs(samples - recording.expected_rows / 2))
        if merit > best_merit:
            best_merit, excerpt = merit, (block.start, before, after, sources)
    frequencies = np.fft.rfftfreq(len(window), 1 / rate)
    return Digest(block.end, *excerpt, activity.ranges(block.end), frequencies, power)


def _summed_power(sources: np.ndarray, window: np.ndarray) -> np.ndarray:
    whole = len(sources) // len(window)
    segments = sources[: whole * len(window)].reshape(whole, len(window), sources.shape[1])
    segments = segments[np.isfinite(segments).all(axis=(1, 2))]
    spectra = np.fft.rfft((segments - segments.mean(axis=1, keepdims=True)) * window[:, None], axis=1)
    return np.sum(spectra.real**2 + spectra.imag**2, axis=0)
