"""Likelihood steps from sums, so that a refit need not read the window's samples.

A slab's sums hold the likelihood's gradient at the unmixing that was current when they were taken, and
that unmixing as an anchor. Gradient plus curvature times the distance from the anchor estimates the
gradient at any unmixing nearby, so slabs summed under different models still add up.
"""

import numpy as np

from streamica.ica.refinement import limit_step, prior_weight, relative_gradient, solve_pairs
from streamica.ica.score_functions import SHAPE_SUMS, add_shape_sums, apply_scores, mean_slopes
from streamica.ica.whitening import CHUNK, project

# Extra curvature about each anchor. It keeps nearly Gaussian components from wandering.
_DAMPING = 0.1
_SAFE_STEP = 0.1


def sums_shape(components: int, channels: int) -> tuple[int, int]:
    """Each row holds E[ψ xᵀ], the anchor times the curvature, the curvature, and the sums for the score."""
    return components, 2 * channels + 1 + SHAPE_SUMS


def shape_sums_in(sums: np.ndarray) -> np.ndarray:
    return sums[:, -SHAPE_SUMS:]


def add_likelihood_sums(
    sums: np.ndarray,
    samples: np.ndarray,
    mean: np.ndarray,
    unmixing: np.ndarray,
    mixing: np.ndarray,
    blends: np.ndarray,
) -> None:
    """Add the sums of `samples` under one model and its score functions."""
    count, channels = unmixing.shape
    products, shape_sums = np.zeros((count, count)), np.zeros((count, SHAPE_SUMS))
    for first in range(0, len(samples), CHUNK):
        outputs = project(samples[first : first + CHUNK], mean, unmixing)
        products += apply_scores(outputs, blends) @ outputs.T
        add_shape_sums(outputs, shape_sums)
    slopes = len(samples) * mean_slopes(shape_sums, blends)
    curvature = np.maximum(slopes, products.diagonal()) + _DAMPING * len(samples)
    sums[:, -SHAPE_SUMS:] += shape_sums
    sums[:, :channels] += products @ mixing.T
    sums[:, channels : 2 * channels] += curvature[:, None] * unmixing
    sums[:, 2 * channels] += curvature


def track(
    sums: np.ndarray, samples: int, covariance: np.ndarray, unmixing: np.ndarray, sphered_patterns: np.ndarray
) -> tuple[np.ndarray, float]:
    """One Newton step from `unmixing`; and its mean squared distance from the anchors."""
    channels = unmixing.shape[1]
    means = sums[:, : 2 * channels + 1] / samples
    curvature = means[:, -1]
    spread = covariance @ unmixing.T
    pull = (curvature[:, None] * unmixing - means[:, channels:-1]) @ spread
    products, correlation = means[:, :channels] @ unmixing.T + pull, unmixing @ spread
    weight = prior_weight(shape_sums_in(sums), samples)
    gradient, slopes = relative_gradient(
        products, curvature, correlation, unmixing @ sphered_patterns, weight
    )
    step = limit_step(solve_pairs(gradient, slopes))
    if np.vdot(step, step) > _SAFE_STEP**2:
        step = _shortened(step, gradient, slopes, correlation)
    unrest = np.vecdot(pull, pull) @ curvature**-2 / len(pull)
    return unmixing - step @ unmixing, float(unrest)


def _shortened(
    step: np.ndarray, gradient: np.ndarray, slopes: np.ndarray, correlation: np.ndarray
) -> np.ndarray:
    """Halve a step until, by the model that the sums define, it gains a fair part of what it promised."""
    identity = np.eye(len(step))
    linear = gradient + identity - slopes[:, None] * correlation
    for _ in range(6):
        rows = identity - step
        rows /= np.sqrt(np.vecdot(rows @ correlation, rows) / correlation.diagonal())[:, None]
        if np.vdot(linear, rows - identity) - np.linalg.slogdet(rows)[1] < -0.25 * np.vdot(gradient, step):
            break
        step = step / 2
    return step
