"""The learning path's front end: leave out what a filter cannot take, then filter."""

import math

import numpy as np

from streamica.engine.channels import ChannelWatch
from streamica.engine.reports import Reports
from streamica.engine.schedule import highpass_hz
from streamica.ica.sample_checks import filter_in_place, gate
from streamica.ica.whitening import Whitening
from streamica.records import StreamInfo
from streamica.settings import Settings

_NOTCH_WIDTH_HZ = 2.0
_NOTCH_HARMONICS = 3
_SKIP_S = 0.04  # after a jump: a burst passes through ordinary values too
_SETTLE_PERIODS = 5  # of the high-pass corner, in which its transient falls by 1e9
_SINGLE_PRECISION = float(np.finfo(np.float32).eps)


class Conditioner:
    """Turns raw samples into finite, high-passed ones. What subscribers receive never passes through it."""

    def __init__(self, info: StreamInfo, settings: Settings, reports: Reports) -> None:
        width, rate = len(info.channels), info.sample_rate
        corner = highpass_hz(info, settings)
        self.highpassed = corner > 0
        self.channels = ChannelWatch(info, round(rate * _SETTLE_PERIODS / (corner or 5.0)), reports)
        self.raw_mean = np.zeros(width)  # of the samples that the latest call kept
        self.rounding = np.zeros(width)  # each channel's resolution, where its values are float32
        self._reports = reports
        self._sections = _sections(corner, settings.notch_hz, rate)
        self._filter_state = np.zeros((len(self._sections), 2, width))
        self._gate_state = np.zeros((5, width))
        self._gate_state[0] = np.nan
        self._counters = np.zeros(2, np.int64)
        self._limits = np.array([2 + round(_SKIP_S * rate), self.channels.stall, max(200, round(20 * rate))])
        self._begun = np.zeros(width, bool)

    def condition(self, samples: np.ndarray, whitening: Whitening | None) -> np.ndarray:
        """The sound ones of float64 `samples`, filtered. Columns of untrusted channels are not meaningful."""
        self.channels.inspect(samples, whitening)
        live = self.channels.live
        if (live != self._begun).any():
            self._begin(samples, live)
        kept, missing, jumps = gate(
            samples, live, self._gate_state, self._counters, self._limits, self.highpassed
        )
        self._reports.count(
            "missing_values", "were not finite, or had stalled, and were not learnt from", missing
        )
        self._reports.count("glitch", "in glitches or bursts were not learnt from", jumps)
        if not len(kept):
            return kept
        _, accepted, offset, _, _ = self._gate_state
        single = np.abs(accepted).max() < 1e38 and (accepted.astype(np.float32) == accepted).all()
        self.rounding = np.abs(accepted) * (_SINGLE_PRECISION if single else 0.0)
        self.raw_mean = np.full(len(kept), 1 / len(kept)) @ kept + offset
        filter_in_place(kept, self._sections, self._filter_state)
        return kept if self.highpassed else kept + offset

    def _begin(self, samples: np.ndarray, live: np.ndarray) -> None:
        """Start new and returning channels at their own level, so that DC does not ring through the filter."""
        _, accepted, offset, _, steps = self._gate_state
        fresh = live & ~self._begun
        values = samples[: self.channels.stall, fresh]
        values = values[np.isfinite(values).all(axis=1)]
        if values.size:
            # One typical sample. Medians channel by channel would not lie in the signal's subspace.
            ranks = values.argsort(axis=0).argsort(axis=0)
            accepted[fresh] = offset[fresh] = values[np.abs(ranks - len(values) // 2).sum(axis=1).argmin()]
            steps[fresh] = self._filter_state[:, :, fresh] = 0
            self._begun |= fresh
        self._begun &= live


def _sections(corner_hz: float, notch_hz: float | None, rate: float) -> np.ndarray:
    """A second-order Butterworth high-pass, and notches at the mains frequency and its harmonics."""
    sections = []
    if corner_hz:
        angle = 2 * math.pi * corner_hz / rate
        gain = (1 + math.cos(angle)) / 2
        sections.append(_biquad((gain, -2 * gain, gain), angle, math.sin(angle) / math.sqrt(2)))
    for harmonic in range(1, _NOTCH_HARMONICS + 1):
        if notch_hz and harmonic * notch_hz < rate / 2:
            angle = 2 * math.pi * harmonic * notch_hz / rate
            damping = math.tan(math.pi * min(_NOTCH_WIDTH_HZ / rate, 0.1))
            sections.append(_biquad((1.0, -2 * math.cos(angle), 1.0), angle, damping))
    return np.array(sections).reshape(-1, 5)


def _biquad(numerator: tuple[float, float, float], angle: float, damping: float) -> np.ndarray:
    return np.array([*numerator, -2 * math.cos(angle), 1 - damping]) / (1 + damping)
