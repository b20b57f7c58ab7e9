"""Subtracts artefacts from raw samples, causally, leaving each channel's offset and drift alone."""

from dataclasses import dataclass

import numpy as np

from streamica.artefacts.baseline import History

_FADE_S = 0.1
_FEWEST_FADE_SAMPLES = 8
_MOST_TICKS = 32  # cleaned in one go
_GATE_SHARE = 0.15  # of a typical blink: the level at which the gate starts to open
_GATE_SPREADS = (1.0, 3.0)  # the bounds on that level
_CLOSING_S = 0.4
_LARGEST_IN_BLINKS, _LARGEST_IN_SPREADS = 6.0, 80.0  # what is above both is no blink


@dataclass(frozen=True, eq=False)
class Artefacts:
    """What to subtract: `(samples @ filters - baseline) @ patterns`.

    Each filter's output has a spread of one at rest. With `blink_taps`, the last filter measures blinks:
    its output goes through those taps, and is subtracted only while it stands out.
    """

    filters: np.ndarray  # (n, r)
    patterns: np.ndarray  # (r, n)
    blink_taps: np.ndarray | None = None
    blink_height: float = 0.0  # in spreads

    def same_as(self, other: "Artefacts") -> bool:
        return np.array_equal(self.filters, other.filters) and np.array_equal(self.patterns, other.patterns)


class _Gate:
    """Passes the blink signal while it stands out. Opens at once, stays open a while, and closes slowly."""

    def __init__(self, taps: np.ndarray, height: float, sample_rate: float) -> None:
        self.openness = 0.0  # up to 2; fully open from 1
        level = np.clip(_GATE_SHARE * height, *_GATE_SPREADS)
        self._levels, self._opennesses = level * np.array([-3.0, -1, 1, 3]), np.array([2.0, 0, 0, 2])
        self._closing_samples, self._closing = _CLOSING_S * sample_rate, np.empty(0)
        # Past the largest blink, less and less is passed: a spike must not reach other channels.
        self._sizes = max(_LARGEST_IN_BLINKS * height, _LARGEST_IN_SPREADS) * np.array([-2.0, -1, 1, 2])
        self._passed = self._sizes * [0, 1, 1, 0]
        self._taps, self._past = taps[::-1].copy(), np.zeros(len(taps) - 1)

    def apply(self, signal: np.ndarray) -> np.ndarray:
        recent = np.concatenate((self._past, np.interp(signal, self._sizes, self._passed)))
        self._past = recent[len(signal) :]
        signal = np.correlate(recent, self._taps)
        # A running maximum that decays linearly, without a loop over samples.
        if len(signal) > len(self._closing):
            self._closing = np.arange(1, len(signal) + 1) / self._closing_samples
        closing = self._closing[: len(signal)]
        openness = np.interp(signal, self._levels, self._opennesses) + closing
        openness[0] = max(openness[0], self.openness)
        openness = np.maximum.accumulate(openness) - closing
        self.openness = openness[-1]
        return signal * np.minimum(openness, 1.0)


class _Estimator:
    """One set of artefacts, with its gate and its baseline over the current tick."""

    def __init__(self, artefacts: Artefacts, history: History, sample_rate: float) -> None:
        self.artefacts = artefacts
        self.gate = None
        if artefacts.blink_taps is not None:
            self.gate = _Gate(artefacts.blink_taps, artefacts.blink_height, sample_rate)
        self._history = history
        self._shares = np.arange(1, history.tick + 1)[:, None] / history.tick
        level, slope = history.levels(artefacts.filters)
        self._baseline = level + (self._shares - 1) * slope

    def estimate(self, samples: np.ndarray, ticks: int) -> np.ndarray:
        """The artefacts in the samples that the history has just taken, with which so many `ticks` ended."""
        activity, baseline = samples.dot(self.artefacts.filters), self._baseline
        if ticks:  # the baseline runs straight from each level to the next, so it has no steps
            levels = self._history.levels(self.artefacts.filters, ticks)[0][:, None]
            starts = baseline[-1] if ticks == 1 else np.concatenate((baseline[None, -1:], levels[:-1]))
            ramps = starts + self._shares * (levels - starts)
            self._baseline = ramps[-1]
            activity -= baseline[-len(samples) :] if ticks == 1 else np.concatenate((baseline, *ramps[:-1]))
        else:
            activity -= baseline[self._history.phase - len(samples) : self._history.phase]
        if self.gate:
            activity[:, -1] = self.gate.apply(activity[:, -1])
        return activity.dot(self.artefacts.patterns)


class Cleaner:
    """Subtracts the current artefacts, and cross-fades to the next."""

    def __init__(self, history: History, sample_rate: float, artefacts: Artefacts | None) -> None:
        """The first `artefacts` are subtracted at once, with no fade."""
        self._history, self._sample_rate, self._wanted = history, sample_rate, artefacts
        length = max(round(_FADE_S * sample_rate), _FEWEST_FADE_SAMPLES)
        self._fade = np.arange(1, length + 1)[:, None] / length
        self._fade_left = 0
        self._old: _Estimator | None = None
        self._new = _Estimator(artefacts, history, sample_rate) if artefacts else None

    @property
    def idle(self) -> bool:
        """Nothing is being subtracted, not even in a fade."""
        return not (self._wanted or self._new or self._old)

    def change(self, artefacts: Artefacts | None) -> None:
        """Fade to `artefacts`, as soon as any fade under way has ended."""
        if not (artefacts and self._wanted and artefacts.same_as(self._wanted)):
            self._wanted = artefacts

    def subtract(self, samples: np.ndarray, finite: bool) -> None:
        """Clean `samples` in place. `finite` promises that they hold no NaN or infinity."""
        history = self._history
        while len(samples):
            if not self._fade_left and self._wanted is not (self._new and self._new.artefacts):
                self._begin_fade()
            room = history.tick - history.phase
            if self._fade_left:
                room = min(room, self._fade_left)
            elif len(samples) > room == history.tick and finite:  # else each tick fills its own holes
                room *= min(len(samples) // room, _MOST_TICKS)
            piece, samples = samples[:room], samples[room:]
            filled = piece if finite else history.filled(piece)
            ticks = history.add(filled)
            artefacts = self._new.estimate(filled, ticks) if self._new else None
            if self._fade_left:
                artefacts = self._faded(artefacts, filled, ticks)
            if artefacts is not None:
                piece -= artefacts

    def _begin_fade(self) -> None:
        old = self._new
        new = _Estimator(self._wanted, self._history, self._sample_rate) if self._wanted else None
        if old and old.gate and new and new.gate:
            new.gate.openness = old.gate.openness
        self._old, self._new, self._fade_left = old, new, len(self._fade)

    def _faded(self, new: np.ndarray | None, samples: np.ndarray, ticks: int) -> np.ndarray:
        share = self._fade[-self._fade_left :][: len(samples)]
        old = self._old.estimate(samples, ticks) if self._old else 0.0
        self._fade_left -= len(samples)
        if not self._fade_left:
            self._old = None
        return old * (1 - share) if new is None else old + share * (new - old)
