"""Likelihood steps from sums, so that a refit need not read the window's samples.

A slab's sums hold the likelihood's gradient at the unmixing that was current when they were taken, and
that unmixing as an anchor. Gradient plus curvature times the distance from the anchor estimates the
gradient at any unmixing nearby, so slabs summed under different models still add up.
"""

import numpy as np

from streamica.ica.compiled import kernel
from streamica.ica.likelihood.newton import limit_step, prior_weight, relative_gradient, solve_pairs
from streamica.ica.likelihood.score_functions import SHAPE_SUMS, add_shape_sums, apply_scores, mean_slopes
from streamica.ica.projection import chunks, project

# Extra curvature about each anchor. It keeps nearly Gaussian components from wandering.
_DAMPING = 0.1
_SAFE_STEP = 0.1


def sums_shape(components: int, channels: int) -> tuple[int, int]:
    """Each row holds E[ψ xᵀ], the anchor times the curvature, the curvature, and the sums for the score."""
    return components, 2 * channels + 1 + SHAPE_SUMS


def shape_sums_in(sums: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(sums[:, -SHAPE_SUMS:])


def add_likelihood_sums(
    sums: np.ndarray,
    samples: np.ndarray,
    mean: np.ndarray,
    unmixing: np.ndarray,
    mixing: np.ndarray,
    blends: np.ndarray,
) -> None:
    """Add the sums of `samples` under one model and its score functions."""
    products, shape_sums = np.zeros((len(blends), len(blends))), np.zeros((len(blends), SHAPE_SUMS))
    for chunk in chunks(samples):
        outputs = project(chunk, mean, unmixing)
        products += apply_scores(outputs, blends).dot(outputs.T)
        add_shape_sums(outputs, shape_sums)
    _add_anchored(sums, len(samples), products, shape_sums, unmixing, mixing, blends)


@kernel
def _add_anchored(
    sums: np.ndarray,
    samples: int,
    products: np.ndarray,
    shape_sums: np.ndarray,
    unmixing: np.ndarray,
    mixing: np.ndarray,
    blends: np.ndarray,
) -> None:
    channels, slopes = unmixing.shape[1], mean_slopes(shape_sums, blends)
    over_channels = np.dot(products, mixing.T)
    for p in range(len(sums)):
        curvature = max(samples * slopes[p], products[p, p]) + _DAMPING * samples
        for c in range(channels):
            sums[p, c] += over_channels[p, c]
            sums[p, channels + c] += curvature * unmixing[p, c]
        sums[p, 2 * channels] += curvature
        for place in range(SHAPE_SUMS):
            sums[p, 2 * channels + 1 + place] += shape_sums[p, place]


def track(
    sums: np.ndarray, samples: int, covariance: np.ndarray, unmixing: np.ndarray, sphered_patterns: np.ndarray
) -> tuple[np.ndarray, float]:
    """One Newton step from `unmixing`; and its mean squared distance from the anchors."""
    spread = unmixing.dot(covariance)
    products, curvature, unrest = _extrapolated(sums, samples, unmixing, spread)
    correlation, weight = spread.dot(unmixing.T), prior_weight(shape_sums_in(sums), samples)
    gradient, slopes = relative_gradient(
        products, curvature, correlation, unmixing.dot(sphered_patterns), weight
    )
    step = solve_pairs(gradient, slopes)
    if np.vdot(step, step) > _SAFE_STEP**2:
        step = _shortened(limit_step(step), gradient, slopes, correlation)
    return unmixing - step.dot(unmixing), unrest


@kernel
def _extrapolated(
    sums: np.ndarray, samples: int, unmixing: np.ndarray, spread: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """E[ψ(y) yᵀ] under `unmixing`, the curvatures, and the mean squared distance from the anchors."""
    count, channels = unmixing.shape
    over_channels, away, curvature = np.empty(unmixing.shape), np.empty(unmixing.shape), np.empty(count)
    for p in range(count):
        curvature[p] = sums[p, 2 * channels] / samples
        for c in range(channels):
            over_channels[p, c] = sums[p, c] / samples
            away[p, c] = curvature[p] * unmixing[p, c] - sums[p, channels + c] / samples
    products, pull, unrest = np.dot(over_channels, unmixing.T), np.dot(away, spread.T), 0.0
    for p in range(count):
        for q in range(count):
            products[p, q] += pull[p, q]
            unrest += (pull[p, q] / curvature[p]) ** 2 / count
    return products, curvature, unrest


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
