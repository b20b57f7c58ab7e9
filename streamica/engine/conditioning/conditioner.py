"""The learning path's front end: leave out what a filter cannot take, then filter."""

import math
from collections import deque

import numpy as np

from streamica.engine.conditioning.channels import ChannelWatch
from streamica.engine.conditioning.filters import Filters
from streamica.engine.events import EventLog
from streamica.engine.schedule import check_interval
from streamica.ica.projection import column_means
from streamica.ica.sample_checks import gate
from streamica.ica.whitening import Whitening
from streamica.records import StreamInfo
from streamica.settings import Settings

_REMEMBERED_S = 5.0  # as far back as a change is traced
_SKIP_S = 0.04  # after a jump: a burst passes through ordinary values too
_STEP_MEMORY_S = 20.0
# In periods of the high-pass corner, over each of which an echo falls 23-fold.
_SETTLE_PERIODS = 6
_RINGING_PERIODS = 2


class Conditioner:
    """Turns raw samples into finite, high-passed ones. What subscribers receive never passes through it."""

    def __init__(self, info: StreamInfo, settings: Settings, reports: EventLog) -> None:
        width, rate = len(info.channels), info.sample_rate
        self._filters = Filters(info, settings)
        self.highpassed = self._filters.corner_hz > 0
        period = rate / (self._filters.corner_hz or 5.0)
        self.ringing = round(_RINGING_PERIODS * period)  # samples for which a burst echoes
        self.channels = ChannelWatch(info, round(_SETTLE_PERIODS * period), reports)
        self.raw_mean = np.zeros(width)  # of the samples that the latest call kept
        self._reports = reports
        self._gate_state = np.zeros((5, width))
        previous, self._accepted, self._offset, _, self._steps = self._gate_state
        previous[:] = np.nan
        self._counters = np.zeros(2, np.int64)
        memory = max(200, round(_STEP_MEMORY_S * rate))
        self._limits = np.array([2 + round(_SKIP_S * rate), self.channels.stall, memory])
        self._begun = np.zeros(width, bool)
        remembered = max(_REMEMBERED_S * rate, 400) / check_interval(info, settings)
        self._unfiltered: deque[np.ndarray] = deque(maxlen=math.ceil(remembered))

    @property
    def single_precision(self) -> bool:
        """Whether the values are float32, whatever type they came in."""
        with np.errstate(over="ignore"):
            return bool((self._accepted.astype(np.float32) == self._accepted).all())

    def condition(self, samples: np.ndarray, whitening: Whitening | None) -> np.ndarray:
        """The sound ones of float64 `samples`, filtered. Columns of untrusted channels are not meaningful."""
        self.channels.inspect(samples, whitening)
        live = self.channels.live
        if live.tobytes() != self._begun.tobytes():
            self._begin(samples, live)
        kept, missing, jumps = gate(
            samples, live, self._gate_state, self._counters, self._limits, self.highpassed
        )
        self._reports.count("missing_values", missing)
        self._reports.count("glitch", jumps)
        if not len(kept):
            return kept
        self._unfiltered.append(kept)
        return self._filtered(kept, whitening)

    def start_over(self, count: int) -> np.ndarray:
        """Up to `count` of the latest samples again, without the echo of what came before them."""
        samples = np.concatenate(self._unfiltered)[-count:]
        level = samples[: self.channels.stall].mean(axis=0)
        self._offset += level
        self._unfiltered.clear()
        self._filters.reset(slice(None))
        return self._filtered(samples - level, None)

    def _filtered(self, samples: np.ndarray, whitening: Whitening | None) -> np.ndarray:
        mean = column_means(samples)
        self.raw_mean = mean + self._offset
        filtered = self._filters.apply(samples, mean, whitening)
        return filtered if self.highpassed else filtered + self._offset

    def _begin(self, samples: np.ndarray, live: np.ndarray) -> None:
        """Start new and returning channels at their own level, so that DC does not ring in the filter."""
        fresh = live & ~self._begun
        values = samples[: self.channels.stall, fresh]
        values = values[np.isfinite(values).all(axis=1)]
        if values.size:
            # One typical sample. Medians channel by channel would not lie in the signal's subspace.
            ranks = values.argsort(axis=0).argsort(axis=0)
            typical = values[np.abs(ranks - len(values) // 2).sum(axis=1).argmin()]
            self._accepted[fresh] = self._offset[fresh] = typical
            self._steps[fresh] = 0
            self._filters.reset(fresh)
            self._begun |= fresh
        self._begun &= live
