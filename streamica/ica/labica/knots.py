"""Each row's score function, a hinge at each end: ψ(y) = a min(y - low, 0) + b max(y - high, 0).

The paper's q is the number of samples beyond a knot. Each end takes the q that tells most. With the constant
and linear parts of ψ taken out, the Fisher information that it shows above a Gaussian's is

    excess = (E[ψ'] - E[ψ y])² / var(ψ)

and a row of k weights is left with an error of about k / (samples * excess) of its power.
"""

from typing import NamedTuple

import numpy as np

from streamica.ica.compiled import Matrix, Matrix32, Vector, kernel

_LEAST_Q = 20  # the paper's


class Knots(NamedTuple):
    """For each row."""

    shapes: np.ndarray  # float32 (k, 6): low, high, a, b, the linear and constant parts, of ψ / (1 + excess)
    excess: np.ndarray
    beyond: np.ndarray  # the share of the samples beyond the knot that tells more


def least_q_for(count: int, length: int, wanted: int | None = None) -> int:
    """Fewer samples than weights could be lined up on any bound."""
    return min(wanted or max(_LEAST_Q, count), max(1, length // 4))


def chance_excess(count: int, length: int) -> float:
    """About the most that `count` weights and two knots were measured to find in Gaussian data."""
    return 16 * (count + 5) / length


def knots_of(ordered: np.ndarray, least_q: int, blur: np.ndarray) -> Knots:
    """The best knots for sorted, standardised float32 outputs (k, samples) that may be off by `blur`."""
    knots = Knots(np.empty((len(ordered), 6), np.float32), np.empty(len(ordered)), np.empty(len(ordered)))
    _place_knots(ordered, int(least_q), blur, np.empty((5, 2)), *knots)
    return knots


@kernel
def score(outputs: Matrix32, shapes: Matrix32, scores: Matrix32) -> None:
    """Fill `scores` with each row's score function of its `outputs`."""
    zero = np.float32(0)
    for row in range(len(outputs)):
        low, high, a = shapes[row, 0], shapes[row, 1], shapes[row, 2]
        b, linear, offset = shapes[row, 3], shapes[row, 4], shapes[row, 5]
        for t in range(outputs.shape[1]):
            y = outputs[row, t]
            scores[row, t] = a * min(y - low, zero) + b * max(y - high, zero) - linear * y - offset


@kernel
def _place_knots(
    ordered: Matrix32,
    least_q: int,
    blur: Vector,
    ends: Matrix,
    shapes: Matrix32,
    excess: Vector,
    beyond: Vector,
) -> None:
    """Choose a knot for each end by itself, the upper one mirrored, and weigh the two by least squares."""
    count, length = ordered.shape
    knots, shares, means, linears, variances = ends[0], ends[1], ends[2], ends[3], ends[4]
    for row in range(count):
        for end in range(2):
            # Sums about the extreme sample stay exact when most of the samples sit on it.
            sign, first = 1 - 2 * end, end * (length - 1)
            extreme, total, power, best, summed, q = ordered[row, first], 0.0, 0.0, -1.0, 0, least_q
            while q < length and (best < 0 or sign * ordered[row, first + sign * q] <= 0):
                start = length - q if end else summed
                for t in range(np.uint64(start), np.uint64(start + q - summed)):  # unsigned, it vectorises
                    depth = np.float64(ordered[row, t]) - extreme
                    total += abs(depth)
                    power += depth * depth
                knot, share = sign * np.float64(ordered[row, first + sign * q]), q / length
                depth = knot - sign * extreme
                mean = (total - q * depth) / length
                square = (power - 2 * depth * total + q * depth * depth) / length
                linear = square + knot * mean
                variance = max(square - mean * mean - linear * linear, 0.0) + 1e-14
                merit = (share - linear) * (share - linear) / (variance + share * blur[row] * blur[row])
                if merit > best:
                    best, knots[end], shares[end], means[end] = merit, knot, share, mean
                    linears[end], variances[end] = linear, variance
                # Steps stay fine, to meet the edge of a sparse source's zeros.
                summed, q = q, q + 1 + min(q // 16, length // 256)
        low_slope, high_slope = shares[0] - linears[0], shares[1] - linears[1]
        shared = means[0] * means[1] - linears[0] * linears[1]
        determinant = variances[0] * variances[1] - shared * shared
        # Hinges that nearly meet differ by little but a linear part, so one serves.
        if knots[0] + 0.3 < -knots[1] and determinant > 1e-3 * variances[0] * variances[1]:
            a = (variances[1] * low_slope - shared * high_slope) / determinant
            b = (variances[0] * high_slope - shared * low_slope) / determinant
        elif low_slope * low_slope * variances[1] > high_slope * high_slope * variances[0]:
            a, b = low_slope / variances[0], 0.0
        else:
            a, b = 0.0, high_slope / variances[1]
        excess[row] = a * low_slope + b * high_slope + 1e-12
        beyond[row] = shares[0] if abs(a * low_slope) > abs(b * high_slope) else shares[1]
        a, b = a / (1 + excess[row]), b / (1 + excess[row])
        shapes[row, 0], shapes[row, 1], shapes[row, 2], shapes[row, 3] = knots[0], -knots[1], a, b
        shapes[row, 4], shapes[row, 5] = a * linears[0] + b * linears[1], a * means[0] - b * means[1]
