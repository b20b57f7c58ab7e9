"""The likelihood's sums over the window, with old slabs summed again under newer models."""

import numpy as np

from streamica.engine.window.slabs import SlabSums, Window
from streamica.ica.likelihood.tracking import add_likelihood_sums, sums_shape
from streamica.records import Model

# Old samples summed again for each refit and component. Both are fixed, so the window's length adds no cost.
_RESTLESS_SAMPLES = 64
_SETTLED_SAMPLES = 2
_SETTLED = 0.004  # the mean squared distance of rows from their anchors


class SlidingLikelihood:
    """Sums for the components of `model` and of the models that are tracked from it."""

    def __init__(self, window: Window, model: Model) -> None:
        self._window = window
        self._sums = SlabSums(window, sums_shape(*model.unmixing.shape), np.float64)
        self._credit = 0
        self._next = 0  # the first sample, in the window's count, that this round has not yet summed again

    def total(self, model: Model, mean: np.ndarray) -> np.ndarray:
        settled = model.resume["unrest"] < _SETTLED
        self._credit += min(len(model.ids), 64) * (_SETTLED_SAMPLES if settled else _RESTLESS_SAMPLES)
        self._credit = min(self._credit, self._window.count)
        while self._credit >= min(self._window.slab_length, self._window.count):
            slabs = self._window.slabs
            slab = next((slab for slab in slabs if slab.first >= self._next), slabs[0])
            self._sums.renew(slab)
            self._next, self._credit = slab.first + 1, self._credit - slab.count
        blends = model.resume["blends"]
        return self._sums.total(
            lambda sums, samples: add_likelihood_sums(
                sums, samples, mean, model.unmixing, model.mixing, blends
            )
        )
