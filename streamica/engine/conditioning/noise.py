"""Which channels carry noise or pops of their own. They stay in use, and the noise gets a component."""

from statistics import median
from typing import cast

import numpy as np

from streamica.engine.events import EventLog
from streamica.ica.compiled import Mask, Matrix, Vector, kernel
from streamica.records import StreamInfo
from streamica.records.channels import ChannelStatus
from streamica.roles import classify

_SHORTEST = 64  # samples, in which chance correlations stay well under _OWN
_LOUD = 10.0  # times the usual power of a channel's steps from sample to sample
_LOUDEST_ELECTRODE = 5.0  # times the median electrode's: the most that may count as usual
_POP = 100.0  # the square of one step, over the usual
_OWN = 0.5  # a channel's steps are its own if they correlate less than this with any other channel's
_MEMORY = 60  # spans
_NOISY_SPANS, _POPS = 5, 2.0  # in a row; and within about that memory


class NoiseWatch:
    """Compares each channel's steps with its own past and, in EEG, with the other electrodes'."""

    def __init__(self, info: StreamInfo, events: EventLog) -> None:
        width = len(info.channels)
        self.faults: dict[int, ChannelStatus] = {}
        self.loud: np.ndarray | None = (
            None  # the channels that were noisy or popped in the latest span, if any
        )
        self._events, self._span_length = events, max(_SHORTEST, round(0.9 * info.sample_rate))
        self._electrodes = np.equal(classify(info.channels, info.types, info.units)[1], "eeg")
        self._pieces: list[np.ndarray] = []
        self._usual, self._spans, self._ceiling = np.zeros(width), np.zeros(width), np.full(width, np.inf)
        self._noise, self._pops = np.zeros(width), np.zeros(width)
        self._count = self._eventful_until = 0

    def inspect(self, raw: np.ndarray, trusted: np.ndarray) -> None:
        """Update `loud` and `faults`. `raw` may be overwritten afterwards."""
        if self._pieces or len(raw) < self._span_length:
            self._pieces.append(raw.copy())
            if sum(map(len, self._pieces)) < self._span_length:
                return
            raw, self._pieces = np.concatenate(self._pieces), []
        self._count, self.loud = self._count + 1, None
        power, peak, odd = _compare_steps(raw, trusted, self._usual, self._spans, self._ceiling)
        if self._count % 8 == 1 and np.count_nonzero(peers := self._electrodes & (self._usual > 0)) >= 4:
            self._ceiling[peers] = _LOUDEST_ELECTRODE * median(self._usual[peers].tolist())
        if odd or self.faults or self._count < self._eventful_until:
            self._judge(raw, trusted, power, peak)

    def _judge(self, raw: np.ndarray, trusted: np.ndarray, power: np.ndarray, peak: np.ndarray) -> None:
        popped = (peak > _POP) & (peak > power * len(raw) / 8)
        loud = popped | (power > _LOUD)
        if loud.any():
            steps = np.nan_to_num(np.diff(raw, axis=0)) * trusted
            steps /= np.maximum(np.linalg.norm(steps, axis=0), 1e-300)
            shared = np.sort(np.abs(steps[:, loud].T @ steps), axis=1)[:, :-1].max(axis=1, initial=0) > _OWN
            # What all channels do at once, or share, is the signal's doing.
            excused = np.flatnonzero(loud)[shared | (median(power[trusted].tolist()) > np.sqrt(_LOUD))]
            self._usual[excused] *= 1 + np.minimum(power[excused], _POP) / _MEMORY
            loud[excused] = False
        if loud.any():
            self.loud, self._eventful_until = loud, self._count + 3 * _MEMORY
        self._noise = np.clip(self._noise + np.where(loud & ~popped, 1, -1), 0, 2 * _NOISY_SPANS)
        self._pops = np.minimum(self._pops * (1 - 1 / _MEMORY) + (loud & popped), 1.5 * _POPS)
        before, self.faults = self.faults, {}
        # A status ends at a lower level than it begins at, so that it does not flicker.
        for status, level, begins, ends in (
            ("popping", self._pops, _POPS, 1),
            ("noisy", self._noise, _NOISY_SPANS, 0),
        ):
            found = [
                c
                for c in np.flatnonzero(level > ends).tolist()
                if level[c] >= begins or before.get(c) == status
            ]
            self.faults |= dict.fromkeys(found, cast(ChannelStatus, status))
        for status in ("popping", "noisy"):
            if new := [c for c, now in self.faults.items() if now == status != before.get(c)]:
                self._events.tell("channel_noisy", f"{status}, but still in use: {{}}", new)
        if well := [c for c in before if c not in self.faults]:
            self._events.tell("channel_quiet", "no longer noisy or popping: {}", well)


@kernel
def _compare_steps(
    raw: Matrix, trusted: Mask, usual: Vector, spans: Vector, ceiling: Vector
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Each channel's mean and largest squared step over its `usual` mean, which follows all but noise."""
    length, width = raw.shape
    power, peak, odd = np.zeros(width), np.zeros(width), False
    for t in range(1, length):
        for c in range(width):
            square = (raw[t, c] - raw[t - 1, c]) ** 2
            square = square if square >= 0 else 0.0  # or NaN
            power[c] += square
            peak[c] = square if square > peak[c] else peak[c]
    for c in range(width):
        mean = power[c] / length
        known = trusted[c] and spans[c] >= _NOISY_SPANS and usual[c] > 0
        scale = 1 / min(usual[c], ceiling[c]) if known else 0.0
        power[c], peak[c] = mean * scale, peak[c] * scale
        odd |= power[c] > _LOUD or peak[c] > _POP
        if trusted[c] and power[c] <= _LOUD:
            spans[c] += 1
            usual[c] += (mean - usual[c]) / min(spans[c], _MEMORY)
    return power, peak, odd
