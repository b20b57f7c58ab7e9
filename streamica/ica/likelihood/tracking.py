"""One likelihood step from the window's sums, so that a refit need not read its samples."""

import numpy as np

from streamica.ica.likelihood.newton import (
    followed,
    lifts,
    limit_step,
    prior_weight,
    relative_gradient,
    solve_pairs,
)
from streamica.ica.likelihood.sums import carry, parts_of

_SAFE_STEP = 0.1


def track(
    sums: np.ndarray,
    carried: np.ndarray,
    samples: int,
    covariance: np.ndarray,
    unmixing: np.ndarray,
    sphered_patterns: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """One Newton step from `unmixing`, under which `sums` stand; and the curvature (k, k).

    The sums have been `carried` so far from the rows that they were taken with, to first order. They would
    draw a pair with no curvature on for ever, and they hold the less the further it goes. So each pair is
    tethered there, by the curvature that it lacks and by the square of the distance.
    """
    prior, correlation = prior_weight(len(sums), samples), unmixing.dot(covariance).dot(unmixing.T)
    means, loadings = sums[:, : 2 * len(sums)] / samples, unmixing.dot(sphered_patterns)
    gradient, curvature = _slope(means, correlation, loadings, prior)
    squares = np.square(carried)
    squares = squares + squares.T
    hessian = followed(curvature, parts_of(sums).power.size > 0)
    tether = lifts(hessian) + squares
    gradient += tether * carried
    step = solve_pairs(gradient, hessian + tether + 2 * squares)
    if np.vdot(step, step) > _SAFE_STEP**2:
        # The blocks know nothing of correlated outputs, so a step can overshoot. Stop where the slope turns.
        step = limit_step(step)
        change = np.eye(len(step)) - step
        change /= np.sqrt(np.vecdot(change @ correlation, change) / correlation.diagonal())[:, None]
        carry(means[None], change)
        beyond = _slope(means, change @ correlation @ change.T, change @ loadings, prior)[0]
        descent, ascent = np.vdot(step, gradient), -np.vdot(step, beyond + tether * (carried - step))
        step *= max(descent, 0) / (abs(descent) + max(ascent, 0) + 1e-30)
    return unmixing - step.dot(unmixing), curvature


def _slope(
    means: np.ndarray, correlation: np.ndarray, loadings: np.ndarray, prior: float
) -> tuple[np.ndarray, np.ndarray]:
    products, curvature = means[:, : len(means)].copy(), means[:, len(means) :].copy()
    return relative_gradient(products, curvature, correlation, loadings, prior)
