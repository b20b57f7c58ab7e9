"""From one snapshot to one model, by the route that it names. No state is kept, so any process can run it."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamica.artefacts import labelling
from streamica.engine.refit.identity import Identity, identify, steady_spreads
from streamica.engine.refit.states import delay_is_told, state_events, state_of
from streamica.ica.fit import fit_white
from streamica.ica.jacobi.contrasts import contrast_from
from streamica.ica.jacobi.moments import pair_moments, pair_moments_of_samples
from streamica.ica.jacobi.rotation import Sweeps
from streamica.ica.jacobi.sweeps import any_pair_mixed, warm_ijo
from streamica.ica.jacobi.window_moments import COLOURED, Moments
from streamica.ica.labica import fit as labica
from streamica.ica.likelihood.quality import dispersion_of, score_quality_db
from streamica.ica.likelihood.score_functions import mirror_coefficients
from streamica.ica.likelihood.sums import parts_of, refit_scores
from streamica.ica.likelihood.tracking import track
from streamica.ica.quality import Quality, drift_crosstalk, quality_of
from streamica.ica.whitening import Whitening, nearest_rotation, sphering, unit_rows_and_patterns
from streamica.records import Event, Model, Snapshot, Solution
from streamica.records.artefacts import ArtefactState
from streamica.records.refit import WindowSummary
from streamica.records.solver_state import Interference, Scores, SolverState, WindowSums

_REFITS_A_SCORE = 4  # where each adds little to the window, the scores and the quality hardly move
_DRIFT_SLABS = 8  # the fewest whose means show drift
# The most in a stream's full solve; tracked refits go on from there. Spectra bring IJO so near the peak that
# more steps change no figure of the `realistic` benchmark.
_WHITE_STEPS, _COLOURED_STEPS = 12, 5


class _Answer(NamedTuple):
    """Rows in the order that a route found them, with what it hands on of the `SolverState`."""

    unmixing: np.ndarray
    quality: Quality | None  # None if the previous model's stands
    interference: Interference
    scores: Scores | None = None
    dispersion: np.ndarray | None = None
    pair_mixed: bool | None = None
    sums: WindowSums | None = None

    def arranged(self, identity: Identity) -> "_Answer":
        """Of a full solve."""
        order, scores, old = identity.order, self.scores, self.interference
        if scores:
            coefficients = mirror_coefficients(scores.coefficients[order], identity.signs)
            spectra, weights = scores.spectra[order], scores.sample_weights[order]
            scores = replace(scores, coefficients=coefficients, spectra=spectra, sample_weights=weights)
        return _Answer(
            identity.arrange(self.unmixing),
            self.quality and Quality(*np.array(self.quality)[:, order]),
            Interference(old.drift[order], old.misfit[order], old.noise[order], old.delayed),
            scores,
            None if self.dispersion is None else self.dispersion[order],
        )


@np.errstate(all="ignore")
def solve(snapshot: Snapshot, max_steps: int | None = None) -> Solution:
    """The next model. If there is none to be had, the last one stays, marked stale."""
    if snapshot.route == "hold" or not snapshot.window:
        return _keep_previous(snapshot, ())
    try:
        model = labelling.label(_solve(snapshot, snapshot.window, max_steps), snapshot)
    except (ArithmeticError, ValueError) as error:  # LinAlgError is a ValueError
        failure = Event("solve_failed", snapshot.end, f"the refit failed, so the last model stays: {error}")
        return _keep_previous(snapshot, (failure,))
    return Solution(model, state_events(model, snapshot.previous))


def _solve(snapshot: Snapshot, window: WindowSummary, max_steps: int | None) -> Model:
    previous, tracked = snapshot.previous, snapshot.route != "samples"
    if previous and tracked:
        step = {"likelihood": _by_likelihood, "moments": _by_moments, "bounds": _by_bounds}[snapshot.route]
        answer = step(snapshot, window, previous)
    else:
        answer = _by_samples(snapshot, max_steps)
    unmixing, mixing = unit_rows_and_patterns(answer.unmixing, window.covariance)
    if previous and tracked:
        ids, next_id = previous.ids, previous.resume.next_id
    else:
        changed = bool(snapshot.samples and snapshot.samples.after_change)
        identity = identify(unmixing, mixing, window.covariance, previous, changed)
        unmixing, mixing = identity.arrange(unmixing), identity.arrange(mixing.T).T
        ids, next_id, answer = identity.ids, identity.next_id, answer.arranged(identity)
    if answer.quality:
        state, quality = (
            state_of(answer.quality.determined_db, mixing, snapshot, window),
            answer.quality.total_db,
        )
    elif previous:
        state, quality = previous.state, previous.quality_db
    if not math.isfinite(np.vdot(unmixing.T, mixing) + quality.dot(quality)):
        raise ArithmeticError("the result was not finite")
    spreads = None
    if previous and not window.young:
        spreads = steady_spreads(
            previous, ids, window.covariance, (snapshot.end - previous.valid_from) / window.count
        )
        unmixing, mixing = unmixing * spreads[:, None], mixing / spreads
    return Model(
        version=previous.version + 1 if previous else 1,
        valid_from=snapshot.end,
        channels=snapshot.info.channels,
        ids=ids,
        mean=window.level,
        unmixing=unmixing,
        mixing=mixing,
        state=state,
        quality_db=quality,
        window_samples=window.count,
        labels=(previous and tracked and previous.labels) or ("",) * len(ids),
        channel_status=snapshot.channel_status,
        resume=SolverState(
            next_id,
            window.generation,
            spreads,
            tracked,
            answer.pair_mixed,
            answer.scores,
            answer.dispersion,
            answer.interference,
            delay_is_told(answer.interference, previous, window),
            answer.sums,
            window.change_baseline,
        ),
        artefacts=previous.artefacts if previous else ArtefactState(),
    )


def _by_samples(snapshot: Snapshot, max_steps: int | None) -> _Answer:
    """A full solve: sweeps on M and then likelihood steps, or LABICA."""
    samples, settings, previous = snapshot.samples, snapshot.settings, snapshot.previous
    assert samples
    whitener = samples.whitener
    start = previous.standardised.unmixing if previous else None
    if previous and samples.after_change:  # the old filters are void, but most patterns may still hold
        start = nearest_rotation((whitener @ previous.standardised.mixing).T) @ whitener
    whitening = Whitening(
        np.zeros(whitener.shape[1]), whitener, samples.dewhitener, whitener[:0], samples.noise, samples.coarse
    )
    if settings.solver == "labica":
        usable = start is not None and len(start) == len(whitener) and not samples.after_change
        plan = labica.Plan(refine=settings.refine)
        fit = labica.fit_white(whitening, samples.signals, plan, start if usable else None)
    else:
        sweeps = Sweeps(contrast_from(settings.contrast), robust=settings.robust, coarse=settings.refine)
        moments = Moments.of_sums(snapshot.moments).over(whitener) if snapshot.moments else None
        coloured = moments and moments.overlap() > COLOURED
        steps = (max_steps or (_COLOURED_STEPS if coloured else _WHITE_STEPS)) * settings.refine
        contest = bool(snapshot.window and snapshot.window.full)
        fit = fit_white(
            whitening,
            samples.signals,
            sweeps,
            steps,
            start,
            samples.frame,
            samples.indices,
            moments,
            contest,
        )
    return _Answer(fit.unmixing, fit.quality, fit.interference, fit.scores, fit.dispersion)


def _by_bounds(snapshot: Snapshot, window: WindowSummary, previous: Model) -> _Answer:
    """One step of LABICA, which is too small to change the quality."""
    assert snapshot.bound_step is not None and previous.resume.interference
    before = previous.standardised.unmixing
    return _Answer(before + snapshot.bound_step.dot(before), None, previous.resume.interference)


def _by_moments(snapshot: Snapshot, window: WindowSummary, previous: Model) -> _Answer:
    """Warm-started IJO, whose answer is published as it is."""
    assert snapshot.moments
    moments, contrast = Moments.of_sums(snapshot.moments), contrast_from(snapshot.settings.contrast)
    assert moments.of_samples is not None
    before = previous.standardised.unmixing
    white = sphering(before @ window.covariance @ before.T) @ before
    start, cells = white @ moments.to_frame, moments.cells_under(white)
    # The angles' own sampling error is about 2 / sqrt(count).
    rows, kurtosis = warm_ijo(moments.of_samples, cells, start, contrast, 0.5 / math.sqrt(window.count))
    unmixing = rows[:, :-1] @ np.linalg.inv(start[:, :-1]) @ white
    interference = _interference(snapshot, previous, moments, unmixing, cells)
    return _Answer(
        unmixing, quality_of(moments.quality_db(kurtosis, cells, window.count), interference), interference
    )


def _by_likelihood(snapshot: Snapshot, window: WindowSummary, previous: Model) -> _Answer:
    """One Newton step. At a review, IJO tells whether that is climbing the wrong peak."""
    likelihood, state, count = snapshot.likelihood, previous.resume, window.count
    assert likelihood and state.scores and state.interference and state.dispersion is not None
    sums, review, before = likelihood.sums, likelihood.review, previous.standardised
    unmixing, curvature = track(
        sums, likelihood.carried, count, window.covariance, before.unmixing, likelihood.sphered_patterns
    )
    kept = WindowSums(sums, window.covariance, before.mixing)
    scores, dispersion, interference, quality = state.scores, state.dispersion, state.interference, None
    pair_mixed = state.pair_mixed
    if review and snapshot.moments:
        moments = Moments.of_sums(snapshot.moments)
        cells = moments.cells_under(before.unmixing)
        pair_mixed = _any_pair_mixed(
            snapshot, moments, before.unmixing, cells, review.excerpt, snapshot.moments.samples
        )
        interference = _interference(snapshot, previous, moments, before.unmixing, cells)
        if moments.tiles:
            dispersion = dispersion_of(review.products, review.sizes, curvature, count)
        if review.subspace is not None:
            unmixing = unmixing @ review.subspace
    moved_on = snapshot.end - previous.valid_from > count / 30 or previous.state == "stale"
    if review or moved_on or not previous.version % _REFITS_A_SCORE:
        scores, information = refit_scores(sums, scores, count)
        sampling = score_quality_db(scores, information, parts_of(sums).shapes, curvature, dispersion, count)
        quality = quality_of(sampling, interference)
    return _Answer(unmixing, quality, interference, scores, dispersion, pair_mixed, kept)


def _interference(
    snapshot: Snapshot, previous: Model, moments: Moments, unmixing: np.ndarray, cells: np.ndarray
) -> Interference:
    """That of the last full solve, with what the window's sums can bring up to date."""
    known, sums, window = previous.resume.interference, snapshot.moments, snapshot.window
    assert known and sums and window
    if sums.means.shape[1] >= _DRIFT_SLABS:
        known = replace(known, drift=drift_crosstalk(unmixing @ sums.means, window.count))
    return moments.with_misfit(known, unmixing, cells)


def _any_pair_mixed(
    snapshot: Snapshot,
    moments: Moments,
    unmixing: np.ndarray,
    cells: np.ndarray,
    excerpt: np.ndarray | None,
    count: int,
) -> bool:
    if moments.of_samples is not None:
        cubic, square = pair_moments(moments.of_samples, unmixing @ moments.to_frame)
    else:
        assert excerpt is not None
        (cubic, square), count = pair_moments_of_samples(excerpt), excerpt.shape[1]
    return any_pair_mixed(cubic, square, cells, contrast_from(snapshot.settings.contrast), count)


def _keep_previous(snapshot: Snapshot, events: tuple[Event, ...]) -> Solution:
    previous, statuses = snapshot.previous, snapshot.channel_status
    if not previous or (
        not snapshot.frozen and (previous.state, previous.channel_status) == ("stale", statuses)
    ):
        return Solution(None, events)
    model = snapshot.frozen or replace(previous, state="stale")
    model = replace(model, version=previous.version + 1, valid_from=snapshot.end, channel_status=statuses)
    return Solution(model, events + state_events(model, previous))
