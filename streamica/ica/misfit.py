"""Measures of how far a stretch of a model's outputs is from what the model says of them.

All allow each output any variance, since sources come and go. The measure is then Pham's: for outputs of
covariance R, the log-likelihood a sample is log |det W| - ½ Σ log R[p, p], which is at most -½ log det S.
"""

import math

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from streamica.ica.compiled import Matrix, Stack, Vector, kernel, kernel_part

# This much of the model's own covariance is added to R. A silent stretch then agrees with the model, and the
# crosstalk in a silent source's output counts for nothing.
FLOOR = 0.01
# For swaps, each variance is taken to have been 1 for so many samples more, which matters in short stretches.
# For gains that would make silence look like a fault.
_PRIOR = 6.0
_EMPTY = 0.1  # the variance below which a direction counts as empty


def dependence(covariance: np.ndarray) -> float:
    """How far the log-likelihood is below its bound."""
    floored = covariance + FLOOR * np.eye(len(covariance))
    return (np.log(floored.diagonal()).sum() - np.linalg.slogdet(floored)[1]) / 2


def moments_of(outputs: np.ndarray) -> np.ndarray:
    """Sums over `outputs` (m, samples): their products, and in a last row their absolute values."""
    sums = np.empty((len(outputs) + 1, len(outputs)))
    outputs.dot(outputs.T, sums[:-1])
    np.add.reduce(np.abs(outputs), axis=1, out=sums[-1])
    return sums


def fault_evidence(
    sums: np.ndarray, length: int, filters: np.ndarray, patterns: np.ndarray, gains: np.ndarray
) -> np.ndarray:
    """How much likelier a sample is, in nats, once a fault is undone: (len(gains) + n, n).

    Row g is for gains[g] on each channel. The square below is for each swap, above its diagonal.
    `filters` and `patterns`, both (n, m), are each channel's part in the unmixing and in its inverse.
    """
    covariance = sums[: filters.shape[1]] / length
    covariance.flat[:: len(covariance) + 1] += FLOOR
    across = patterns.dot(covariance)  # each channel's covariance with each output
    return _fault_evidence(covariance, across, across.dot(patterns.T), filters, gains, _PRIOR / length)


@kernel
def _fault_evidence(
    covariance: Matrix,
    across: Matrix,
    among: Matrix,
    filters: Matrix,
    gains: Vector,
    prior: float,
) -> np.ndarray:
    width, count = filters.shape
    evidence, ratios, weights = np.zeros((len(gains) + width, width)), np.empty(count), np.empty(count)
    for p in range(count):
        weights[p] = 1 / (covariance[p, p] + prior)
    # Undoing a fault takes d z from the outputs, where z is one channel or the difference of two.
    for i in range(width):
        for row in range(len(gains)):
            for p in range(count):
                d = (1 - 1 / gains[row]) * filters[i, p]
                ratios[p] = 1 + d * (d * among[i, i] - 2 * across[i, p]) / covariance[p, p]
            evidence[row, i] = -_sum_of_logs(ratios) / 2 - math.log(abs(gains[row]))
        for j in range(i + 1, width):
            power = among[i, i] + among[j, j] - 2 * among[i, j]
            for p in range(count):
                d = filters[i, p] - filters[j, p]
                ratios[p] = 1 + d * (d * power - 2 * (across[i, p] - across[j, p])) * weights[p]
            evidence[len(gains) + i, j] = -_sum_of_logs(ratios) / 2 * (1 + prior)
    return evidence


@kernel_part
def _sum_of_logs(values: np.ndarray) -> float:
    """One logarithm for sixteen values, whose product cannot overflow."""
    total = 0.0
    for first in range(0, len(values), 16):
        part, product = values[first : first + 16], 1.0
        for p in range(len(part)):
            product *= part[p] if part[p] > 1e-15 else 1e-15
        total += math.log(product)
    return total


@kernel
def accumulate(scores: Vector, evidence: Vector, weight: float, most: float) -> float:
    """One step of Page's CUSUM on each score, by at most `most` and up to 1. Returns the highest."""
    highest = 0.0
    for h in range(len(scores)):
        scores[h] = min(max(scores[h] + min(weight * evidence[h], most), 0.0), 1.0)
        highest = max(highest, scores[h])
    return highest


def signs_of(
    sums: np.ndarray, length: int, gaps: np.ndarray, rate: float, crosstalk: np.ndarray
) -> tuple[float, float, float, float]:
    """Of k outputs: mean squared correlation, emptiness, blur, and emptiness with quiet ones made loud.

    What is added to a mixture never raises its emptiness, and a source that goes quiet raises only the first.
    Blur is the share that the outputs have lost of their distance from Gaussian: `gaps`, (k,), holds how far
    each E|y| usually is from a Gaussian's, and follows at `rate`. Each pair's crosstalk, and its square, are
    added below the diagonals of `crosstalk`, (2, k, k).
    """
    plain, lifted = np.zeros(crosstalk.shape)
    squares, blur = _signs(sums, length, gaps, rate, crosstalk, plain, lifted)
    return squares, _emptiness(plain), blur, _emptiness(lifted)


@kernel
def _signs(
    sums: Matrix,
    length: int,
    gaps: Vector,
    rate: float,
    crosstalk: Stack,
    plain: Matrix,
    lifted: Matrix,
) -> tuple[float, float]:
    """Also fills the lower triangles of the two covariances whose emptiness is wanted."""
    count, scale = len(gaps), np.empty(len(gaps))
    squares, lost, usual = 0.0, 0.0, count / 4 / length  # so that chance gaps count for little
    for p in range(count):
        variance = sums[p, p] / length
        scale[p] = 1 / math.sqrt(variance + FLOOR)
        gap = sums[-1, p] / length / math.sqrt(variance + 1e-300) - math.sqrt(2 / math.pi)
        usual += gaps[p] ** 2
        if 0.5 < variance < 2:  # otherwise the source itself has changed
            lost += gaps[p] * (gaps[p] - gap)
            gaps[p] += rate * (gap - gaps[p])
        for q in range(p):
            plain[p, q] = sums[p, q] / length
            lifted[p, q] = plain[p, q] * max(scale[p], 1.0) * max(scale[q], 1.0)
            squares += (plain[p, q] * scale[p] * scale[q]) ** 2
            leak = sums[p, q] / max(sums[p, p], sums[q, q], length)
            crosstalk[0, p, q] += leak
            crosstalk[1, p, q] += leak**2
        plain[p, p], lifted[p, p] = variance + _EMPTY, max(variance, 1.0) + _EMPTY
    return squares / (count * (count - 1) // 2), lost / usual


def _emptiness(lower: np.ndarray) -> float:
    """The log of the mean inverse eigenvalue of a matrix, whose `lower` triangle it overwrites."""
    inverse = dtrtri(dpotrf(lower.T, overwrite_a=True)[0], overwrite_c=True)[0].T
    return math.log(np.vdot(inverse, inverse) * (1 + _EMPTY) / len(lower))
