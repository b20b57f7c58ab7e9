"""Likelihood steps from a Jacobi answer, with a score function fitted to each component."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from streamica.ica.likelihood.newton import limit_step, prior_weight, relative_gradient, solve_pairs
from streamica.ica.likelihood.score_functions import (
    SHAPE_SUMS,
    add_shape_sums,
    apply_scores,
    fit_blends,
    mean_slopes,
)
from streamica.ica.scores import entropies
from streamica.ica.threads import in_halves

_RUN = 1024  # samples at a time, so that outputs and scores stay in cache
_SCORE_EVIDENCE = 3500  # samples times excess Fisher information: enough to fit a blend
_SHORTEST_RETRY = 1e-3
# Samples a component. With fewer, scores are so smooth that steps are short even far from the peak.
_PLENTY = 100
_MEMORY = 7
_STEPS_A_SCORE = 2  # in a slow climb, score functions change less than the rows do
_SETTLED_SCORES = 0.2
# A step is negligible when its square is this share of the sampling variance that is left in any case.
TOLERANCE = 0.3


@dataclass(frozen=True, eq=False)
class Climbed:
    """Unit-variance rows, and the last step's size in the units of `TOLERANCE`."""

    rows: np.ndarray
    steps: int
    residual: float
    shape_sums: np.ndarray  # what the last score functions were fitted to


def climb(signals: np.ndarray, rows: np.ndarray, sensor_axes: np.ndarray, max_steps: int) -> Climbed:
    """Climb the likelihood of `rows @ signals`, for white float32 `signals` (k, samples)."""
    count, length = signals.shape
    history: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_MEMORY)
    base, step, base_gradient = rows, np.zeros((count, count)), np.zeros((count, count))
    base_slopes = information = np.full(count, 2.0)
    residual, slow = np.inf, False
    tolerance = TOLERANCE * min(1.0, length / (_PLENTY * count)) ** 2
    for steps in range(1, max_steps + 1):
        if not slow or steps % _STEPS_A_SCORE == 0:
            enough = length if slow else _SCORE_EVIDENCE / max(np.sort(information)[count // 2] - 1, 0.1)
            shape_sums = _shape_sums(signals, rows, enough)
            blends, information = fit_blends(shape_sums, length)
        # The first step has so far to go that a part of the samples shows the way.
        used = max(enough, length / 3) if steps == 1 < max_steps else length
        products, slopes = _score_products(signals, rows, blends, used), mean_slopes(shape_sums, blends)
        weight = prior_weight(shape_sums, length)
        gradient, slopes = relative_gradient(products, slopes, rows @ rows.T, rows @ sensor_axes, weight)
        descent, ascent = -np.vdot(step, base_gradient), np.vdot(step, gradient)
        if ascent > descent > 0 and np.abs(step).max() > _SHORTEST_RETRY:
            # By the trapezoid rule the step lost likelihood. Try again where its slope crosses zero.
            step, slow = step * max(0.1, descent / (descent + ascent)), True
            rows = _moved(base, step)
            continue
        newton = solve_pairs(gradient, slopes)
        before, residual = residual, length * float(np.vdot(gradient, newton)) / max(1, count * (count - 1))
        # Where sources are independent, Newton converges at once and older steps would only mislead.
        # So would steps that were taken under other score functions.
        if slow and ascent + descent > 0 and np.abs(slopes / base_slopes - 1).max() < _SETTLED_SCORES:
            history.append((step, gradient - base_gradient))
        else:
            history.clear()
        slow = slow or (steps > 2 and residual > before / 4)
        step = -limit_step(_quasi_newton(gradient, slopes, history) if history else newton)
        base, base_gradient, base_slopes, rows = rows, gradient, slopes, _moved(rows, step)
        if steps > 1 and residual < (tolerance / 10 if slow else tolerance):
            break
    return Climbed(rows, steps, residual, shape_sums)


def _moved(rows: np.ndarray, step: np.ndarray) -> np.ndarray:
    rows = rows + step @ rows
    return rows / np.sqrt(np.vecdot(rows, rows))[:, None]


def _shape_sums(signals: np.ndarray, rows: np.ndarray, most: float) -> np.ndarray:
    return _sum_over_outputs(signals, rows, most, SHAPE_SUMS, add_shape_sums)[0]


def _score_products(signals: np.ndarray, rows: np.ndarray, blends: np.ndarray, most: float) -> np.ndarray:
    """E[ψ(y) yᵀ]."""

    def add(outputs: np.ndarray, products: np.ndarray) -> None:
        products += apply_scores(outputs, blends).dot(outputs.T)

    products, length = _sum_over_outputs(signals, rows, most, len(rows), add)
    return products / length


def _sum_over_outputs(
    signals: np.ndarray,
    rows: np.ndarray,
    most: float,
    width: int,
    add: Callable[[np.ndarray, np.ndarray], None],
) -> tuple[np.ndarray, int]:
    """Sums (k, width) over about `most` samples of `rows @ signals`, in runs from all over; and how many."""
    rows, length = rows.astype(np.float32), signals.shape[1]
    starts = range(0, length, max(_RUN, int(_RUN * length / most)))
    summed = _RUN * (len(starts) - 1) + min(_RUN, length - starts[-1])

    def sums_of(part: range) -> np.ndarray:
        sums = np.zeros((len(rows), width))
        for first in part:
            add(rows @ signals[:, first : first + _RUN], sums)
        return sums

    return reduce(np.add, in_halves(sums_of, starts, summed * len(rows))), summed


def cost(signals: np.ndarray, rows: np.ndarray, sensor_axes: np.ndarray, weight: float) -> float:
    """What the steps lower: the outputs' mutual information in nats, less the prior, up to a constant."""
    prior = weight / 4 * np.sum(np.square(np.square(rows @ sensor_axes)))
    return float(entropies(rows.astype(np.float32) @ signals).sum() - np.linalg.slogdet(rows)[1] - prior)


def _quasi_newton(
    gradient: np.ndarray, slopes: np.ndarray, history: deque[tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """L-BFGS around the block Hessian, for real signals, whose Hessian it describes only roughly."""
    direction, weights = gradient.copy(), []
    for step, change in reversed(history):
        weights.append(np.vdot(step, direction) / np.vdot(step, change))
        direction -= weights[-1] * change
    direction = solve_pairs(direction, slopes)
    for (step, change), weight in zip(history, reversed(weights), strict=True):
        direction += (weight - np.vdot(change, direction) / np.vdot(step, change)) * step
    return direction
