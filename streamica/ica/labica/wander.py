"""Finding k flat sources from far fewer than k² samples, where descent ends in a chance minimum.

A source of excess kurtosis κ draws a row of cosine m with it only as samples * κ m⁴, while the share of the
sphere at that cosine falls as exp(-k m² / 2). Between the two lies a barrier, whose height grows with

    difficulty = k² / (samples * |κ|)

so a find takes a number of trials that is exponential in it, and what can be cut is the cost of a trial. Free
rows descend on the overshoot of a narrow support by the method of multipliers: a sample that stays outside
pushes ever harder. That drives a row out of a chance minimum, which a few samples hold up, and not out of a
source. Each source on which a row comes to rest is taken out, which lowers the barrier for the rest.
"""

import math

import numpy as np
from scipy.linalg import null_space

from streamica.ica.labica.polish import unit
from streamica.ica.whitening import nearest_rotation

_ROWS, _STEPS = 64, 80  # of a round: enough rows for BLAS, and enough steps to leave a chance minimum
# These gave the most finds a step on uniform sources with 25 samples each, as in the papers benchmark.
_SUPPORT, _RATE, _MOMENTUM, _MEMORY, _PUSH = 1.2, 2.2, 0.96, 0.985, 0.3
_AT_REST = 0.88  # the length of a row's mean over a round: about 0.75 while it roams, and 0.98 at a source
_HARDEST = 6.5  # difficulty, at which a search takes minutes; each unit more takes over five times as long


def wander(signals: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """A rotation of white `signals` (k, samples) toward flat sources, or None where this does not suit."""
    count, length = signals.shape
    if count**2 <= length:  # `settle` finds so few faster
        return None
    # The sources' mean kurtosis, which no rotation hides (Mardia 1970), must be deeper than chance minima.
    flatness = 2 - float(np.einsum("kt,kt->t", signals, signals).var()) / count
    if flatness < max(math.sqrt(24 * count / length), count**2 / length / _HARDEST):
        return None
    found, basis, idle = np.empty((0, count)), np.eye(count), 0
    rows = unit(rng.normal(size=(_ROWS, count))).astype(np.float32)
    velocity, multipliers = np.zeros_like(rows), np.zeros((_ROWS, length), np.float32)
    while len(basis) ** 2 > length / 2 and idle < _patience(len(basis) ** 2 / (length * flatness)):
        rows, velocity, means = _roam(signals, rows, velocity, multipliers)
        at_rest, idle = np.linalg.norm(means, axis=1) > _AT_REST, idle + 1
        if at_rest.any():
            resting = unit(means[at_rest])
            resting = resting[~np.tril(np.abs(resting @ resting.T) > 1 / 2, -1).any(axis=1)][: len(basis) - 1]
            rest = null_space(resting).T
            found, basis, idle = np.vstack([found, resting @ basis]), rest @ basis, 0
            signals, rows, velocity = rest @ signals, unit(rows @ rest.T), velocity @ rest.T
            multipliers[at_rest] = 0
    return nearest_rotation(np.vstack([found, basis]))


def _patience(difficulty: float) -> float:
    """In rounds: about six times what a find takes."""
    return 2 + math.exp(1.6 * difficulty) / 50


def _roam(
    signals: np.ndarray, rows: np.ndarray, velocity: np.ndarray, multipliers: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One round, which updates `multipliers`. Returns the last rows and velocity, and the rows' means."""
    rate, total = _RATE / math.sqrt(signals.size), np.zeros_like(rows)
    overshoot, clipped = np.empty((2, *multipliers.shape), np.float32)
    for _ in range(_STEPS):
        np.matmul(rows, signals, out=overshoot)
        overshoot += multipliers
        overshoot -= np.clip(overshoot, -_SUPPORT, _SUPPORT, out=clipped)
        velocity = _MOMENTUM * velocity - rate * (overshoot @ signals.T)
        multipliers *= _MEMORY
        multipliers += np.multiply(overshoot, _PUSH * (1 - _MEMORY), out=overshoot)
        stepped = unit(rows + velocity - np.vecdot(velocity, rows)[:, None] * rows)
        rows, velocity, total = stepped, stepped - rows, total + stepped
    return rows, velocity, total / _STEPS
