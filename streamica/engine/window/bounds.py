"""The bounds of LABICA's outputs as of its last full solve, against which new samples move its rows."""

import math
from typing import NamedTuple

import numpy as np

from streamica.engine.window.slabs import Window
from streamica.ica.labica.tracking import Bounds, bounds_of, relative_step
from streamica.ica.projection import project
from streamica.ica.whitening import unit_rows_and_patterns
from streamica.records import Model

# Two independent fits differ by twice the error of one. Rows that move twice as much again have met a change.
_FURTHEST = 4.0
_SIGMAS = 5.0  # of a correlation: chance gives this to one pair in a million
_TRIES_A_WINDOW = 4  # finding the bounds costs a fifth of a full solve, and is wasted while rows keep moving


class _Anchor(NamedTuple):
    """Bounds, with the origin and scale that they hold for: the window's own jitter more than a bound."""

    bounds: Bounds
    mean: np.ndarray
    mixing: np.ndarray
    correlation: np.ndarray  # (k, k) of the outputs
    errors: np.ndarray  # (k,) as shares of their power


class BoundTracker:
    """Reads the whole window once for each full solve, and from then on only the new samples."""

    def __init__(self, window: Window) -> None:
        self._window = window
        self._anchor: _Anchor | None = None
        self._read = self._expires = self._next_try = 0  # in the window's counts

    def note_full_solve(self) -> None:
        """The next one is due when the window has doubled or turned over."""
        self._anchor, self._read = None, self._window.taken
        self._expires = self._read + self._window.count

    def step(self, model: Model, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray | None:
        """The relative step for `model`'s standardised rows, or None if a full solve is needed."""
        window = self._window
        if model.state != "good" or not self._read < window.taken < self._expires:
            return None
        anchor = self._anchor = self._anchor or self._anchored(model, mean, covariance)
        if not anchor:
            return None
        unmixing = model.standardised.unmixing
        moved = unmixing.dot(anchor.mixing)
        samples, self._read = window.between(self._read, window.taken)[0], window.taken
        outputs = project(samples, anchor.mean, unmixing / moved.diagonal()[:, None])
        step = relative_step(outputs, anchor.bounds, window.count)
        moved += step.dot(moved)
        # Samples that leave the window move no row, but they show here if they were unlike the others.
        upset = unmixing.dot(covariance).dot(unmixing.T) - anchor.correlation
        moved.flat[:: len(moved) + 1] = upset.flat[:: len(moved) + 1] = 0
        near = (np.vecdot(moved, moved) < _FURTHEST * anchor.errors).all()
        return step if near and np.abs(upset).max() < _SIGMAS * math.sqrt(2 / window.count) else None

    def _anchored(self, model: Model, mean: np.ndarray, covariance: np.ndarray) -> _Anchor | None:
        window = self._window
        if window.taken < self._next_try:
            return None
        self._next_try = window.taken + window.count // _TRIES_A_WINDOW
        unmixing, mixing = unit_rows_and_patterns(model.unmixing, covariance)
        correlation, errors = unmixing @ covariance @ unmixing.T, 10 ** (model.quality_db / -10)
        bounds = bounds_of(project(window.latest(window.count), mean, unmixing), correlation, errors)
        return _Anchor(bounds, mean, mixing, correlation, errors)
