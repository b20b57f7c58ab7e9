"""One fit to an array of samples: whiten, rotate, refine."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import qr

from streamica.errors import InputError
from streamica.ica.jacobi.contrasts import Contrast, contrast_from
from streamica.ica.jacobi.moments import sample_moment_matrix
from streamica.ica.jacobi.sweeps import Rotated, Stopping, ijo, ijo_is_faster, jo
from streamica.ica.likelihood.climb import TOLERANCE, Climbed, climb, cost
from streamica.ica.likelihood.newton import prior_weight
from streamica.ica.likelihood.score_functions import fit_blends
from streamica.ica.outliers import limit_radius, whiten_without_glitches
from streamica.ica.quality import kurtosis_quality_db, score_quality_db
from streamica.ica.threads import both_cores
from streamica.ica.whitening import Whitening, nearest_rotation, sphering, whiten

MAX_IJO_COMPONENTS = 100  # M then takes 100 MB
MAX_STEPS = 200

_GOLDEN = (math.sqrt(5) - 1) / 2
# Finer turns are left to the likelihood, and so is all that follows a sweep with no large one.
_COARSE_ANGLE, _LAST_ANGLE = 0.025, 0.25
_CLEAR_GAIN = 0.002  # nats a component, for which an earlier answer is given up
_FOUND_DB = 9.0  # a start this good is within the likelihood's reach


@dataclass(frozen=True)
class Plan:
    """How to fit. The fields are those of `fit_jacobi`."""

    contrast: Contrast
    method: str = "auto"
    robust: bool = True
    refine: bool = True
    max_steps: int = MAX_STEPS
    min_angle: float | None = None
    max_sweeps: int | None = None

    def stopping(self, components: int, samples: int) -> Stopping:
        coarse = Stopping(_COARSE_ANGLE, 2 + 2 * math.isqrt(components), _LAST_ANGLE)
        usual = coarse if self.refine else Stopping.of_paper(components, samples)
        sweeps = self.max_sweeps or usual.sweeps
        return replace(usual, sweeps=sweeps) if self.min_angle is None else Stopping(self.min_angle, sweeps)


@dataclass(frozen=True, eq=False)
class Fit:
    """`(samples - mean) @ unmixing.T` gives unit-variance components."""

    mean: np.ndarray  # (n,)
    unmixing: np.ndarray  # (k, n)
    mixing: np.ndarray  # (n, k)
    iterations: int
    converged: bool
    residual: float  # the size of the last update, in the solver's own measure
    quality_db: np.ndarray  # (k,) each component's estimated signal-to-interference ratio
    shape_sums: np.ndarray | None = None  # what the refinement's score functions were fitted to


@both_cores()
def fit_jacobi(
    samples: np.ndarray,
    n_components: int | None = None,
    contrast: Any = "sica",
    method: str = "auto",
    robust: bool = True,
    refine: bool = True,
    start: np.ndarray | None = None,
    max_steps: int = MAX_STEPS,
    min_angle: float | None = None,
    max_sweeps: int | None = None,
) -> Fit:
    """Separate finite `samples`, from the earlier unmixing `start` if there is one.

    `min_angle` and `max_sweeps` override the stopping rule of the Jacobi sweeps, which without refinement is
    the paper's. `Fit.residual` is then the last sweep's largest angle; with refinement it is the last step's
    square as a share of the sampling variance.
    """
    contrast = contrast_from(contrast)
    if method not in ("auto", "jo", "ijo"):
        raise InputError(f"method {method!r} is not known. Use 'auto', 'jo' or 'ijo'.")
    if robust:
        whitening, signals, _ = whiten_without_glitches(samples, lambda sound: whiten(sound, n_components))
    else:
        whitening = whiten(samples, n_components)
        signals = whitening.apply(samples, np.float32).T
    if method == "ijo" and len(signals) > MAX_IJO_COMPONENTS:
        raise InputError(
            f"method 'ijo' takes up to {MAX_IJO_COMPONENTS} components, not {len(signals)}. Use 'jo'."
        )
    plan = Plan(contrast, method, robust, refine, max_steps, min_angle, max_sweeps)
    return fit_white(whitening, signals, plan, start)


def fit_white(whitening: Whitening, signals: np.ndarray, plan: Plan, start: np.ndarray | None = None) -> Fit:
    """Separate float32 `signals` (k, samples), which `whitening` gave."""
    count, length = signals.shape
    rows, stopping = starting_rotation(whitening, start), plan.stopping(count, length)
    # The likelihood needs only the right neighbourhood, which a part of the data finds for most rows.
    part = min(length, 1000 + 80 * count + count**2 // 4) if plan.refine else length
    rotated, quality = _rotate(signals, part, rows, plan, stopping)
    rows, weak = rotated.rows, np.flatnonzero(quality < _FOUND_DB)
    while part < length and len(weak) > 1 and start is None:
        part = min(length, 4 * part)
        again, quality = _rotate(signals, part, rows[weak], plan, stopping)
        rows[weak], weak = again.rows, weak[quality < _FOUND_DB]
    if not plan.refine:
        # The sweep limit is the paper's own rule; what it leaves matters only above its fixed threshold.
        converged = rotated.largest_angle <= max(stopping.min_angle, math.pi / 360)
        return _fit(whitening, rows, rotated.sweeps, converged, rotated.largest_angle, quality)
    earlier = None if start is None else start @ whitening.dewhitener
    best = _best_climb(signals, rows, earlier, whitening.sensor_axes, plan.max_steps)
    sums, converged = best.shape_sums, best.residual < TOLERANCE
    quality = score_quality_db(fit_blends(sums, length)[1], sums, length)
    return _fit(whitening, best.rows, rotated.sweeps + best.steps, converged, best.residual, quality, sums)


def _best_climb(
    signals: np.ndarray, rotated: np.ndarray, earlier: np.ndarray | None, axes: np.ndarray, max_steps: int
) -> Climbed:
    """An earlier answer is nearer the likelihood's peak than Jacobi's, unless that has found another."""
    count, length = signals.shape
    if earlier is None or earlier.shape != rotated.shape or np.linalg.cond(earlier) > 1e3:
        return climb(signals, rotated, axes, max_steps)
    earlier = earlier / np.linalg.norm(earlier, axis=1, keepdims=True)
    best = climb(signals, earlier, axes, max_steps)
    if np.abs(earlier @ rotated.T).max(axis=1).min() > 0.9:
        return best
    # The rival seldom wins, so it first has to on a part of the samples.
    trial = _spread(signals, 2000 + 100 * count)
    rival = climb(trial, rotated, axes, max_steps)
    judged, weight = _spread(signals, 2 * trial.shape[1]), prior_weight(best.shape_sums, length)
    gain = cost(judged, best.rows, axes, weight) - cost(judged, rival.rows, axes, weight)
    if gain < _CLEAR_GAIN * count:
        return best
    return rival if trial is signals else climb(signals, rival.rows, axes, max_steps)


def _spread(signals: np.ndarray, most: int) -> np.ndarray:
    """At most so many samples, from all over `signals`. Evenly spaced picks would alias periodic sources."""
    if most >= signals.shape[1]:
        return signals
    picks = np.arange(most) * _GOLDEN
    return signals.take(np.sort(((picks - np.floor(picks)) * signals.shape[1]).astype(np.intp)), axis=1)


def starting_rotation(whitening: Whitening, start: np.ndarray | None) -> np.ndarray:
    """The rotation nearest to an earlier unmixing, or else to the sensors, which is sphering."""
    count = len(whitening.whitener)
    wanted = whitening.dewhitener if start is None else start @ whitening.dewhitener
    wanted = wanted / np.maximum(np.linalg.norm(wanted, axis=1, keepdims=True), 1e-300)
    if len(wanted) > count:
        wanted = wanted[np.sort(qr(wanted.T, mode="r", pivoting=True)[1][:count])]
    return nearest_rotation(np.pad(wanted, ((0, count - len(wanted)), (0, 0))))


def _rotate(
    signals: np.ndarray, part: int, rows: np.ndarray, plan: Plan, stopping: Stopping
) -> tuple[Rotated, np.ndarray]:
    """Jacobi sweeps over `part` of the samples, from `rows`; and the quality that each row ends with."""
    count, length = len(rows), signals.shape[1]
    outputs = rows.astype(np.float32) @ _spread(signals, part)
    if plan.robust:
        limit_radius(outputs)
    if plan.robust or part < length:
        outputs -= outputs.mean(axis=1, keepdims=True)
        whitener = sphering((outputs @ outputs.T).astype(np.float64) / part, 1e-4)
        outputs, rows = whitener.astype(np.float32) @ outputs, whitener @ rows
    if plan.method == "ijo" or (plan.method == "auto" and ijo_is_faster(count, part)):
        rotated = ijo(sample_moment_matrix(outputs), np.eye(count), plan.contrast, stopping)
        outputs = rotated.rows.astype(np.float32) @ outputs
    else:
        rotated = jo(outputs, plan.contrast, stopping)
    outputs *= outputs
    kurtosis = np.einsum("kt,kt->k", outputs, outputs).astype(np.float64) / part - 3
    rows = rotated.rows @ rows
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return replace(rotated, rows=rows), kurtosis_quality_db(kurtosis, part)


def _fit(whitening: Whitening, rows: np.ndarray, *outcome: Any) -> Fit:
    return Fit(
        whitening.mean, rows @ whitening.whitener, whitening.dewhitener @ np.linalg.inv(rows), *outcome
    )
