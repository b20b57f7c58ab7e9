"""Keeps the last slab in which a source was heard for as long as it rests, however long that is.

The window then still knows its pattern, so it keeps its filter, its scale and its id, and its return is no
change. An artefact that has passed is not held: the signal's own sources fill the direction that it took.
"""

import numpy as np

from streamica.engine.window.slabs import SLABS, Slab, Window
from streamica.ica.projection import project
from streamica.ica.rank import EXCERPT, is_noise
from streamica.ica.whitening import least_variance
from streamica.records import Model

_QUIET = 0.03  # a resting source's variance, as a share of its variance over the window
_EMPTY = 1e-10
_HEARD_IN = SLABS // 3  # slabs; what was there for less may have been an artefact
_FITS = 0.5  # the least variance of a slab's standardised outputs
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
        window.mean_and_covariance()  # brings each slab's up to date
        unmixing, held = model.standardised.unmixing, {}
        for row in self._resting_rows(unmixing):
            slab = self._held.get(model.ids[row])
            slab = slab if slab in window.held else self._last_heard(unmixing[row])
            # After a change of mixing, an old direction can be empty too, but then the old slabs do not fit.
            if slab and least_variance(unmixing @ window.covariance_of(slab) @ unmixing.T) > _FITS:
                held[model.ids[row]] = slab
        self._held = held
        window.held = set(sorted(set(held.values()), key=lambda slab: slab.first)[-_MOST_HELD:])

    def _resting_rows(self, unmixing: np.ndarray) -> list[int]:
        """The quiet outputs, if the newest whole slab has only noise in them beside the others' crosstalk."""
        slab = self._window.slabs[-2]
        now = unmixing @ self._window.covariance_of(slab) @ unmixing.T
        quiet = now.diagonal() < _QUIET
        if not quiet.any():
            return []
        crosstalk = np.linalg.lstsq(now[~quiet][:, ~quiet], now[~quiet][:, quiet])[0].T
        variances, axes = np.linalg.eigh(now[quiet][:, quiet] - crosstalk @ now[~quiet][:, quiet])
        left = axes[:, variances > _EMPTY].T @ (unmixing[quiet] - crosstalk @ unmixing[~quiet])
        return np.flatnonzero(quiet).tolist() if not len(left) or self._sounds_like_noise(slab, left) else []

    def _last_heard(self, weights: np.ndarray) -> Slab | None:
        window = self._window
        heard = [slab for slab in window.slabs if weights @ window.covariance_of(slab) @ weights > 1 / 2]
        if len(heard) < _HEARD_IN:
            return None
        # Of two slabs, since one transient within a burst of noise does not make it a source.
        noise = any(self._sounds_like_noise(slab, weights[None]) for slab in (heard[1], heard[-2]))
        return None if noise else heard[-2]

    def _sounds_like_noise(self, slab: Slab, rows: np.ndarray) -> bool:
        samples = self._window.samples_of(slab)[:EXCERPT]
        outputs = project(samples, samples.mean(axis=0), rows)
        return is_noise(outputs / outputs.std(axis=1, keepdims=True))
