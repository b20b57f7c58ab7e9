"""The likelihood's sums over the window. They are carried from model to model, and renewed in turn."""

import numpy as np

from streamica.engine.schedule import SLABS
from streamica.engine.window.slabs import Slab, SlabSums, Window
from streamica.ica.likelihood.sums import add_sums, carry, parts_of, sums_shape
from streamica.ica.projection import project
from streamica.ica.spectra import NO_CELLS, spectra
from streamica.records import Model
from streamica.records.solver_state import Scores

# Old samples summed again for each refit and component. Both are fixed, so the window's length adds no cost.
_GROWING_SAMPLES, _RESTLESS_SAMPLES = 32, 8
_SETTLED_SAMPLES = 2
_SETTLED = 0.004  # the mean square of how far each row has been carried
_LOST = 0.25  # and that for any one row at which the sums no longer hold, and are all taken afresh
_RUN = 32_768  # values at a time, which stay in cache


class SlidingLikelihood:
    """Sums for the components of `model` and of the models that are tracked from it."""

    def __init__(self, window: Window, model: Model, scores: Scores) -> None:
        self._window = window
        self._sums = SlabSums(window, sums_shape(scores), np.float64)
        # The models under which the totals stand, and the closed slabs, which are seldom read.
        self._model = self._model_of_slabs = model
        self._open = 0  # the slot that is carried with the totals
        self.carried = np.zeros((len(model.ids), len(model.ids)))  # the mean over the window's samples
        self._credit = 0
        self._next = 0  # the first sample, in the window's count, that this round has not yet summed again

    def total(self, model: Model, scores: Scores, mean: np.ndarray) -> np.ndarray:
        """The window's sums under `model`."""
        self._renew_some(len(model.ids))
        self._carry_to(model, slabs_too=not self._sums.closed_is_current)
        self._open = self._window.slabs[-1].slot

        def add(sums: np.ndarray, slab: Slab, done: int) -> None:
            run = max(_RUN // len(sums), 1024, 4 * scores.frame)
            for first in range(slab.first + done, slab.first + slab.count, run):
                last = min(first + run, slab.first + slab.count)
                samples, indices = self._window.between(first - scores.frame, last)
                outputs, known = (
                    project(samples, mean, model.standardised.unmixing),
                    len(samples) - (last - first),
                )
                cells = spectra(outputs, scores.frame, indices, known)[0] if scores.frame else NO_CELLS
                add_sums(sums, np.ascontiguousarray(outputs[:, known:]), cells, scores)
            self.carried = self.carried * (1 - (slab.count - done) / self._window.count)

        return self._sums.total(add)

    def products_by_slab(self) -> tuple[np.ndarray, np.ndarray]:
        """Each slab's share of the mean products, as of the last `total`, and its size."""
        self._carry_to(self._model, slabs_too=True)
        slots, sizes = np.transpose([(slab.slot, slab.count) for slab in self._window.slabs])
        return parts_of(self._sums.by_slot).products[slots] / self._window.count, sizes.astype(np.float64)

    def _renew_some(self, components: int) -> None:
        distances = np.vecdot(self.carried, self.carried)
        if distances.max() > _LOST:
            self._sums.reset()
            self.carried = np.zeros_like(self.carried)
        settled = distances.sum() < _SETTLED * components
        restless = _RESTLESS_SAMPLES if self._window.full else _GROWING_SAMPLES
        self._credit += min(components, 64) * (_SETTLED_SAMPLES if settled else restless)
        self._credit = min(self._credit, self._window.count)
        while self._credit >= min(self._window.slab_length, self._window.count):
            slabs = self._window.slabs
            slab = next((slab for slab in slabs if slab.first >= self._next), slabs[0])
            self._sums.renew(slab)
            self._next, self._credit = slab.first + 1, self._credit - slab.count

    def _carry_to(self, model: Model, slabs_too: bool) -> None:
        by_slot, slot = self._sums.by_slot, self._open
        if model is not self._model:
            change = model.standardised.unmixing.dot(self._model.standardised.mixing)
            both = by_slot.take((slot, SLABS), axis=0)  # the open slab, and the total of the closed ones
            carry(both, change)
            by_slot[slot], by_slot[SLABS] = both
            change.flat[:: len(change) + 1] = 0
            self.carried = self.carried + change
            self._model = model
        if slabs_too and model is not self._model_of_slabs:
            change, self._model_of_slabs = (
                model.standardised.unmixing.dot(self._model_of_slabs.standardised.mixing),
                model,
            )
            used = 1 + max(slab.slot for slab in self._window.slabs)
            carry(by_slot[:slot], change)
            carry(by_slot[slot + 1 : used], change)
