"""Keeps the last slab in which a source was heard for as long as it rests, however long that is.

The window then still knows its pattern, so it keeps its filter, its scale and its id, and its return is no
change. An artefact that has passed is not held: the signal's own sources fill the direction that it took.
"""

import numpy as np

from streamica.engine.window.slabs import SLABS, Slab, Window
from streamica.ica.projection import project
from streamica.ica.rank import EXCERPT, is_noise
from streamica.records import Model

_QUIET = 0.03  # a resting source's variance, as a share of its variance over the window
_HEARD_IN = SLABS // 3  # slabs; what was there for less may have been an artefact
_MOST_HELD = SLABS // 4


class RestingSources:
    """Chooses `Window.held`. Call `review` after each slab, before the next pushes one out."""

    def __init__(self, window: Window) -> None:
        self._window = window
        self._held: dict[int, Slab] = {}  # by component id

    def review(self, model: Model) -> None:
        window = self._window
        if len(window.slabs) < SLABS - 1:
            return
        newest = window.slabs[-2]
        now = model.standardised.unmixing @ window.covariance_of(newest) @ model.standardised.unmixing.T
        held = {}
        for row in np.flatnonzero(now.diagonal() < _QUIET).tolist():
            slab = self._held.get(model.ids[row])
            if slab in window.held or (slab := self._last_heard(model.standardised.unmixing, row, now)):
                held[model.ids[row]] = slab
        self._held = held
        window.held = set(sorted(set(held.values()), key=lambda slab: slab.first)[-_MOST_HELD:])

    def _last_heard(self, unmixing: np.ndarray, row: int, now: np.ndarray) -> Slab | None:
        window, weights = self._window, unmixing[row]
        heard = [slab for slab in window.slabs if weights @ window.covariance_of(slab) @ weights > 1 / 2]
        # Of two slabs, since one transient within a burst of noise does not make it a source.
        if len(heard) < _HEARD_IN or any(
            self._sounds_like_noise(slab, weights) for slab in (heard[1], heard[-2])
        ):
            return None
        # What is left of the output once the others' crosstalk is regressed out.
        alone = np.linalg.inv(now + 1e-12 * np.eye(len(now)))[row]
        empty = alone[row] > 1e10
        return heard[-2] if empty or self._sounds_like_noise(window.slabs[-2], alone @ unmixing) else None

    def _sounds_like_noise(self, slab: Slab, weights: np.ndarray) -> bool:
        samples = self._window.samples_of(slab)[:EXCERPT]
        output = project(samples, samples.mean(axis=0), weights[None])
        return is_noise(output / output.std())
