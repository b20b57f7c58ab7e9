"""Chooses the next refit's route, and gathers what it needs from the window."""

from dataclasses import replace

import numpy as np

from streamica.engine.conditioning.conditioner import Conditioner
from streamica.engine.refit.policy import RefitPolicy
from streamica.engine.refit.restart import Restart
from streamica.engine.window.bounds import BoundTracker
from streamica.engine.window.likelihood import SlidingLikelihood
from streamica.engine.window.moments import SlidingMoments
from streamica.engine.window.resting import RestingSources
from streamica.engine.window.slabs import Slab, Window
from streamica.engine.window.whitening import SlidingWhitening, out_of_reach
from streamica.ica.fit import is_degenerate
from streamica.ica.jacobi.sizes import keeps_sample_matrix
from streamica.ica.projection import project
from streamica.ica.rank import EXCERPT
from streamica.ica.spectra import frame_length
from streamica.ica.whitening import Whitening
from streamica.records import Model, Snapshot
from streamica.records.refit import LikelihoodSums, Review, WindowSamples, WindowSummary
from streamica.settings import Settings

_YOUNG_SLABS = 2
# Among very many pairs, some sample is large in both of one by chance, and would rule a short excerpt.
_EXCERPT_A_COMPONENT = 64


class Gatherer:
    """Keeps the window's whitening and sums, and makes each refit's snapshot from them."""

    def __init__(
        self,
        window: Window,
        settings: Settings,
        policy: RefitPolicy,
        restored: Model | None,
        conditioner: Conditioner,
    ) -> None:
        self.fitted = False  # the latest model belongs to this window
        self._window, self._settings, self._policy = window, settings, policy
        self._whitening = SlidingWhitening(window, conditioner, settings)
        self._moments = SlidingMoments(window, settings.refine)
        self._likelihood: SlidingLikelihood | None = None
        self._bounds = BoundTracker(window)
        self._resting = RestingSources(window)
        self._restart = Restart(restored) if restored else None
        self._used = np.ones(0, bool)
        self._newest: Slab | None = None  # at the last `update`
        self._frame = 0  # of the cells
        self._generation = 0  # tells a model of this window from one that was in flight when it started over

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

    def update(self, used: np.ndarray, model: Model | None) -> Whitening | None:
        """Renew the whitening if that is due, and return it if so."""
        self._used, window = used, self._window
        if not used.any():
            return None
        slab_began, self._newest = window.slabs[-1] is not self._newest, window.slabs[-1]
        whitening = (
            self._whiten(recount=False) if self._whitening.is_due(slab_began and window.full) else None
        )
        if slab_began and model and self.fitted:
            self._resting.review(model)
        return whitening

    def adopt(self, model: Model) -> bool:
        """Returns whether `model` was solved from this window."""
        if model.state == "stale" or model.resume.generation != self._generation:
            return False
        if self.whitening is None or self.whitening.whitener.shape != model.unmixing.shape:
            return False
        self.fitted = True
        if not model.resume.tracked:
            self._likelihood = None
        return True

    def gather(
        self, blank: Snapshot, level: np.ndarray | None, baseline: np.ndarray, changed: bool
    ) -> Snapshot:
        """`blank` with its route and statistics. `level` is the raw mean, where it is not the window's."""
        model, window, restart = blank.previous, self._window, self._restart
        centre, covariance = window.mean_and_covariance()
        summary = WindowSummary(
            window.count,
            covariance,
            centre if level is None else level,
            window.full,
            len(window.slabs) <= _YOUNG_SLABS and not restart,
            self._generation,
            baseline,
        )
        if restart and model and not window.full:
            filling = bool(self.whitening and restart.can_fill(self.whitening, self._settings))
            if restart.outweighs(window.count, filling):
                if not filling:
                    return blank
                self.fitted = True
                self._policy.note_full_solve()
                return restart.filled(self._by_likelihood(blank, summary, centre, review=False))
        self._restart = None
        tracked = self._tracked(blank, summary, centre, model) if model and self.fitted else None
        return tracked or self._by_samples(blank, summary, changed)

    def _tracked(
        self, blank: Snapshot, summary: WindowSummary, centre: np.ndarray, model: Model
    ) -> Snapshot | None:
        """For one step from `model`; or None, if it is time for a full solve."""
        settings, rows = self._settings, model.standardised.unmixing
        if settings.solver == "labica":
            step = self._bounds.step(model, centre, summary.covariance) if settings.refine else None
            return None if step is None else replace(blank, route="bounds", window=summary, bound_step=step)
        if self._policy.full_solve_is_due(model, self._frame):
            return None
        review = self._policy.review_is_due()
        if review and (is_degenerate(rows @ summary.covariance @ rows.T) or self._cells_begin_or_end(model)):
            return None
        if settings.refine:
            return self._by_likelihood(blank, summary, centre, review)
        if not (self.whitening and keeps_sample_matrix(len(rows), False, self._frame)):
            return None
        moments = self._moments.sums(self.whitening, centre, self._frame)
        return replace(blank, route="moments", window=summary, moments=moments)

    def _by_likelihood(
        self, blank: Snapshot, summary: WindowSummary, centre: np.ndarray, review: bool
    ) -> Snapshot:
        model, whitening = blank.previous, self.whitening
        assert model and model.resume.scores and whitening
        scores, self._frame = model.resume.scores, model.resume.scores.frame
        self._likelihood = self._likelihood or SlidingLikelihood(self._window, model, scores)
        sums, moments, checks = self._likelihood.total(model, scores, centre), None, None
        if review:
            moments = self._moments.sums(whitening, centre, scores.frame)
            checks = Review(
                *self._likelihood.products_by_slab(),
                whitening.dewhitener @ whitening.whitener if len(whitening.remainder) else None,
                self._latest(model.standardised.unmixing) if moments.of_samples is None else None,
            )
        else:
            self._moments.keep_up()
        likelihood = LikelihoodSums(sums, self._likelihood.carried, whitening.sphered_patterns, checks)
        return replace(blank, route="likelihood", window=summary, likelihood=likelihood, moments=moments)

    def _by_samples(self, blank: Snapshot, summary: WindowSummary, changed: bool) -> Snapshot:
        whitening = self._whiten(recount=True)
        signals, indices = self._window.whitened(whitening)
        self._policy.note_full_solve()
        self._bounds.note_full_solve()
        moments = None
        if self._settings.solver == "jacobi":
            self._frame = (
                0 if self._settings.as_published else frame_length(signals) or self._frame * self.fitted
            )
            moments = self._moments.sums(whitening, whitening.mean, self._frame)
        samples = for_full_solve(whitening, signals, indices, self._frame, changed)
        summary = replace(summary, generation=self._generation)
        return replace(blank, route="samples", window=summary, samples=samples, moments=moments)

    def _cells_begin_or_end(self, model: Model) -> bool:
        """Whether the order of the samples has begun to tell something, or has long ceased to."""
        has_cells = bool(self._frame)
        if self._settings.as_published or not self._policy.probe_is_due(has_cells):
            return False
        frame = frame_length(self._latest(model.standardised.unmixing))
        if changed := bool(frame) != has_cells:
            self._frame = frame
        return changed

    def _latest(self, unmixing: np.ndarray) -> np.ndarray:
        assert self.whitening
        length = max(EXCERPT, _EXCERPT_A_COMPONENT * len(unmixing))
        return project(self._window.latest(length), self.whitening.mean, unmixing)

    def _whiten(self, recount: bool) -> Whitening:
        before, now = self.whitening, self._whitening.renew(self._used, recount)
        if before and out_of_reach(before, now):
            self._disown_model()
        return now

    def _disown_model(self) -> None:
        self._generation += 1
        self.fitted, self._likelihood = False, None
        if self._window.taken:
            self._restart = None


def for_full_solve(
    whitening: Whitening, signals: np.ndarray, indices: np.ndarray, frame: int, after_change: bool = False
) -> WindowSamples:
    matrices = whitening.whitener, whitening.dewhitener
    return WindowSamples(signals, indices, *matrices, frame, whitening.noise, whitening.coarse, after_change)
