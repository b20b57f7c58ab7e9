"""Decides which of the window's statistics the next solve gets.

Most refits are tracked: they work from sums, whatever the window's length. A thorough one reads the samples.
It comes when there is no model to continue from, when a young window has doubled, and when IJO finds a
pair that the tracked model has left mixed.
"""

import numpy as np

from streamica.engine.conditioning import Conditioner
from streamica.engine.inheritance import Inheritance
from streamica.engine.reports import Reports
from streamica.engine.sliding_likelihood import SlidingLikelihood
from streamica.engine.sliding_moments import SlidingMoments
from streamica.engine.solver import thorough_arrays
from streamica.engine.window import SLABS, Slab, Window
from streamica.ica.moments import layout
from streamica.ica.outliers import ruling_episodes, with_echoes
from streamica.ica.whitening import Whitening, whiten_covariance
from streamica.records import Model
from streamica.settings import Settings

# M costs n⁴ a sample. With refinement, JO is rarely needed, so M stops paying sooner.
_MOST_SIGNALS_WITH_REFINEMENT = 32
_MOMENT_BYTES = 96 * 2**20
_YOUNG = 60  # samples a component: below this, the window is solved afresh as it grows
_WELL_FOUND_DB = 15.0
# In windows since the last thorough solve, before a pair that IJO finds mixed brings another.
_LEAST_PATIENCE, _MOST_PATIENCE = 0.5, 8.0
_COLLAPSE = 10.0  # as a ratio of variances


class Statistics:
    """The window's whitening, and the sums or samples that go with it."""

    def __init__(
        self,
        window: Window,
        settings: Settings,
        reports: Reports,
        inherited: Model | None,
        conditioner: Conditioner,
    ) -> None:
        self.whitening: Whitening | None = None  # a recent one, over all channels
        self.variances = np.full(window.channels, np.inf)  # of the channels in use
        self.fitted = False  # the latest model belongs to this window
        self._window, self._settings, self._reports = window, settings, reports
        self._conditioner = conditioner
        self._moments = SlidingMoments(window)
        self._likelihood: SlidingLikelihood | None = None
        self._inheritance = Inheritance(inherited) if inherited else None
        self._used = np.ones(0, bool)
        self._oldest: Slab | None = None  # the window's, when it was last whitened
        self._whitened_at = self._thorough_at = self._thorough_count = 0
        self._epoch = 0
        self._patience = _LEAST_PATIENCE

    def start_over(self) -> None:
        """The channels, the rank or the mixing are no longer those of the latest model."""
        self._epoch += 1
        self.fitted = False
        self.whitening = self._likelihood = None
        if self._window.taken:
            self._inheritance = None

    def update(self, used: np.ndarray) -> Whitening | None:
        """Renew the whitening when the window has moved on enough to matter, and return it if so."""
        self._used = used
        window = self._window
        grown = window.taken - self._whitened_at > window.count / 12
        due = not self.whitening or grown or window.slabs[0] is not self._oldest
        return self._whiten() if due and used.any() else None

    def adopt(self, model: Model) -> bool:
        """Returns whether `model` was solved from this window."""
        if model.state == "stale" or model.resume.get("epoch") != self._epoch:
            return False
        if self.whitening is None or self.whitening.whitener.shape != model.unmixing.shape:
            return False
        self.fitted = True
        if "blends" in model.resume and (model.resume["thorough"] or not self._likelihood):
            self._likelihood = SlidingLikelihood(self._window, model)
        return True

    def gather(self, model: Model | None) -> dict[str, np.ndarray]:
        """The arrays of a snapshot that continues from `model`. None at all, if that should stay as it is."""
        window, heir = self._window, self._inheritance
        blended = bool(heir and self.whitening and heir.can_blend(self.whitening, self._settings))
        if heir and model and not window.full and heir.outweighs(window.count, blended):
            if not blended:
                return {}
            self.fitted, self._thorough_count = True, window.count
            self._likelihood = self._likelihood or SlidingLikelihood(window, model)
            arrays = heir.blend(self._tracked(model))
        else:
            self._inheritance = None
            arrays = self._tracked(model) if model and not self._needs_thorough(model) else self._thorough()
        return arrays | {"full": np.array(window.full), "epoch": np.array(self._epoch)}

    def _needs_thorough(self, model: Model) -> bool:
        window = self._window
        if not self.fitted or self._settings.solver == "labica":
            return True
        if not self._settings.refine:
            return not self._keeps_moments()
        if window.count < _YOUNG * len(model.ids) and not window.full:
            # Often where that is cheap.
            return window.count >= min(2, 1.1 + len(model.ids) / 200) * self._thorough_count
        stuck = bool(model.resume.get("stuck"))
        overdue = stuck and window.taken - self._thorough_at >= self._patience * window.count
        doubled = window.count >= 2 * self._thorough_count and model.quality_db.min() < _WELL_FOUND_DB
        if "stuck" in model.resume and not stuck:
            self._patience = _LEAST_PATIENCE
        elif stuck and (overdue or doubled):
            # On real signals the two criteria can disagree for good, so ask ever less often.
            self._patience = min(2 * self._patience, _MOST_PATIENCE)
        return bool(overdue or doubled)

    def _keeps_moments(self) -> bool:
        count = len(self.whitening.whitener) if self.whitening else 0
        if self._settings.refine:
            return count <= _MOST_SIGNALS_WITH_REFINEMENT
        return count < 100 and layout(count + 1).size * 4 * SLABS <= _MOMENT_BYTES

    def _tracked(self, model: Model) -> dict[str, np.ndarray]:
        centre, covariance = self._window.mean_and_covariance()
        arrays = {"centre": centre}
        # Beside the likelihood, IJO runs whenever M has changed enough to say something new.
        wanted = not self._likelihood or self._moments.whitening is not self.whitening
        if self.whitening and wanted and self._keeps_moments():
            packed, frame = self._moments.packed(self.whitening)
            arrays |= {"moments": packed, "frame_mean": frame.mean, "dewhitener": frame.dewhitener}
        if self._likelihood and self.whitening:
            arrays["sphered_patterns"] = self.whitening.sphered_patterns
            arrays["likelihood"] = self._likelihood.total(model, centre)
        return arrays | {"covariance": covariance, "count": np.array(self._window.count)}

    def _thorough(self) -> dict[str, np.ndarray]:
        window = self._window
        whitening = self._whiten()
        signals = window.whitened(whitening)
        # A glitch among the first samples had nothing to be screened against. Now it has.
        if self._settings.robust and not window.full and window.count < 40_000:
            glitches = with_echoes(ruling_episodes(signals), self._conditioner.ringing)
            if 0 < glitches.sum() < window.count / 2:
                self._reports.count("glitch", int(glitches.sum()))
                sound = window.latest(window.count)[~glitches]
                window.forget_before(window.taken)
                window.append(sound)
                return self._thorough()
        self._thorough_at, self._thorough_count = window.taken, window.count
        return thorough_arrays(whitening, signals, window.mean_and_covariance()[1])

    def _whiten(self) -> Whitening:
        centre, covariance = self._window.mean_and_covariance()
        used, before = self._used, self.whitening
        sizes = np.abs(self._conditioner.raw_mean) + np.sqrt(np.abs(covariance.diagonal()))
        rounding = sizes * np.finfo(np.float32 if self._conditioner.single_precision else np.float64).eps
        rank = len(before.whitener) if before else None
        whitening = whiten_covariance(centre[used], covariance[used][:, used], rounding[used], rank)
        if not used.all():
            whitening = whitening.spread_over(used, centre)
        if before and _out_of_reach(before, whitening):
            self.start_over()
        self.whitening, self._whitened_at, self._oldest = whitening, self._window.taken, self._window.slabs[0]
        self.variances = np.where(used & (covariance.diagonal() > 0), covariance.diagonal(), np.inf)
        return whitening


def _out_of_reach(before: Whitening, now: Whitening) -> bool:
    """Whether the rank has changed, or a direction has all but emptied, as when a transient leaves."""
    shrunk = now.whitener @ before.dewhitener
    return len(now.whitener) != len(before.whitener) or bool(
        np.vdot(shrunk, shrunk) > 1.2 * len(shrunk) + _COLLAPSE
    )
