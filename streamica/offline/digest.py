"""The little that a report shows of a long recording, gathered in one pass and in bounded memory."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import signal

from streamica.io.recording import Recording, reblock
from streamica.offline import rhythm
from streamica.offline.derived import demixed
from streamica.offline.faults import spike_rows
from streamica.records import Block, Model
from streamica.roles import BIOSIGNALS

_EXCERPT_S = 10.0
_EXCERPT_ROWS = (512, 10_240)
_EXCERPT_WEIGHTS = (1, 2, 2, 1)  # of its quarters, so that the artefact is in the middle
_SEGMENT_S = 2.0
_MOST_BINS = 512
_HIGHPASS_HZ = 0.5  # of first order, as on a clinical EEG screen
_NOTCH_WIDTH_HZ = 4.0
_RINGING_S = 0.75  # in which such a notch settles by 80 dB
_RHYTHM_STRETCHES = 8


@dataclass(frozen=True, eq=False)
class Digest:
    end: int
    highpass_hz: float  # of the traces; 0 if they are as recorded
    notches_hz: tuple[float, ...]
    excerpt_start: int
    before: np.ndarray  # the excerpt, (rows, channels)
    after: np.ndarray
    sources: np.ndarray  # (rows, components)
    activity: np.ndarray  # (bins, components): the range of each source over equal parts of the recording
    change: np.ndarray  # (bins,) likewise: the most that cleaning altered, in the channels' usual spreads
    frequencies: np.ndarray
    before_db: np.ndarray  # (frequencies, columns): typical spectra, unfiltered
    after_db: np.ndarray
    sources_db: np.ndarray
    # Shares of the input's power, without drift, and in the second row without hum too.
    altered: np.ndarray  # (2, channels): of what cleaning changed
    left: np.ndarray  # (2, components): of what it left
    rates_hz: list[float | None]


class _Ranges:
    """Each column's least and greatest value in bins that double in length as the recording goes on."""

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

    def ends(self, end: int) -> tuple[np.ndarray, np.ndarray]:
        bins = -(-end // self._rows)
        return self._low[:bins], self._high[:bins]


class _Spectra:
    """The mean in decibels over segments, which a few loud ones cannot rule, as they would a mean power."""

    def __init__(self, length: int, columns: int) -> None:
        self._window = np.hanning(length)[:, None]
        self._sums, self._counts = np.zeros((length // 2 + 1, columns)), np.zeros(columns)

    def add(self, filled: np.ndarray, holes: np.ndarray) -> None:
        length = len(self._window)
        for first in range(0, len(filled) - length + 1, length):
            segment = filled[first : first + length]
            usable = (holes[first : first + length].mean(axis=0) < 0.5) & (np.ptp(segment, axis=0) > 0)
            power = (
                np.abs(np.fft.rfft((segment - segment.mean(axis=0))[:, usable] * self._window, axis=0)) ** 2
            )
            self._sums[:, usable] += 10 * np.log10(np.maximum(power, 1e-20 * power.max(axis=0)))
            self._counts += usable

    def decibels(self) -> np.ndarray:
        return self._sums / np.where(self._counts, self._counts, np.nan)


class _Filter:
    """A causal filter that starts again, at rest, after a gap."""

    def __init__(self, sections: np.ndarray, settling: int) -> None:
        self._sections, self._settling, self._end = sections, settling, -1

    def __call__(self, start: int, samples: np.ndarray) -> np.ndarray:
        """NaN until it has settled."""
        if start != self._end:
            self._state = signal.sosfilt_zi(self._sections)[:, :, None] * samples[0]
            self._settled = start + self._settling
        filtered, self._state = signal.sosfilt(self._sections, samples, axis=0, zi=self._state)
        filtered[: max(0, self._settled - start)] = np.nan
        self._end = start + len(samples)
        return filtered


class _Excerpt:
    """The stretch around the greatest `size`, among those that are nearly of full length."""

    def __init__(self, rows: int, middle: float) -> None:
        self.best: list[Block] = []
        self._quarter, self._middle = rows // len(_EXCERPT_WEIGHTS), middle
        self._latest: deque[tuple[Block, float]] = deque(maxlen=len(_EXCERPT_WEIGHTS))
        self._merit = (0, -np.inf, -np.inf)

    def add(self, block: Block, size: np.ndarray) -> None:
        for first in range(0, len(size), self._quarter):
            quarter = block.part(first, first + self._quarter)
            if self._latest and self._latest[-1][0].end != quarter.start:
                self._latest.clear()
            # A quantile, so that a run of blinks counts for more than one pop.
            self._latest.append((quarter, float(np.quantile(size[first : first + self._quarter], 0.9))))
            quarters, sizes = zip(*self._latest, strict=True)
            merit = (
                min(quarter.end - quarters[0].start, 3 * self._quarter + 1),
                float(np.dot(_EXCERPT_WEIGHTS[: len(sizes)], sizes)),
                -abs((quarters[0].start + quarter.end) / 2 - self._middle),
            )
            if merit > self._merit:
                self._merit, self.best = merit, list(quarters)


def digest(recording: Recording, model: Model, remove: Sequence[int | str]) -> Digest:
    """The excerpt is where cleaning changes most, or else where the labelled sources are loudest."""
    rate, count, components = recording.sample_rate, len(model.channels), len(model.ids)
    segment = int(np.clip(2 ** round(np.log2(_SEGMENT_S * rate)), 128, 1024))
    rows = int(np.clip(_EXCERPT_S * rate, *_EXCERPT_ROWS)) // 4 * 4
    # Other sensors' levels and steps are their signal, so those are drawn as they are.
    is_filtered = any(column.type in BIOSIGNALS for column in recording.signals)
    corner, known = min(_HIGHPASS_HZ, rate / 250), model.artefacts.hum
    hum = tuple(hz for hz in known.frequencies.tolist() if hz < rate / 2) if known and is_filtered else ()
    notches = np.array([np.concatenate(signal.iirnotch(hz, hz / _NOTCH_WIDTH_HZ, rate)) for hz in hum])
    without_drift = _Filter(signal.butter(1, corner, "highpass", fs=rate, output="sos"), 0)
    without_hum = _Filter(notches, round(_RINGING_S * rate))

    spread = np.linalg.norm(model.mixing, axis=1)
    weights = np.divide(1, spread, np.zeros(count), where=model.unmixing.any(axis=0) & (spread > 0))
    labelled = [row for row, label in enumerate(model.labels) if label]
    ranges, spectra = _Ranges(components + 1), _Spectra(segment, 2 * count + components)
    excerpt, powers = _Excerpt(rows, recording.expected_rows / 2), np.zeros((2, 2, count + components))
    periods: list[list[float]] = []

    joined = (
        Block(p.start, np.hstack([p.samples, left])) for p, _, left in demixed(recording, model, remove)
    )
    for block in reblock(_bridged(joined, rows // 4), rows):
        filled, holes = _whole(block.samples, model)
        spectra.add(filled, holes)
        steady = without_drift(block.start, filled)
        quiet = without_hum(block.start, steady) if hum else steady
        powers += [_powers(np.where(holes, np.nan, table), model) for table in (steady, quiet)]
        shown = np.where(holes, np.nan, quiet if is_filtered else filled)
        before, after, sources = _columns(shown, count)
        size = np.nansum(np.abs(before - after) * weights, axis=1)
        ranges.add(Block(block.start, np.c_[sources, size]))
        excerpt.add(
            Block(block.start, shown), size if size.any() else np.nansum(abs(sources[:, labelled]), axis=1)
        )
        is_due = block.start >= len(periods) * recording.expected_rows / _RHYTHM_STRETCHES
        if not periods or (is_due and len(shown) == rows and len(periods) < _RHYTHM_STRETCHES):
            periods.append([rhythm.period(source) for source in np.nan_to_num(_columns(quiet, count)[2]).T])

    low, high = ranges.ends(block.end)
    shares = powers[:, 0] / np.where(powers[:, 1] > 0, powers[:, 1], np.inf)
    before, after, sources = _columns(np.concatenate([part.samples for part in excerpt.best]), count)
    before_db, after_db, sources_db = _columns(spectra.decibels(), count)
    return Digest(
        end=block.end,
        highpass_hz=corner * is_filtered,
        notches_hz=hum,
        excerpt_start=excerpt.best[0].start,
        before=before,
        after=after,
        sources=sources,
        activity=(high - low)[:, :-1],
        change=high[:, -1],
        frequencies=np.fft.rfftfreq(segment, 1 / rate),
        before_db=before_db,
        after_db=after_db,
        sources_db=sources_db,
        altered=shares[:, :count],
        left=shares[:, count:],
        rates_hz=[rhythm.rate_hz(found, rate) for found in np.transpose(periods)],
    )


def _columns(table: np.ndarray, channels: int) -> list[np.ndarray]:
    """The input, the cleaned samples and the sources, which go through each step side by side."""
    return np.split(table, [channels, 2 * channels], axis=1)


def _powers(table: np.ndarray, model: Model) -> list[np.ndarray]:
    """Of the change in each channel and what is left of each source; then of both as they were."""
    before, after, sources = _columns(table, len(model.channels))
    change = np.nan_to_num(before - after)
    pairs = (change, sources - change @ model.unmixing.T), (before, sources)
    return [np.nansum(np.hstack(pair) ** 2, axis=0) for pair in pairs]


def _bridged(blocks: Iterable[Block], most: int) -> Iterator[Block]:
    """With NaN in gaps of up to `most` samples, so that lost packets do not cut the recording into crumbs."""
    end = 0
    for block in blocks:
        if end and 0 < block.start - end <= most:
            yield Block(end, np.full((block.start - end, block.samples.shape[1]), np.nan))
        yield block
        end = block.end


def _whole(samples: np.ndarray, model: Model) -> tuple[np.ndarray, np.ndarray]:
    """The input and the cleaned samples with holes and spikes bridged, then the sources; and the holes.

    The sources are of the bridged input. Otherwise a few holes in each of many channels would leave none.
    """
    count, filled, rows = len(model.channels), samples.copy(), np.arange(len(samples))
    holes = ~np.isfinite(samples)
    holes[spike_rows(samples[:, :count])] = True
    for column in np.flatnonzero(holes.any(axis=0)):
        known = ~holes[:, column]
        level = model.mean[column % count]
        filled[:, column] = np.interp(rows, rows[known], samples[known, column]) if known.any() else level
    sources = (filled[:, :count] - model.mean) @ model.unmixing.T
    is_lost = holes[:, :count].mean(axis=1, keepdims=True) > 0.5
    return np.hstack([filled, sources]), np.hstack([holes, np.broadcast_to(is_lost, sources.shape)])
