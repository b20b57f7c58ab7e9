"""Fitting rows to the bounds of their own outputs.

Newton steps climb the likelihood of the `knots`' scores. Its determinant keeps rows apart without making them
orthogonal. For white signals z, the Hessian is about 2 + excess:

    w ← w + (the row of W⁻ᵀ - w - E[ψ z]) / (2 + excess)
"""

import math
from typing import NamedTuple

import numpy as np

from streamica.ica.compiled import Matrix32, Vector32, kernel
from streamica.ica.labica.knots import knots_of, score

# Steps go on while one multiplies some row's information by this. A faint row gains slowly at first.
_LEAST_GAIN, _LEAST_FAINT_GAIN = 2.0, 1.2
_STRONG = 200  # a row's power over its error, from which it is not faint
_PEAK = 16.0  # above its spread, how far a trace of another sparse source reaches: the sparsities benchmark


class Rows(NamedTuple):
    """All the unit rows, and what holds for each that was free to move."""

    rows: np.ndarray
    excess: np.ndarray  # Fisher information above a Gaussian's
    residuals: np.ndarray  # the last step, over the size at which steps stop
    steps: int


def polish(
    signals: np.ndarray, rows: np.ndarray, free: np.ndarray, least_q: int, max_steps: int, error: float
) -> Rows:
    """Move the rows numbered `free`, now off by about `error`, of a square unmixing of white `signals`."""
    count, length = signals.shape
    rows, leverage = rows.copy(), np.einsum("kt,kt->t", signals, signals) / length
    outputs, scores = np.zeros((2, len(free), length), np.float32)
    moved, beyond, best = np.full(len(free), error), np.ones(len(free)), np.ones(len(free))
    for steps in range(1, max_steps + 1):
        current = rows[free]
        np.matmul(current.astype(np.float32), signals, out=outputs)
        _leave_one_out(outputs, scores, leverage)
        scores.sort(axis=1)
        # Knots tighten only as fast as the row settles. Else a sparse source that still holds a trace of
        # another would pass for exact, on the samples where both are zero.
        shapes, excess, beyond = knots_of(scores, least_q, moved * (1 + _PEAK * beyond**2))
        score(outputs, shapes, scores)
        pull = (scores @ signals.T) * ((1 + excess) / length)[:, None]
        stepped = unit(current + (np.linalg.inv(rows).T[free] - current - pull) / (2 + excess)[:, None])
        rows[free], moved = stepped, np.linalg.norm(stepped - current, axis=1)
        least_gain = np.where(excess > _STRONG * count / length, _LEAST_GAIN, _LEAST_FAINT_GAIN)
        residuals = np.maximum((1 + excess) / best - 1, 0) / (least_gain - 1)
        if steps > 1:  # the first step has no scores to leave out, and overstates
            best = np.maximum(best, 1 + excess)
            if residuals.max() < 1:
                break
    return Rows(rows, excess, residuals, steps)


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.sqrt(np.vecdot(rows, rows))[:, None]


@kernel
def _leave_one_out(outputs: Matrix32, scores: Matrix32, leverage: Vector32) -> None:
    """Undo each sample's pull on its own output, standardise, and leave a copy in `scores`.

    Else k free weights would line up k samples on a bound that is not there.
    """
    count, length = outputs.shape
    for row in range(count):
        total = power = 0.0
        for t in range(length):
            outputs[row, t] = y = outputs[row, t] + leverage[t] * scores[row, t]
            total += y
            power += y * y
        mean = total / length
        shift, scale = np.float32(mean), np.float32(1 / math.sqrt(power / length - mean * mean + 1e-30))
        for t in range(length):
            scores[row, t] = outputs[row, t] = (outputs[row, t] - shift) * scale
