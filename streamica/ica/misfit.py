"""Measures of how far a model's outputs are from separate."""

import math

import numpy as np

from streamica.ica.compiled import kernel
from streamica.ica.whitening import inverse_factor

_QUIET = 0.3  # the variance below which an output is taken to be crosstalk
_EMPTY = 0.1  # and that below which a direction counts as empty
_WIDEST_GAP = 0.15

Signs = tuple[float, float, float]


def misfit(
    outputs: np.ndarray, covariance: np.ndarray, gaps: np.ndarray, rate: float
) -> tuple[Signs, np.ndarray]:
    """Three signs in zero-mean `outputs` (k, samples), and their correlations.

    The signs are the mean squared correlation, the emptiness of the directions, and the distance from
    Gaussian. `gaps` holds how far each E|y| usually is from a Gaussian's, and follows these at `rate`.
    """
    dependence, correlation, lifted = _correlations(covariance)
    factor = inverse_factor(lifted).T
    return (dependence, float(np.vdot(factor, factor)), _shape(outputs, covariance, gaps, rate)), correlation


@kernel
def _correlations(covariance: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The mean squared correlation, the correlations, and the covariance with quiet outputs made loud."""
    count, loudest = len(covariance), 1e-12
    spread, correlation, lifted = np.empty(count), np.empty((count, count)), np.empty((count, count))
    for p in range(count):
        loudest = max(loudest, covariance[p, p])
    for p in range(count):
        spread[p] = math.sqrt(max(covariance[p, p], _QUIET * min(loudest, 1.0)))
    squares = 0.0
    for p in range(count):
        for q in range(count):
            correlation[p, q] = 1.0 if p == q else covariance[p, q] / (spread[p] * spread[q])
            squares += 0.0 if p == q else correlation[p, q] ** 2
            lifted[p, q] = correlation[p, q] * max(spread[p], 1.0) * max(spread[q], 1.0)
        lifted[p, p] += _EMPTY + 1e-12 * loudest
    return squares / max(1, count * (count - 1)), correlation, lifted


@kernel
def _shape(outputs: np.ndarray, covariance: np.ndarray, gaps: np.ndarray, rate: float) -> float:
    distance = 0.0
    for p in range(len(outputs)):
        size = 0.0
        for t in range(outputs.shape[1]):
            size += abs(outputs[p, t])
        gap = size / outputs.shape[1] / math.sqrt(covariance[p, p] + 1e-12) - math.sqrt(2 / math.pi)
        gap = min(max(gap, -_WIDEST_GAP), _WIDEST_GAP)
        gaps[p] += rate * (gap - gaps[p])
        distance += gap if gaps[p] > 0 else -gap
    return distance / len(outputs)
