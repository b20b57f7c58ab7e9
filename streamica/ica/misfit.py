"""Measures of how far a stretch of a model's outputs is from what the model says of them.

All allow each output any variance, since sources come and go. The measure is then Pham's: for outputs of
covariance R, the log-likelihood a sample is log |det W| - ½ Σ log R[p, p], which is at most -½ log det S.
"""

import math

import numpy as np

from streamica.ica.compiled import kernel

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


@kernel
def moments_of(outputs: np.ndarray) -> np.ndarray:
    """Sums over `outputs` (m, samples): their products, and in a last row their absolute values."""
    count = len(outputs)
    sums = np.zeros((count + 1, count))
    np.dot(outputs, outputs.T, sums[:count])
    for p in range(count):
        total = 0.0
        for t in range(outputs.shape[1]):
            total += abs(outputs[p, t])
        sums[count, p] = total
    return sums


@kernel
def fault_evidence(
    sums: np.ndarray, length: int, filters: np.ndarray, patterns: np.ndarray, gains: np.ndarray
) -> np.ndarray:
    """How much likelier a sample is, in nats, once a fault is undone: (len(gains) + n, n).

    Row g is for gains[g] on each channel. The square below is for each swap, above its diagonal.
    `filters` and `patterns`, both (n, m), are each channel's part in the unmixing and in its inverse.
    """
    width, count = filters.shape
    covariance, weights, prior_weights = np.empty((count, count)), np.empty(count), np.empty(count)
    for p in range(count):
        for q in range(count):
            covariance[p, q] = sums[p, q] / length + FLOOR * (p == q)
        weights[p], prior_weights[p] = 1 / covariance[p, p], 1 / (covariance[p, p] + _PRIOR / length)
    across = np.dot(patterns, covariance)  # each channel's covariance with each output
    among = np.dot(across, patterns.T)
    evidence, ratios = np.zeros((len(gains) + width, width)), np.empty(count)
    # Undoing a fault takes d z from the outputs, where z is one channel or the difference of two.
    for i in range(width):
        for row in range(len(gains)):
            for p in range(count):
                d = (1 - 1 / gains[row]) * filters[i, p]
                ratios[p] = 1 + d * (d * among[i, i] - 2 * across[i, p]) * weights[p]
            evidence[row, i] = -_sum_of_logs(ratios) / 2 - math.log(abs(gains[row]))
        for j in range(i + 1, width):
            power = among[i, i] + among[j, j] - 2 * among[i, j]
            for p in range(count):
                d = filters[i, p] - filters[j, p]
                ratios[p] = 1 + d * (d * power - 2 * (across[i, p] - across[j, p])) * prior_weights[p]
            evidence[len(gains) + i, j] = -_sum_of_logs(ratios) / 2 * (1 + _PRIOR / length)
    return evidence


@kernel
def _sum_of_logs(values: np.ndarray) -> float:
    """One logarithm for sixteen values, whose product cannot overflow."""
    total, product = 0.0, 1.0
    for p in range(len(values)):
        product *= max(values[p], 1e-15)
        if p % 16 == 15 or p == len(values) - 1:
            total, product = total + math.log(product), 1.0
    return total


@kernel
def accumulate(scores: np.ndarray, evidence: np.ndarray, weight: float, most: float) -> float:
    """One step of Page's CUSUM on each score, by at most `most` and up to 1. Returns the highest."""
    highest = 0.0
    for h in range(len(scores)):
        scores[h] = min(max(scores[h] + min(weight * evidence[h], most), 0.0), 1.0)
        highest = max(highest, scores[h])
    return highest


@kernel
def signs_of(
    sums: np.ndarray, length: int, gaps: np.ndarray, rate: float, crosstalk: np.ndarray
) -> tuple[float, float, float, float]:
    """Of k outputs: mean squared correlation, emptiness, blur, and emptiness with quiet ones made loud.

    What is added to a mixture never raises its emptiness, and a source that goes quiet raises only the first.
    Blur is the share that the outputs have lost of their distance from Gaussian: `gaps`, (k,), holds how far
    each E|y| usually is from a Gaussian's, and follows at `rate`. Each pair's crosstalk, and its square, are
    added below the diagonals of `crosstalk`, (2, k, k).
    """
    count = len(gaps)
    plain, lifted, scale = np.empty((count, count)), np.empty((count, count)), np.empty(count)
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
    return squares / (count * (count - 1) // 2), _emptiness(plain), lost / usual, _emptiness(lifted)


@kernel
def _emptiness(matrix: np.ndarray) -> float:
    """The log of the mean inverse eigenvalue, from a Cholesky factor that overwrites the lower triangle."""
    count, trace = len(matrix), 0.0
    column = np.empty(count)
    for p in range(count):
        for q in range(p + 1):
            left = matrix[p, q]
            for r in range(q):
                left -= matrix[p, r] * matrix[q, r]
            matrix[p, q] = left / matrix[q, q] if q < p else math.sqrt(max(left, _EMPTY))
    for q in range(count):
        for p in range(q, count):
            left = 1.0 if p == q else 0.0
            for r in range(q, p):
                left -= matrix[p, r] * column[r]
            column[p] = left / matrix[p, p]
            trace += column[p] ** 2
    return math.log(trace * (1 + _EMPTY) / count)
