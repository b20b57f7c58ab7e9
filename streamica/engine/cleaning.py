"""Subtracts components from raw samples, causally, leaving each channel's offset and drift alone."""

from dataclasses import dataclass

import numpy as np

_TICK_S = 0.25
_FEWEST_TICK_SAMPLES = 8
_TICKS = 96
_LATEST_TICKS = 9
_STRAY = 8.0  # spreads from the latest ticks' median, past which a tick is a spike or precedes a jump
_FADE_S = 0.1
_GATE_SHARE = 0.15  # of a typical blink, at which the gate starts to open; at twice that it is open
_GATE_SPREADS = (1.0, 3.0)  # the bounds on that level
_RELEASE_S = 0.4
_LARGEST_BLINK = 6.0  # in typical blinks


@dataclass(frozen=True, eq=False)
class Artefacts:
    """What to subtract: `(samples @ filters - baseline) @ patterns`.

    Each filter's output has a spread of one at rest. With a `blink_height`, in those spreads, the last
    filter measures blinks and is subtracted only while it stands out.
    """

    filters: np.ndarray  # (n, r)
    patterns: np.ndarray  # (r, n)
    blink_height: float = 0.0

    def same_as(self, other: "Artefacts") -> bool:
        return np.array_equal(self.filters, other.filters) and np.array_equal(self.patterns, other.patterns)


class _Subtraction:
    """One set of artefacts, with its baseline over the current tick and its gate."""

    def __init__(self, artefacts: Artefacts, tick: int, sample_rate: float) -> None:
        self.artefacts = artefacts
        self.openness = 0.0  # up to 2, so that the gate stays fully open for a while
        self._shares = np.arange(1, tick + 1)[:, None] / tick
        self._closing = np.arange(1, tick + 1) / (_RELEASE_S * sample_rate)
        self._baseline = np.empty((0, artefacts.filters.shape[1]))
        self._gate = float(np.clip(_GATE_SHARE * artefacts.blink_height, *_GATE_SPREADS))
        # Past the largest blink, less and less is subtracted: a spike must not reach other channels.
        self._sizes = _LARGEST_BLINK * artefacts.blink_height * np.array([-2.0, -1, 1, 2])
        self._subtracted = self._sizes * [0, 1, 1, 0]

    def follow(self, history: np.ndarray) -> None:
        """Lead the baseline, over the coming tick, to the resting level of the ticks in `history`."""
        ticks = history @ self.artefacts.filters
        median = np.sort(ticks[-_LATEST_TICKS:], axis=0)[_LATEST_TICKS // 2]
        near = np.abs(ticks - median) <= _STRAY
        level = (ticks * near).sum(axis=0) / near.sum(axis=0)
        start = self._baseline[-1] if len(self._baseline) else level
        self._baseline = start + self._shares * (level - start)

    def estimate(self, samples: np.ndarray, phase: int) -> np.ndarray | None:
        """The artefacts in `samples`, which start `phase` samples into the tick. None if there are none."""
        activity = samples.dot(self.artefacts.filters)
        activity -= self._baseline[phase : phase + len(samples)]
        if self.artefacts.blink_height:
            blink = activity[:, -1]
            if not self.openness and max(map(abs, blink.tolist())) <= self._gate:
                if activity.shape[1] == 1:
                    return None
                blink[:] = 0
            else:
                blink[:] = self._gated(blink)
        return activity.dot(self.artefacts.patterns)

    def _gated(self, blink: np.ndarray) -> np.ndarray:
        """The gate opens at once and closes slowly: a running maximum with a linear decay."""
        blink = np.interp(blink, self._sizes, self._subtracted)
        closing = self._closing[: len(blink)]
        openness = np.interp(np.abs(blink), (self._gate, 3 * self._gate), (0, 2)) + closing
        openness[0] = max(openness[0], self.openness)
        openness = np.maximum.accumulate(openness) - closing
        self.openness = float(openness[-1])
        return blink * np.minimum(openness, 1)


class Cleaner:
    """Subtracts the current artefacts, and cross-fades to the next.

    Baselines come from the mean of each channel over each of the last ticks. That history does not depend
    on the model, so a new filter has its baseline at once.
    """

    def __init__(self, sample_rate: float, first: np.ndarray, mean: np.ndarray) -> None:
        """Start at the sample `first`. Until there is a history, the channels are taken to rest at `mean`."""
        self._sample_rate = sample_rate
        self._tick = max(round(_TICK_S * sample_rate), _FEWEST_TICK_SAMPLES)
        self._ones = np.ones(self._tick)
        self._history = np.tile(mean, (_TICKS, 1))
        self._history[-(_LATEST_TICKS // 2 + 1) :] = np.where(np.isfinite(first), first, mean)
        self._sum = np.zeros(len(mean))
        self._phase = 0
        self._fade = np.linspace(0, 1, max(round(_FADE_S * sample_rate), _FEWEST_TICK_SAMPLES) + 1)[1:, None]
        self._faded = len(self._fade)
        self._old: _Subtraction | None = None
        self._new: _Subtraction | None = None
        self._wanted: Artefacts | None = None

    @property
    def idle(self) -> bool:
        """Nothing is being subtracted, not even in a fade."""
        return self._wanted is None and self._new is None and self._old is None

    def change(self, artefacts: Artefacts | None, at_once: bool = False) -> None:
        """Fade to `artefacts`, as soon as any fade under way has ended."""
        if not (artefacts and self._wanted and artefacts.same_as(self._wanted)):
            self._wanted = artefacts
        if at_once:
            self._new = self._begin()

    def subtract(self, samples: np.ndarray, finite: bool) -> None:
        """Clean `samples` in place. `finite` promises that they hold no NaN or infinity."""
        done = 0
        while done < len(samples):
            if self._faded == len(self._fade) and self._wanted is not (self._new and self._new.artefacts):
                self._old, self._new, self._faded = self._new, self._begin(), 0
            room = min(self._tick - self._phase, len(self._fade) - self._faded or self._tick)
            piece = samples[done : done + room]
            self._subtract_piece(piece, piece if finite else self._filled(piece))
            done += room

    def _begin(self) -> _Subtraction | None:
        if self._wanted is None:
            return None
        subtraction = _Subtraction(self._wanted, self._tick, self._sample_rate)
        subtraction.follow(self._history)
        subtraction.openness = self._new.openness if self._new else 0.0
        return subtraction

    def _filled(self, piece: np.ndarray) -> np.ndarray:
        resting = np.median(self._history[-_LATEST_TICKS:], axis=0)
        return np.where(np.isfinite(piece), piece, resting)

    def _subtract_piece(self, piece: np.ndarray, filled: np.ndarray) -> None:
        count = len(piece)
        self._sum += self._ones[:count].dot(filled)
        new = self._new and self._new.estimate(filled, self._phase)
        if self._faded < len(self._fade):
            share = self._fade[self._faded : self._faded + count]
            old = self._old and self._old.estimate(filled, self._phase)
            if old is not None:
                piece -= old * (1 - share)
            if new is not None:
                new *= share
            self._faded += count
            if self._faded == len(self._fade):
                self._old = None
        if new is not None:
            piece -= new
        self._phase += count
        if self._phase == self._tick:
            self._end_tick()

    def _end_tick(self) -> None:
        self._history[:-1] = self._history[1:]
        self._history[-1] = self._sum / self._tick
        self._sum[:] = self._phase = 0
        for subtraction in (self._old, self._new):
            if subtraction:
                subtraction.follow(self._history)
