"""One fit to an array of samples: whiten, rotate, refine."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import qr

from streamica.errors import InputError
from streamica.ica.jacobi.contrasts import contrast_from
from streamica.ica.jacobi.rotation import Sweeps, off_the_saddle, rotate
from streamica.ica.jacobi.window_moments import COLOURED, Moments
from streamica.ica.likelihood.cell_variances import band_weights
from streamica.ica.likelihood.climb import Climbed, climb
from streamica.ica.likelihood.surface import Evidence
from streamica.ica.outliers import whiten_without_glitches
from streamica.ica.quality import Quality, interference_of, quality_of
from streamica.ica.rank import whiten_sources
from streamica.ica.spectra import CELL, frame_length, spectra
from streamica.ica.threads import both_cores
from streamica.ica.whitening import Whitening, least_variance, nearest_rotation, whiten
from streamica.records.solver_state import Interference, Scores

MAX_IJO_COMPONENTS = 100  # M then takes 100 MB
MAX_STEPS = 200

_AMPLE = 100  # samples a component
_SAME_PEAK = 0.9  # the correlation that every row must have with one of the others
_DEGENERATE = 0.02  # an eigenvalue of the outputs' correlations; real recordings keep above 0.15
_CLEAR_GAIN = 0.002  # nats a component, for which an earlier answer is given up


@dataclass(frozen=True, eq=False)
class Fit:
    """`(samples - mean) @ unmixing.T` gives unit-variance components."""

    mean: np.ndarray  # (n,)
    unmixing: np.ndarray  # (k, n)
    mixing: np.ndarray  # (n, k)
    iterations: int
    converged: bool
    residual: float  # the size of the last update, in the solver's own measure
    quality: Quality
    interference: Interference
    scores: Scores | None = None  # with `dispersion`, what the likelihood ended with
    dispersion: np.ndarray | None = None

    @property
    def quality_db(self) -> np.ndarray:
        return self.quality.total_db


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
        whitening, signals, indices = whiten_without_glitches(
            samples, lambda sound: whiten_sources(sound, n_components)
        )
    else:
        whitening = (
            whiten_sources(samples, n_components) if refine else whiten(samples).strongest(n_components)
        )
        signals, indices = whitening.apply(samples, np.float32).T, np.arange(len(samples))
    if method == "ijo" and len(signals) > MAX_IJO_COMPONENTS:
        raise InputError(
            f"method 'ijo' takes up to {MAX_IJO_COMPONENTS} components, not {len(signals)}. Use 'jo'."
        )
    sweeps = Sweeps(contrast, method, robust, coarse=refine, min_angle=min_angle, most=max_sweeps)
    frame = frame_length(signals) if robust or refine else 0
    return fit_white(whitening, signals, sweeps, max_steps if refine else 0, start, frame, indices)


def fit_white(
    whitening: Whitening,
    signals: np.ndarray,
    sweeps: Sweeps,
    max_steps: int,
    start: np.ndarray | None,
    frame: int,
    indices: np.ndarray,
    moments: Moments | None = None,
    contest: bool = False,
) -> Fit:
    """Separate float32 `signals` (k, samples), which `whitening` gave: sweeps, then likelihood steps.

    Cells are cut from frames of this length, if it is not 0. The samples' `indices` show where some are
    missing. A stream gives the `moments` that it has kept, and asks for a `contest` once its window is full.
    """
    count, length = signals.shape
    # A stream goes on to track all of its window, so a long and smooth one is climbed on half of it.
    stride = 2 if moments and moments.overlap() > COLOURED and length > _AMPLE * count else 1
    cells = np.empty((count, 0, CELL, 0), np.float32)
    if frame and (not moments or (max_steps and moments.tiles)):
        cut = spectra(signals, frame, indices, overlap=stride == 1)[0]
        cells = cut if cut.size else cells
    moments = moments or Moments.of_cells(cells)
    rotated, quality = rotate(signals, moments, starting_rotation(whitening, start), sweeps, start is None)
    if not max_steps:
        # The sweep limit is the paper's own rule; what it leaves matters only above its fixed threshold.
        converged = rotated.largest_angle <= max(sweeps.stopping(count, length).min_angle, math.pi / 360)
        outcome = rotated.sweeps, converged, rotated.largest_angle
        return _fit(whitening, signals, moments, rotated.rows, quality, *outcome)
    climbed = np.ascontiguousarray(signals[:, ::stride])
    # Weighed once, under white rows. Weights that followed the climb would let a band go ever further astray.
    weights = band_weights(*moments.by_range(rotated.rows), frame) if cells.size else np.empty(0, np.float32)
    evidence = Evidence(climbed, cells, weights, whitening.sensor_axes, whitening.coarse)
    earlier = None if start is None else start @ whitening.dewhitener
    best = _best_climb(evidence, rotated.rows, earlier, max_steps, contest or not moments.tiles)
    if not moments.tiles and (turned := off_the_saddle(signals, best.rows, sweeps)) is not None:
        best = _best_climb(evidence, turned, best.rows, max_steps, contest=True)
    outcome = rotated.sweeps + best.steps, best.converged, best.residual
    fit = _fit(whitening, signals, moments, best.rows, best.quality_db, *outcome)
    return replace(fit, scores=best.scores, dispersion=best.dispersion)


def _best_climb(
    evidence: Evidence, rotated: np.ndarray, earlier: np.ndarray | None, max_steps: int, contest: bool
) -> Climbed:
    """Climb from the sweeps' answer; or from an `earlier` one on the same peak, which is nearer its top.

    In a `contest`, the earlier one is given up only for a peak that proves higher.
    """
    count, length = evidence.signals.shape
    if earlier is None or earlier.shape != rotated.shape or is_degenerate(earlier @ earlier.T):
        return climb(evidence, rotated, max_steps)
    earlier = earlier / np.linalg.norm(earlier, axis=1, keepdims=True)
    if np.abs(earlier @ rotated.T).max(axis=1).min() > _SAME_PEAK:
        return climb(evidence, earlier, max_steps)
    if not contest:
        return climb(evidence, rotated, max_steps)
    best = climb(evidence, earlier, max_steps)
    # The rival seldom wins, so it first has to on a part of the samples.
    trial = evidence.thinned(2000 + 100 * count)
    rival = climb(trial, rotated, max_steps)
    judged = evidence.thinned(2 * trial.signals.shape[1])
    gain = judged.cost(best.rows, best.scores, length) - judged.cost(rival.rows, best.scores, length)
    if gain < _CLEAR_GAIN * count:
        return best
    return rival if trial is evidence else climb(evidence, rival.rows, max_steps)


def is_degenerate(covariance: np.ndarray) -> bool:
    """Whether outputs of this covariance are far more alike than any separation leaves them."""
    return least_variance(covariance) < _DEGENERATE


def starting_rotation(whitening: Whitening, start: np.ndarray | None) -> np.ndarray:
    """The rotation nearest to an earlier unmixing, or else to the sensors, which is sphering."""
    count = len(whitening.whitener)
    wanted = whitening.dewhitener if start is None else start @ whitening.dewhitener
    wanted = wanted / np.maximum(np.linalg.norm(wanted, axis=1, keepdims=True), 1e-300)
    if len(wanted) > count:
        wanted = wanted[np.sort(qr(wanted.T, mode="r", pivoting=True)[1][:count])]
    return nearest_rotation(np.vstack([wanted, np.zeros((count - len(wanted), count))]))


def _fit(
    whitening: Whitening,
    signals: np.ndarray,
    moments: Moments,
    rows: np.ndarray,
    sampling_db: np.ndarray,
    iterations: int,
    converged: bool,
    residual: float,
) -> Fit:
    unmixing, mixing = rows @ whitening.whitener, whitening.dewhitener @ np.linalg.inv(rows)
    interference = moments.with_misfit(
        interference_of(signals if moments.tiles else None, rows, whitening), rows, moments.cells_under(rows)
    )
    quality = quality_of(sampling_db, interference)
    return Fit(whitening.mean, unmixing, mixing, iterations, converged, residual, quality, interference)
