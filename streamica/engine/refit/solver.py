"""From one snapshot to one model. It keeps no state, so any process can run it.

Every snapshot holds the window's `count`, `centre` and `covariance`. Beside them it has either
- `signals`, the whitened samples, with their `whitener` and `dewhitener`, for a thorough solve; or
- `moments` in the frame of `frame_mean` and `dewhitener`, or `likelihood` sums, or both, for a tracked one.
A snapshot with no arrays means that the window has learnt nothing that can be trusted since the last.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamica.artefacts import labelling
from streamica.engine.refit.identity import identify, next_id
from streamica.ica.fit import Plan, fit_white
from streamica.ica.jacobi.contrasts import contrast_from
from streamica.ica.jacobi.moments import moment_matrix
from streamica.ica.jacobi.sweeps import any_pair_mixed, warm_ijo
from streamica.ica.labica import fit as labica
from streamica.ica.likelihood.score_functions import fit_blends, mirror_blends
from streamica.ica.likelihood.tracking import shape_sums_in, track
from streamica.ica.quality import kurtosis_quality_db, score_quality_db
from streamica.ica.whitening import Whitening, nearest_rotation, sphering, unit_rows_and_patterns
from streamica.records import Event, Model, ModelState, Snapshot, Solution

GOOD_DB = 10.0  # a model is good when a quarter of its components reach this; real EEG never has them all
_THOROUGH_STEPS = 12  # tracked refits go on from there


class _Answer(NamedTuple):
    unmixing: np.ndarray
    quality_db: np.ndarray
    resume: dict[str, np.ndarray]


def thorough_arrays(
    whitening: Whitening, signals: np.ndarray, covariance: np.ndarray
) -> dict[str, np.ndarray]:
    """The arrays of a snapshot for a thorough solve of `signals`, which `whitening` gave."""
    return {
        "signals": signals,
        "whitener": whitening.whitener,
        "dewhitener": whitening.dewhitener,
        "centre": whitening.mean,
        "covariance": covariance,
        "count": np.array(signals.shape[1]),
    }


@np.errstate(all="ignore")
def solve(snapshot: Snapshot, max_steps: int = _THOROUGH_STEPS) -> Solution:
    """The next model. If there is none to be had, the last one stays, marked stale."""
    if not snapshot.arrays:
        return _keep_previous(snapshot, ())
    try:
        model = labelling.label(_solve(snapshot, max_steps), snapshot)
    except (ArithmeticError, ValueError) as error:  # LinAlgError is a ValueError
        failure = Event("solve_failed", snapshot.end, f"the refit failed, so the last model stays: {error}")
        return _keep_previous(snapshot, (failure,))
    return Solution(model, _state_events(model, snapshot.previous))


def _solve(snapshot: Snapshot, max_steps: int) -> Model:
    arrays, previous = snapshot.arrays, snapshot.previous
    thorough = "signals" in arrays or previous is None
    if previous is None or thorough:
        answer = _from_samples(snapshot, max_steps)
    else:
        answer = (_from_likelihood if "likelihood" in arrays else _from_moments)(snapshot, previous)
    unmixing, mixing = unit_rows_and_patterns(answer.unmixing, arrays["covariance"])
    if not math.isfinite(np.vdot(unmixing.T, mixing) + answer.quality_db.dot(answer.quality_db)):
        raise ArithmeticError("the result was not finite")
    resume = answer.resume | {key: arrays[key] for key in ("epoch", "baseline") if key in arrays}
    quality = answer.quality_db
    if previous and not thorough:
        ids, unused_id = previous.ids, next_id(previous)
    else:
        identity = identify(unmixing, mixing, arrays["covariance"], previous, bool(arrays.get("restarted")))
        unmixing, mixing = identity.arrange(unmixing), identity.arrange(mixing.T).T
        ids, unused_id, quality = identity.ids, identity.next_id, quality[identity.order]
        if "blends" in resume:
            resume["blends"] = mirror_blends(resume["blends"][identity.order], identity.signs)
    return Model(
        version=previous.version + 1 if previous else 1,
        valid_from=snapshot.end,
        channels=snapshot.info.channels,
        ids=ids,
        mean=arrays["mean"],
        unmixing=unmixing,
        mixing=mixing,
        state=_state(quality, bool(arrays["full"])),
        quality_db=quality,
        window_samples=int(arrays["count"]),
        labels=("",) * len(ids),
        resume=resume | {"next_id": np.array(unused_id), "thorough": np.array(thorough)},
    )


def _from_samples(snapshot: Snapshot, max_steps: int) -> _Answer:
    arrays, settings, previous = snapshot.arrays, snapshot.settings, snapshot.previous
    whitener, dewhitener = arrays["whitener"], arrays["dewhitener"]
    start = previous.unmixing if previous else None
    if previous and arrays.get("restarted"):  # the old filters are void, but most patterns may still hold
        start = nearest_rotation((whitener @ previous.mixing).T) @ whitener
    whitening = Whitening(arrays["centre"], whitener, dewhitener, whitener[:0])
    if settings.solver == "labica":
        usable = start is not None and len(start) == len(whitener) and not arrays.get("restarted")
        fit = labica.fit_white(
            whitening, arrays["signals"], labica.Plan(refine=settings.refine), start if usable else None
        )
        return _Answer(fit.unmixing, fit.quality_db, {})
    plan = Plan(contrast_from(settings.contrast), "auto", settings.robust, settings.refine, max_steps)
    fit = fit_white(whitening, arrays["signals"], plan, start)
    if fit.shape_sums is None:
        return _Answer(fit.unmixing, fit.quality_db, {})
    return _Answer(
        fit.unmixing,
        fit.quality_db,
        {"blends": fit_blends(fit.shape_sums, int(arrays["count"]))[0], "unrest": np.array(0.0)},
    )


def _from_moments(snapshot: Snapshot, previous: Model) -> _Answer:
    """Warm-started IJO."""
    arrays, count = snapshot.arrays, int(snapshot.arrays["count"])
    white = sphering(previous.unmixing @ arrays["covariance"] @ previous.unmixing.T) @ previous.unmixing
    matrix, start = _in_frame(arrays, white)
    # The angles' own sampling error is about 2 / sqrt(count).
    rows, kurtosis = warm_ijo(
        matrix, start, contrast_from(snapshot.settings.contrast), 0.5 / math.sqrt(count)
    )
    rotation = rows[:, :-1] @ np.linalg.inv(start[:, :-1])
    return _Answer(rotation @ white, kurtosis_quality_db(kurtosis, count), {})


def _from_likelihood(snapshot: Snapshot, previous: Model) -> _Answer:
    """One Newton step. Small turns are better left to it; IJO only tells if it is on the wrong peak."""
    arrays, count = snapshot.arrays, int(snapshot.arrays["count"])
    sums, covariance = arrays["likelihood"], arrays["covariance"]
    unmixing, unrest = track(sums, count, covariance, previous.unmixing, arrays["sphered_patterns"])
    shape_sums = shape_sums_in(sums)
    blends, information = fit_blends(shape_sums, count)
    resume = {"blends": blends, "unrest": np.array(unrest), "likelihood": sums, "covariance": covariance}
    if "moments" in arrays:
        contrast = contrast_from(snapshot.settings.contrast)
        resume["stuck"] = np.array(any_pair_mixed(*_in_frame(arrays, previous.unmixing), contrast, count))
    elif "stuck" in previous.resume:
        resume["stuck"] = previous.resume["stuck"]
    return _Answer(unmixing, score_quality_db(information, shape_sums, count), resume)


def _in_frame(arrays: dict[str, np.ndarray], unmixing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """M, and `unmixing` as rows over M's signals: the frame and its constant coordinate."""
    to_frame = np.column_stack([arrays["dewhitener"], arrays["frame_mean"] - arrays["centre"]])
    return moment_matrix(arrays["moments"], len(unmixing) + 1), unmixing @ to_frame


def _state(quality_db: np.ndarray, window_is_full: bool) -> ModelState:
    if 4 * np.count_nonzero(quality_db >= GOOD_DB) >= len(quality_db):
        return "good"
    return "undetermined" if window_is_full else "warming_up"


def _keep_previous(snapshot: Snapshot, events: tuple[Event, ...]) -> Solution:
    previous = snapshot.previous
    if previous is None or previous.state == "stale":
        return Solution(None, events)
    model = replace(previous, version=previous.version + 1, valid_from=snapshot.end, state="stale")
    return Solution(model, events + _state_events(model, previous))


def _state_events(model: Model, previous: Model | None) -> tuple[Event, ...]:
    if previous and previous.state == model.state:
        return ()
    return (Event("state", model.valid_from, f"the model is {model.state.replace('_', ' ')}"),)
