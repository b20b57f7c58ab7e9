"""Polishing rows against the bounds of their own outputs.

A row is scored by how far its samples overshoot a knot near each end. The paper's q, the number of samples
beyond a knot, is chosen anew for each row, end and step, as the one that gives the most Fisher information.
Steps climb the likelihood of those scores, whose determinant keeps rows apart without making them
orthogonal. Knots are placed on leave-one-out outputs: k free weights can line up k samples on a bound that
is not there.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamica.ica.compiled import kernel

TOLERANCE = 1.0  # of a row's step, as a share of the sampling error that is left in any case
BOUNDED = 3.0  # information above a Gaussian's; a Laplacian has 1
_LEAST_Q = 20
_EXACT = 1e-6  # float32 signals resolve little more
_HOPELESS = 0.3  # a row with more sampling error than this has nothing to converge to


@dataclass(frozen=True, eq=False)
class Polished:
    """All the unit rows; and each free one's Fisher information (1 for a Gaussian) and last step."""

    rows: np.ndarray
    information: np.ndarray
    residuals: np.ndarray
    steps: int


class Knots(NamedTuple):
    """Each row's score function, less its linear part, per unit information."""

    shapes: np.ndarray  # float32 (k, 6), as `score` reads them
    excess: np.ndarray  # the information above a Gaussian's
    beyond: np.ndarray  # the share of the samples beyond the knot that tells more


def least_q_for(count: int, length: int, wanted: int | None = None) -> int:
    """Fewer samples than weights could be lined up on any bound."""
    return min(wanted or max(_LEAST_Q, count), max(1, length // 4))


def polish(
    signals: np.ndarray,
    rows: np.ndarray,
    free: np.ndarray,
    least_q: int,
    max_steps: int,
    first_step: float = 0.01,
) -> Polished:
    """Move the rows numbered `free` of a square unmixing of white float32 `signals` (k, samples).

    `first_step` is how far off the rows may be, which sets how wide the first knots are.
    """
    count, length = signals.shape
    rows, leverage = rows.copy(), np.einsum("kt,kt->t", signals, signals) / length
    scores = np.zeros((len(free), length), np.float32)
    outputs = np.empty_like(scores)
    moved, beyond, excess = np.full(len(free), first_step), np.ones(len(free)), np.zeros(len(free))
    for steps in range(1, max_steps + 1):
        np.matmul(rows[free].astype(np.float32), signals, out=outputs)
        _leave_one_out(outputs, scores, leverage)
        scores.sort(axis=1)
        # Knots tighten only as fast as the row settles. Else a sparse source that still holds a trace of
        # another would pass for exact, on the samples where both are zero.
        before = excess
        shapes, excess, beyond = knots_of(scores, least_q, moved * (4 + 16 * beyond**2))
        score(outputs, shapes, scores)
        pull = (scores @ signals.T) * ((1 + excess) / length)[:, None]
        current = rows[free]
        # Newton's step on the likelihood, whose log-determinant has the inverse for its gradient.
        stepped = current + (np.linalg.inv(rows).T[free] - current - pull) / (2 + excess)[:, None]
        rows[free] = stepped / np.linalg.norm(stepped, axis=1, keepdims=True)
        moved = np.linalg.norm(rows[free] - current, axis=1)
        error = np.sqrt(max(count, least_q) / (length * excess))
        # Only rows that have a bound, or are closing in on one, are waited for.
        promising = (error < _HOPELESS) & (excess > np.minimum(BOUNDED, 1.2 * before))
        residuals = promising * moved * (2 + excess) / excess / np.maximum(error, _EXACT)
        if residuals.max() < TOLERANCE and steps > 3:
            break
    return Polished(rows, 1 + excess, residuals, steps)


def information_of(outputs: np.ndarray, least_q: int) -> np.ndarray:
    """The Fisher information in the bounds of unit-variance float32 `outputs` (k, samples)."""
    return 1 + knots_of(np.sort(outputs, axis=1), least_q, np.zeros(len(outputs))).excess


def knots_of(ordered: np.ndarray, least_q: int, blur: np.ndarray) -> Knots:
    """The best knots for sorted float32 outputs (k, samples), whose bounds may be off by `blur`."""
    knots = Knots(np.empty((len(ordered), 6), np.float32), np.empty(len(ordered)), np.empty(len(ordered)))
    _place_knots(ordered, least_q, blur, *knots)
    return knots


@kernel
def score(outputs: np.ndarray, shapes: np.ndarray, scores: np.ndarray) -> None:
    """Fill `scores` with each row's score function of its `outputs`."""
    zero = np.float32(0)
    for row in range(len(outputs)):
        y, shape, out = outputs[row], shapes[row], scores[row]
        lower, upper, down, up, linear, offset = shape[0], shape[1], shape[2], shape[3], shape[4], shape[5]
        for t in range(len(y)):
            out[t] = down * min(y[t] - lower, zero) + up * max(y[t] - upper, zero) - linear * y[t] - offset


@kernel
def _leave_one_out(outputs: np.ndarray, scores: np.ndarray, leverage: np.ndarray) -> None:
    """Undo each sample's pull on its own output, standardise, and leave a copy in `scores`."""
    for row in range(len(outputs)):
        y, pull, total, power = outputs[row], scores[row], 0.0, 0.0
        for t in range(len(y)):
            y[t] += leverage[t] * pull[t]
            total, power = total + y[t], power + y[t] * y[t]
        mean = total / len(y)
        shift, scale = np.float32(mean), np.float32(1 / np.sqrt(power / len(y) - mean * mean + 1e-30))
        for t in range(len(y)):
            y[t] = (y[t] - shift) * scale
            pull[t] = y[t]


@kernel
def _best_knot(ordered: np.ndarray, upper: bool, least_q: int, blur: float) -> tuple:
    """The knot b that makes ψ = min(y - b, 0) most telling, where y is mirrored for the `upper` end.

    Returns b, E[ψ'], E[ψ], E[ψ y], and the variance of ψ beyond its part in y.
    """
    length = len(ordered)
    sign, first, stride = (-1.0, length - 1, -1) if upper else (1.0, 0, 1)
    # Sums about the extreme sample stay exact when most of the samples sit on it.
    extreme, total, power, rank, q = sign * ordered[first], 0.0, 0.0, 0, least_q
    best, chosen = -1.0, (0.0, 0.0, 0.0, 0.0, 1.0)
    while q < length:
        while rank < q:
            depth = sign * ordered[first + stride * rank] - extreme
            total, power, rank = total + depth, power + depth * depth, rank + 1
        knot = sign * ordered[first + stride * q] * 1.0
        if knot > 0 and best >= 0:
            break
        depth, share = knot - extreme, q / length
        mean = (total - q * depth) / length
        square = (power - 2 * depth * total + q * depth * depth) / length
        linear = square + knot * mean
        variance = max(square - mean * mean - linear * linear, 0.0) + 1e-14
        merit = (share - linear) ** 2 / (variance + share * blur * blur)
        if merit > best:
            best, chosen = merit, (knot, share, mean, linear, variance)
        q += 1 + min(q // 16, length // 256)
    return chosen


@kernel
def _place_knots(
    ordered: np.ndarray,
    least_q: int,
    blur: np.ndarray,
    shapes: np.ndarray,
    excess: np.ndarray,
    beyond: np.ndarray,
) -> None:
    """Choose a knot at each end, and weigh the two by least squares."""
    for row in range(len(ordered)):
        y, shape = ordered[row], shapes[row]
        low, low_share, low_mean, low_linear, low_variance = _best_knot(y, False, least_q, blur[row])
        high, high_share, high_mean, high_linear, high_variance = _best_knot(y, True, least_q, blur[row])
        low_slope, high_slope = low_share - low_linear, high_share - high_linear
        shared = low_mean * high_mean - low_linear * high_linear
        determinant = low_variance * high_variance - shared * shared
        if low + 0.3 < -high and determinant > 1e-3 * low_variance * high_variance:
            low_weight = (high_variance * low_slope - shared * high_slope) / determinant
            high_weight = (low_variance * high_slope - shared * low_slope) / determinant
        elif low_slope**2 * high_variance > high_slope**2 * low_variance:
            low_weight, high_weight = low_slope / low_variance, 0.0
        else:
            low_weight, high_weight = 0.0, high_slope / high_variance
        excess[row] = low_weight * low_slope + high_weight * high_slope + 1e-12
        beyond[row] = low_share if abs(low_weight * low_slope) > abs(high_weight * high_slope) else high_share
        low_weight, high_weight = low_weight / (1 + excess[row]), high_weight / (1 + excess[row])
        shape[0], shape[1], shape[2], shape[3] = low, -high, low_weight, high_weight
        shape[4] = low_weight * low_linear + high_weight * high_linear
        shape[5] = low_weight * low_mean - high_weight * high_mean
