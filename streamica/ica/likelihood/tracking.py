"""One likelihood step from the window's sums, so that a refit need not read its samples."""

import numpy as np

from streamica.ica.likelihood.newton import limit_step, prior_weight, relative_gradient, solve_pairs
from streamica.ica.likelihood.sums import parts_of

_SAFE_STEP = 0.1


def track(
    sums: np.ndarray, samples: int, covariance: np.ndarray, unmixing: np.ndarray, sphered_patterns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One Newton step from `unmixing`, under which `sums` stand; and the curvature (k, k) that it used."""
    products, curvature, _, _ = parts_of(sums)
    correlation = unmixing.dot(covariance).dot(unmixing.T)
    gradient, curvature = relative_gradient(
        products / samples,
        curvature / samples,
        correlation,
        unmixing.dot(sphered_patterns),
        prior_weight(len(sums), samples),
    )
    step = solve_pairs(gradient, curvature)
    if np.vdot(step, step) > _SAFE_STEP**2:
        step = _shortened(limit_step(step), gradient, curvature, correlation)
    return unmixing - step.dot(unmixing), curvature


def _shortened(
    step: np.ndarray, gradient: np.ndarray, curvature: np.ndarray, correlation: np.ndarray
) -> np.ndarray:
    """Halve a step until, by the model that the sums define, it gains a fair part of what it promised."""
    identity = np.eye(len(step))
    for _ in range(6):
        rows = identity - step
        move = (
            rows / np.sqrt(np.vecdot(rows @ correlation, rows) / correlation.diagonal())[:, None] - identity
        )
        bend = np.vdot(curvature * move, move) / 2 + np.trace(move) - np.linalg.slogdet(identity + move)[1]
        if np.vdot(gradient, move) + bend < -0.25 * np.vdot(gradient, step):
            break
        step = step / 2
    return step
