"""Gathers the window's statistics for the next solve.

Most refits are tracked: they work from sums, whatever the window's length. A thorough one reads the samples.
"""

import numpy as np

from streamica.engine.conditioning.conditioner import Conditioner
from streamica.engine.events import EventLog
from streamica.engine.refit.policy import Thoroughness
from streamica.engine.refit.restart import Inheritance
from streamica.engine.refit.solver import thorough_arrays
from streamica.engine.window.likelihood import SlidingLikelihood
from streamica.engine.window.moments import SlidingMoments
from streamica.engine.window.slabs import SLABS, Window
from streamica.engine.window.whitening import SlidingWhitening, out_of_reach
from streamica.ica.jacobi.moments import layout
from streamica.ica.outliers import ruling_episodes, with_echoes
from streamica.ica.whitening import Whitening
from streamica.records import Model
from streamica.settings import Settings

# M costs n⁴ a sample. With refinement, JO is rarely needed, so M stops paying sooner.
_MOST_SIGNALS_WITH_REFINEMENT = 32
_MOMENT_BYTES = 96 * 2**20
_MOST_RESCREENED = 40_000  # samples


class Statistics:
    """The window's whitening, and the sums or samples that go with it."""

    def __init__(
        self,
        window: Window,
        settings: Settings,
        reports: EventLog,
        inherited: Model | None,
        conditioner: Conditioner,
    ) -> None:
        self.fitted = False  # the latest model belongs to this window
        self._window, self._settings, self._reports = window, settings, reports
        self._echo = conditioner.ringing
        self._whitening = SlidingWhitening(window, conditioner)
        self._moments = SlidingMoments(window)
        self._likelihood: SlidingLikelihood | None = None
        self._inheritance = Inheritance(inherited) if inherited else None
        self._thoroughness = Thoroughness(window)
        self._used = np.ones(0, bool)
        self._epoch = 0  # tells a model of this window from one that was in flight when it started over

    @property
    def whitening(self) -> Whitening | None:
        return self._whitening.latest

    @property
    def variances(self) -> np.ndarray:
        return self._whitening.variances

    def start_over(self) -> None:
        """The channels or the mixing are no longer those of the latest model."""
        self._whitening.latest = None
        self._disown_model()

    def update(self, used: np.ndarray) -> Whitening | None:
        """Renew the whitening if that is due, and return it if so."""
        self._used = used
        return self._whiten() if self._whitening.due and used.any() else None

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
            self.fitted = True
            self._thoroughness.note_solved()
            self._likelihood = self._likelihood or SlidingLikelihood(window, model)
            arrays = heir.blend(self._tracked(model))
        else:
            self._inheritance = None
            arrays = self._tracked(model) if model and not self._needs_thorough(model) else self._thorough()
        return arrays | {"full": np.array(window.full), "epoch": np.array(self._epoch)}

    def _needs_thorough(self, model: Model) -> bool:
        if not self.fitted or self._settings.solver == "labica":
            return True
        return self._thoroughness.is_due(model) if self._settings.refine else not self._keeps_moments()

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
        elif not wanted:
            self._moments.keep_up()
        if self._likelihood and self.whitening:
            arrays["sphered_patterns"] = self.whitening.sphered_patterns
            arrays["likelihood"] = self._likelihood.total(model, centre)
        return arrays | {"covariance": covariance, "count": np.array(self._window.count)}

    def _thorough(self) -> dict[str, np.ndarray]:
        window = self._window
        whitening = self._whiten()
        signals = window.whitened(whitening)
        # A glitch among the first samples had nothing to be screened against. Now it has.
        if self._settings.robust and not window.full and window.count < _MOST_RESCREENED:
            glitches = with_echoes(ruling_episodes(signals), self._echo)
            if 0 < glitches.sum() < window.count / 2:
                self._reports.count("glitch", int(glitches.sum()))
                sound = window.latest(window.count)[~glitches]
                window.forget_before(window.taken)
                window.append(sound)
                return self._thorough()
        self._thoroughness.note_solved()
        return thorough_arrays(whitening, signals, window.mean_and_covariance()[1])

    def _whiten(self) -> Whitening:
        before, now = self.whitening, self._whitening.renew(self._used)
        if before and out_of_reach(before, now):
            self._disown_model()
        return now

    def _disown_model(self) -> None:
        self._epoch += 1
        self.fitted, self._likelihood = False, None
        if self._window.taken:
            self._inheritance = None
