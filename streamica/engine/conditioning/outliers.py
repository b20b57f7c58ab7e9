"""`ica.outliers` in a stream, where samples are judged by a whitening of the ones before them."""

from typing import NamedTuple

import numpy as np

from streamica.engine.events import EventLog
from streamica.ica.outliers import SPAN, glitches, radius_limit, shrinkage, squared_steps
from streamica.ica.projection import project
from streamica.ica.whitening import Whitening

_PATIENCE_S = 3.0  # what lasts or recurs for longer is part of the signal
_REACH = 300.0  # times the limit: a window cannot grow into anything louder, however long it lasts


class Verdict(NamedTuple):
    """An array is None where there is nothing to do."""

    glitches: np.ndarray | None = None
    shrinkage: np.ndarray | None = None  # 0 for a sample that is out of reach
    disturbed: bool = False  # there are glitches, or what would be if they had not lasted


def lasts(marked: np.ndarray) -> bool:
    """Whether marks are those of more than spikes, each of which marks a span on either side."""
    clear = np.flatnonzero(np.r_[True, ~marked, True])
    return bool(marked.all() or np.diff(clear).max() > 3 * SPAN)


class Screen:
    """Remembers for how long outliers have kept coming."""

    def __init__(self, sample_rate: float, events: EventLog) -> None:
        self._events = events
        self._patience = max(100, round(_PATIENCE_S * sample_rate))
        self._disturbed = 0.0  # for how many samples there have been glitches
        self._refused = 0  # and for how many most have been dropped

    @property
    def overwhelmed(self) -> bool:
        """Whether the signal has moved out of the window's reach for good."""
        return self._refused > 1.3 * self._patience

    def judge(self, samples: np.ndarray, before: np.ndarray, whitening: Whitening) -> Verdict:
        """For filtered `samples`, which follow the sample `before`."""
        white = project(np.concatenate([before[None], samples]), whitening.mean, whitening.all_rows)
        limit = radius_limit(len(whitening.whitener))
        if (factors := shrinkage(white, limit)) is None:
            return Verdict()
        steps, factors = squared_steps(white)[1:], factors[1:]
        marked = rough = glitches(steps, limit)
        if self._disturbed >= self._patience:
            marked = glitches(steps, limit * _REACH)
        return Verdict(
            marked if marked.any() else None, factors * (factors**2 * _REACH > 1), bool(rough.any())
        )

    def locate(
        self, marked: np.ndarray, raw: np.ndarray, before: np.ndarray, sound: np.ndarray, whitening: Whitening
    ) -> np.ndarray:
        """Of the `marked` samples, the glitches without their echo in the filters, which `raw` ones lack.

        Raw samples step by their hum and drift too, as far as some `sound` ones show.
        """
        count, joined = len(whitening.whitener), np.concatenate([sound, before[None], raw])
        steps = squared_steps(project(joined, before, whitening.all_rows))
        limit = radius_limit(count) * max(1.0, np.median(steps[: len(sound)]) / (2 * count + 8))
        causes = marked & glitches(steps[-len(raw) :], limit)
        return causes if causes.any() else marked

    def record(self, length: int, dropped: int, disturbed: bool) -> None:
        """Count what was done with so many samples."""
        self._events.count("glitch", dropped)
        self._disturbed = min(
            max(self._disturbed + (length if disturbed else -length / 2), 0), 2 * self._patience
        )
        self._refused = self._refused + length if 2 * dropped > length else 0
