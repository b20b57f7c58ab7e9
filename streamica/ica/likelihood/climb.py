"""Likelihood steps over samples, from a Jacobi answer, with scores fitted to each component."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from streamica.ica.likelihood.newton import followed, limit_step, solve_pairs
from streamica.ica.likelihood.surface import Evidence, Surface
from streamica.records.solver_state import Scores

# A climb ends when the square of the way left is this share of the sampling variance that stays in any case.
_TOLERANCE = 0.1
# Samples a component. With fewer, scores are so smooth that steps are short even far from the peak: at 20,
# the usual tolerance loses 10 dB.
_PLENTY = 100
_SLOWEST = 0.63  # the ratio of one step to the last that is assumed where they shrink by less
_SHORTEST_RETRY = 1e-3
_MEMORY = 7  # steps, as in Picard


@dataclass(frozen=True, eq=False)
class Climbed:
    """Unit-variance rows, and the square of the last step as a share of the sampling variance."""

    rows: np.ndarray
    steps: int
    converged: bool
    residual: float
    quality_db: np.ndarray
    scores: Scores
    dispersion: np.ndarray


def climb(evidence: Evidence, rows: np.ndarray, max_steps: int) -> Climbed:
    """Climb the likelihood of `rows @ evidence.signals`."""
    count, length = evidence.signals.shape
    history: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_MEMORY)
    base, step, base_gradient = rows, np.zeros((count, count)), np.zeros((count, count))
    base_curvature, size, left, slow = np.ones((count, count)), 0.0, np.inf, False
    surface, tolerance = Surface(evidence, rows), _TOLERANCE * min(1.0, length / (_PLENTY * count)) ** 2
    for steps in range(1, max_steps + 1):
        if not slow or steps % 2 == 0:  # in a slow climb, score functions change less than the rows do
            surface.fit_scores(rows, to_all=slow)
        # The samples soon keep their weights, so that the steps climb one function.
        gradient, curvature = surface.slope(rows, hurried=steps == 1 < max_steps, weigh=steps <= 3)
        descent, ascent = -np.vdot(step, base_gradient), np.vdot(step, gradient)
        if ascent > descent > 0 and np.abs(step).max() > _SHORTEST_RETRY:
            # By the trapezoid rule the step lost likelihood. Try again where its slope crosses zero.
            step, slow = step * max(0.1, descent / (descent + ascent)), True
            rows = _moved(base, step)
            continue
        hessian = followed(curvature, evidence.cells.size > 0)
        newton = solve_pairs(gradient, hessian)
        before, size = size, math.sqrt(length * max(np.vdot(gradient, newton), 0) / max(1, count**2 - count))
        ratio = size / before if size < _SLOWEST * before else _SLOWEST
        left = (size * ratio / (1 - ratio)) ** 2  # of the later steps, as a geometric series
        # Where sources are independent, Newton converges at once and older steps would only mislead.
        if slow and ascent + descent > 0:
            history.append((step, gradient - base_gradient))
        else:
            history.clear()
        slow = slow or (steps > 2 and size > before / 2)
        step = -limit_step(_quasi_newton(gradient, hessian, history) if history else newton)
        base, base_gradient, base_curvature, rows = rows, gradient, curvature, _moved(rows, step)
        if steps > 1 and left < tolerance:
            break
    return Climbed(rows, steps, left < _TOLERANCE, size**2, *surface.assess(base_curvature))


def _moved(rows: np.ndarray, step: np.ndarray) -> np.ndarray:
    rows = rows + step @ rows
    return rows / np.sqrt(np.vecdot(rows, rows))[:, None]


def _quasi_newton(
    gradient: np.ndarray, curvature: np.ndarray, history: deque[tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """L-BFGS around the block Hessian, for real signals, whose Hessian it describes only roughly."""
    direction, weights = gradient.copy(), []
    for step, change in reversed(history):
        weights.append(np.vdot(step, direction) / np.vdot(step, change))
        direction -= weights[-1] * change
    direction = solve_pairs(direction, curvature)
    for (step, change), weight in zip(history, reversed(weights), strict=True):
        direction += (weight - np.vdot(change, direction) / np.vdot(step, change)) * step
    return direction
