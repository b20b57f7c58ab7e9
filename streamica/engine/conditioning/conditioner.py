"""The learning path's front end: leave out what a filter cannot take, then filter."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from streamica.engine import schedule
from streamica.engine.conditioning.channels import ChannelWatch
from streamica.engine.conditioning.filters import Filters
from streamica.engine.conditioning.outliers import Screen, lasts
from streamica.engine.conditioning.sample_checks import usable
from streamica.engine.events import EventLog
from streamica.ica.outliers import glitches_in_raw, radius_limit
from streamica.ica.projection import centred, column_means
from streamica.ica.whitening import Whitening
from streamica.records import StreamInfo
from streamica.settings import Settings

# In periods of the high-pass corner, over each of which an echo falls 23-fold.
_SETTLE_PERIODS = 6
_RINGING_PERIODS = 2
_LEVEL = 256  # samples, over which a step must last


class Chunk(NamedTuple):
    """Samples with their indices in the stream."""

    samples: np.ndarray
    indices: np.ndarray

    def part(self, rows: np.ndarray | slice) -> "Chunk":
        return Chunk(self.samples[rows], self.indices[rows])

    @classmethod
    def joined(cls, chunks: "list[Chunk] | deque[Chunk]") -> "Chunk":
        return cls(*map(np.concatenate, zip(*chunks, strict=True)))


class Conditioner:
    """Turns raw samples into finite, high-passed ones. What subscribers receive never passes through it."""

    def __init__(self, info: StreamInfo, settings: Settings, events: EventLog) -> None:
        width, rate = len(info.channels), info.sample_rate
        self._filters = Filters(info, settings)
        self.highpassed = self._filters.corner_hz > 0
        period = rate / (self._filters.corner_hz or 5.0)
        self.ringing = round(_RINGING_PERIODS * period)  # samples for which a burst echoes
        self.channels = ChannelWatch(info, settings.bads, round(_SETTLE_PERIODS * period), events)
        self.screen = Screen(rate, events)
        self.raw_mean = np.zeros(width)  # of the samples that the latest call kept
        self.watched = np.empty((0, width))  # those samples for the change detector, none of them pulled in
        self.kept = self.watched  # the same before glitches were taken out, and unfiltered
        self._events, self._rate, self._robust = events, rate, settings.robust
        self._fewest = schedule.first_window(info, settings)
        self._last, self._last_kept, self._last_filtered, self._offset = np.zeros((4, width))
        self._still = np.zeros(1, np.int64)
        self._begun = np.zeros(width, bool)
        self._sound_raw = self.watched  # the latest samples that had no glitch
        self._broken = False  # the last sample was a glitch
        self._waiting: list[Chunk] = []  # until there are enough to judge each other
        remembered = schedule.remembered_samples(info) / schedule.check_interval(info, settings)
        self._raw: deque[Chunk] = deque(maxlen=math.ceil(remembered))

    @property
    def single_precision(self) -> bool:
        """Whether the values are float32, whatever type they came in."""
        with np.errstate(over="ignore"):
            return bool((self._last_kept.astype(np.float32) == self._last_kept).all())

    def latest_raw(self) -> np.ndarray:
        """The last few seconds, as they came."""
        return Chunk.joined(self._raw).samples

    def condition(self, samples: np.ndarray, start: int, whitening: Whitening | None) -> Chunk:
        """The sound ones of float64 `samples`, filtered. Columns of untrusted channels are not meaningful."""
        self.channels.inspect(samples, whitening)
        live = self.channels.live
        if live.tobytes() != self._begun.tobytes():
            self._begin(samples, live)
            whitening = whitening if whitening and not whitening.whitener[:, ~live].any() else None
        kept, positions = usable(samples, live, self._last, self._still, self.channels.stall)
        self._events.count("missing_values", len(samples) - len(kept))
        chunk, self.kept, self.watched = Chunk(kept, positions + start), kept, kept[:0]
        if not len(kept):
            return chunk
        self._raw.append(chunk)
        if not whitening:
            return self._first(chunk)
        if self._waiting:
            chunk, self._waiting = Chunk.joined([*self._waiting, chunk]), []
        return self._screened(chunk, whitening)

    def start_over(self, count: int) -> Chunk:
        """Up to `count` of the latest samples again, without the echo of what came before them."""
        chunk = Chunk.joined(self._raw).part(slice(-count, None))
        self._raw.clear()
        self._raw.append(chunk)
        self._waiting, self._broken, self.screen = [], False, Screen(self._rate, self._events)
        self._start_at(chunk.samples[: self.channels.stall], slice(None))
        return self._first(chunk)

    def flush(self) -> Chunk:
        """The samples that still wait, at the end of a recording."""
        self._fewest = 0
        return (
            self._first(self._waiting.pop())
            if self._waiting
            else Chunk(self.watched[:0], np.empty(0, np.int64))
        )

    def _first(self, chunk: Chunk) -> Chunk:
        """With nothing to be judged by, samples wait until there are enough to judge each other."""
        self._waiting.append(chunk)
        if sum(len(part.samples) for part in self._waiting) < self._fewest:
            return chunk.part(slice(0))
        chunk, self._waiting = Chunk.joined(self._waiting), []
        self._sound_raw = chunk.samples
        marked, judge = glitches_in_raw(chunk.samples) if self._robust else (None, None)
        if marked is None or judge is None or not marked.any():
            return self._filtered(chunk, centred(chunk.samples, self._offset), None)
        self._events.count("glitch", int(marked.sum()))
        if marked[0]:
            self._start_at(chunk.samples[~marked][: self.channels.stall], slice(None))
        return self._filtered(*self._without(chunk, marked, judge), None)

    def _screened(self, chunk: Chunk, whitening: Whitening) -> Chunk:
        """Filter `chunk`. If that shows a glitch, go back and filter without it, so that it has no echo."""
        filters, before = self._filters.state(), self._last_filtered
        state = self._last_kept, self._offset, self._broken
        sound = self._filtered(*self._without(chunk, None, whitening), whitening)
        if not self._robust:
            return sound
        verdict = self.screen.judge(sound.samples, before, whitening)
        disturbed = verdict.disturbed
        if verdict.glitches is not None:
            self._filters.restore(filters)
            self._last_kept, self._offset, self._broken, self._last_filtered = *state, before
            marked = self.screen.locate(
                verdict.glitches, chunk.samples, self._last_kept, self._sound_raw, whitening
            )
            sound = self._filtered(*self._without(chunk, marked, whitening), whitening)
            verdict = self.screen.judge(sound.samples, before, whitening)
            if lasts(marked):  # it may be a new mixing
                self.watched = centred(chunk.samples, column_means(self._sound_raw) - whitening.mean)
        else:
            self._sound_raw = chunk.samples
        if (factors := verdict.shrinkage) is not None:
            pulled = whitening.mean + centred(sound.samples, whitening.mean) * factors[:, None]
            sound = Chunk(pulled, sound.indices).part(factors > 0)
        self.screen.record(len(chunk.samples), len(chunk.samples) - len(sound.samples), disturbed)
        return sound

    def _filtered(self, chunk: Chunk, samples: np.ndarray, whitening: Whitening | None) -> Chunk:
        """`samples` are those of `chunk`, less the offset."""
        if len(samples):
            mean = column_means(samples)
            self.raw_mean = mean + self._offset
            samples = self._filters.apply(samples, mean, whitening)
            samples = samples if self.highpassed else samples + self._offset
            self._last_kept, self._last_filtered = chunk.samples[-1].copy(), samples[-1].copy()
        self.watched = samples
        return Chunk(samples, chunk.indices)

    def _without(self, chunk: Chunk, marked: np.ndarray | None, judge: Whitening) -> tuple[Chunk, np.ndarray]:
        """The sound part of `chunk`, and its samples less an offset that absorbs any step which lasts."""
        if marked is None and not self._broken:
            return chunk, centred(chunk.samples, self._offset)
        marked = np.zeros(len(chunk.samples), bool) if marked is None else marked
        resumed = np.flatnonzero(np.r_[self._broken, marked[:-1]][~marked])
        chunk, self._broken = chunk.part(~marked), bool(marked[-1])
        samples = chunk.samples - self._offset
        for row in resumed if self.highpassed else ():
            step = chunk.samples[row] - (chunk.samples[row - 1] if row else self._last_kept)
            earlier = chunk.samples[max(0, row - _LEVEL) : row] if row else self._sound_raw[-_LEVEL:]
            shift = chunk.samples[row : row + _LEVEL].mean(axis=0) - earlier.mean(axis=0)
            sizes = np.sum(np.square(judge.all_rows @ np.column_stack([step, shift])), axis=0)
            if sizes.min() > 2 * radius_limit(len(judge.whitener)):
                samples[row:] -= step
                self._offset = self._offset + step
        return chunk, samples

    def _begin(self, samples: np.ndarray, live: np.ndarray) -> None:
        """Start the channels that are new, or have returned."""
        fresh = live & ~self._begun
        values = samples[: self.channels.stall, fresh]
        values = values[np.isfinite(values).all(axis=1)]
        if values.size:
            self._start_at(values, fresh)
            self._last[fresh] = self._last_kept[fresh]
            self._begun |= fresh
            for chunk in self._waiting:
                chunk.samples[:, fresh] = self._offset[fresh]
        self._begun &= live

    def _start_at(self, values: np.ndarray, channels: np.ndarray | slice) -> None:
        """Take the level of these channels' `values` off, so that it does not ring in the filter."""
        # The mean of the typical samples. Medians channel by channel would not lie in the signal's subspace.
        distances = np.abs(values - np.median(values, axis=0))
        usual = np.median(distances, axis=0)
        oddness = (distances / np.where(usual > 0, usual, 1)).max(axis=1)
        typical = values[np.argsort(oddness)[: 1 + 3 * len(values) // 4]]
        self._last_kept[channels] = typical[0]
        self._offset[channels] = typical[0] + (typical - typical[0]).mean(axis=0)
        self._filters.reset(channels)
