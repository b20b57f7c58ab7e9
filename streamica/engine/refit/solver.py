"""From one snapshot to one model, by the route that it names. No state is kept, so any process can run it."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamica.artefacts import labelling
from streamica.engine.refit.identity import identify, steady_spreads
from streamica.ica.fit import fit_white
from streamica.ica.jacobi.contrasts import contrast_from
from streamica.ica.jacobi.moments import pair_moments, pair_moments_of_samples
from streamica.ica.jacobi.rotation import Sweeps
from streamica.ica.jacobi.sweeps import any_pair_mixed, warm_ijo
from streamica.ica.jacobi.window_moments import Moments
from streamica.ica.labica import fit as labica
from streamica.ica.likelihood.cell_variances import band_weights
from streamica.ica.likelihood.quality import dispersion_of, score_quality_db
from streamica.ica.likelihood.score_functions import mirror_coefficients
from streamica.ica.likelihood.sums import parts_of, refit_scores
from streamica.ica.likelihood.tracking import track
from streamica.ica.whitening import Whitening, nearest_rotation, sphering, unit_rows_and_patterns
from streamica.records import Event, Model, ModelState, Snapshot, Solution
from streamica.records.refit import WindowSummary
from streamica.records.solver_state import Scores, SolverState, WindowSums

GOOD_DB = 10.0  # a model is good when a quarter of its components reach this; real EEG never has them all
_REFITS_A_SCORE = 4  # where each adds little to the window, the scores and the quality hardly move
_FULL_SOLVE_STEPS = 12  # tracked refits go on from there


class _Answer(NamedTuple):
    unmixing: np.ndarray
    quality_db: np.ndarray
    scores: Scores | None = None
    dispersion: np.ndarray | None = None
    pair_mixed: bool | None = None
    sums: WindowSums | None = None


@np.errstate(all="ignore")
def solve(snapshot: Snapshot, max_steps: int = _FULL_SOLVE_STEPS) -> Solution:
    """The next model. If there is none to be had, the last one stays, marked stale."""
    if snapshot.route == "hold" or not snapshot.window:
        return _keep_previous(snapshot, ())
    try:
        model = labelling.label(_solve(snapshot, snapshot.window, max_steps), snapshot)
    except (ArithmeticError, ValueError) as error:  # LinAlgError is a ValueError
        failure = Event("solve_failed", snapshot.end, f"the refit failed, so the last model stays: {error}")
        return _keep_previous(snapshot, (failure,))
    return Solution(model, _state_events(model, snapshot.previous))


def _solve(snapshot: Snapshot, window: WindowSummary, max_steps: int) -> Model:
    previous, tracked = snapshot.previous, snapshot.route != "samples"
    if previous and tracked:
        step = _by_likelihood if snapshot.route == "likelihood" else _by_moments
        answer = step(snapshot, window, previous)
    else:
        answer = _by_samples(snapshot, max_steps)
    unmixing, mixing = unit_rows_and_patterns(answer.unmixing, window.covariance)
    if not math.isfinite(np.vdot(unmixing.T, mixing) + answer.quality_db.dot(answer.quality_db)):
        raise ArithmeticError("the result was not finite")
    _, quality, scores, dispersion, pair_mixed, sums = answer
    if previous and tracked:
        ids, next_id = previous.ids, previous.resume.next_id
    else:
        changed = bool(snapshot.samples and snapshot.samples.after_change)
        identity = identify(unmixing, mixing, window.covariance, previous, changed)
        unmixing, mixing = identity.arrange(unmixing), identity.arrange(mixing.T).T
        ids, next_id, order = identity.ids, identity.next_id, identity.order
        quality = quality[order]
        if scores and dispersion is not None:
            coefficients = mirror_coefficients(scores.coefficients[order], identity.signs)
            weights = scores.sample_weights[order]
            scores = replace(
                scores, coefficients=coefficients, spectra=scores.spectra[order], sample_weights=weights
            )
            dispersion = dispersion[order]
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
        state=_state(quality, window.full),
        quality_db=quality,
        window_samples=window.count,
        labels=("",) * len(ids),
        channel_status=snapshot.channel_status,
        resume=SolverState(
            next_id,
            window.generation,
            spreads,
            tracked,
            pair_mixed,
            scores,
            dispersion,
            sums,
            window.change_baseline,
        ),
    )


def _by_samples(snapshot: Snapshot, max_steps: int) -> _Answer:
    """A full solve: sweeps on M and then likelihood steps, or LABICA."""
    samples, settings, previous = snapshot.samples, snapshot.settings, snapshot.previous
    assert samples
    whitener = samples.whitener
    start = previous.standardised.unmixing if previous else None
    if previous and samples.after_change:  # the old filters are void, but most patterns may still hold
        start = nearest_rotation((whitener @ previous.standardised.mixing).T) @ whitener
    whitening = Whitening(np.zeros(whitener.shape[1]), whitener, samples.dewhitener, whitener[:0])
    if settings.solver == "labica":
        usable = start is not None and len(start) == len(whitener) and not samples.after_change
        plan = labica.Plan(refine=settings.refine)
        fit = labica.fit_white(whitening, samples.signals, plan, start if usable else None)
    else:
        sweeps = Sweeps(contrast_from(settings.contrast), robust=settings.robust, coarse=settings.refine)
        moments = Moments.of_sums(snapshot.moments).over(whitener) if snapshot.moments else None
        steps, contest = max_steps * settings.refine, bool(snapshot.window and snapshot.window.full)
        fit = fit_white(
            whitening,
            samples.signals,
            sweeps,
            steps,
            start,
            samples.frame,
            samples.indices,
            samples.coarse,
            moments,
            contest,
        )
    return _Answer(fit.unmixing, fit.quality_db, fit.scores, fit.dispersion)


def _by_moments(snapshot: Snapshot, window: WindowSummary, previous: Model) -> _Answer:
    """Warm-started IJO, whose answer is published as it is."""
    assert snapshot.moments
    moments, contrast = Moments.of_sums(snapshot.moments), contrast_from(snapshot.settings.contrast)
    assert moments.of_samples is not None
    white = (
        sphering(previous.standardised.unmixing @ window.covariance @ previous.standardised.unmixing.T)
        @ previous.standardised.unmixing
    )
    start, cells = white @ moments.to_frame, moments.cells_under(white)
    # The angles' own sampling error is about 2 / sqrt(count).
    rows, kurtosis = warm_ijo(moments.of_samples, cells, start, contrast, 0.5 / math.sqrt(window.count))
    rotation = rows[:, :-1] @ np.linalg.inv(start[:, :-1])
    return _Answer(rotation @ white, moments.quality_db(kurtosis, cells, window.count))


def _by_likelihood(snapshot: Snapshot, window: WindowSummary, previous: Model) -> _Answer:
    """One Newton step. At a review, IJO tells whether that is climbing the wrong peak."""
    likelihood, state, count = snapshot.likelihood, previous.resume, window.count
    assert likelihood and state.scores and state.dispersion is not None
    sums, dispersion, pair_mixed = likelihood.sums, state.dispersion, state.pair_mixed
    unmixing, curvature = track(
        sums, count, window.covariance, previous.standardised.unmixing, likelihood.sphered_patterns
    )
    kept = WindowSums(sums, window.covariance, previous.standardised.mixing)
    if (
        not likelihood.review
        and previous.version % _REFITS_A_SCORE
        and snapshot.end - previous.valid_from < count / 30
    ):
        return _Answer(unmixing, previous.quality_db, state.scores, dispersion, pair_mixed, kept)
    scores, information = refit_scores(sums, state.scores, count)
    if (review := likelihood.review) and snapshot.moments:
        moments = Moments.of_sums(snapshot.moments)
        pair_mixed = _any_pair_mixed(snapshot, moments, previous.standardised.unmixing, review.excerpt, count)
        if moments.tiles:
            scores = replace(scores, band_weights=band_weights(*moments.by_range(unmixing), scores.frame))
            dispersion = dispersion_of(review.products, review.sizes, curvature, count)
        if review.subspace is not None:
            unmixing = unmixing @ review.subspace
    quality = score_quality_db(scores, information, parts_of(sums).shapes, curvature, dispersion, count)
    return _Answer(unmixing, quality, scores, dispersion, pair_mixed, kept)


def _any_pair_mixed(
    snapshot: Snapshot, moments: Moments, unmixing: np.ndarray, excerpt: np.ndarray | None, count: int
) -> bool:
    if moments.of_samples is not None:
        cubic, square = pair_moments(moments.of_samples, unmixing @ moments.to_frame)
    else:
        assert excerpt is not None
        (cubic, square), count = pair_moments_of_samples(excerpt), excerpt.shape[1]
    contrast = contrast_from(snapshot.settings.contrast)
    return any_pair_mixed(cubic, square, moments.cells_under(unmixing), contrast, count)


def _state(quality_db: np.ndarray, window_is_full: bool) -> ModelState:
    if 4 * np.count_nonzero(quality_db >= GOOD_DB) >= len(quality_db):
        return "good"
    return "undetermined" if window_is_full else "warming_up"


def _keep_previous(snapshot: Snapshot, events: tuple[Event, ...]) -> Solution:
    previous, statuses = snapshot.previous, snapshot.channel_status
    if not previous or (
        not snapshot.frozen and (previous.state, previous.channel_status) == ("stale", statuses)
    ):
        return Solution(None, events)
    model = snapshot.frozen or replace(previous, state="stale")
    model = replace(model, version=previous.version + 1, valid_from=snapshot.end, channel_status=statuses)
    return Solution(model, events + _state_events(model, previous))


def _state_events(model: Model, previous: Model | None) -> tuple[Event, ...]:
    if previous and previous.state == model.state:
        return ()
    return (Event("state", model.valid_from, f"the model is {model.state.replace('_', ' ')}"),)
