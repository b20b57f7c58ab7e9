"""Finding k sources that are bounded at both ends from fewer than k²/2 samples.

So few samples give the contrast more chance minima than true ones, and a true one lies behind a barrier that
grows with k² / samples: the difficulty. Rows that are kept moving by noise cross it now and then, and stay.
Free rows cross it sooner than orthogonal ones, which stick in chance minima unless the noise is greater.
Each source that is taken out lowers the barrier for the rest.
"""

import math

import numpy as np
from scipy.linalg import null_space

from streamica.ica.labica.search import SUPPORT, search_narrow_supports
from streamica.ica.whitening import nearest_rotation

_EASY, _HARDEST = 2.0, 6.0  # difficulties; each unit more takes four times as many steps
_FEWEST_SAMPLES = 20  # for each source; with fewer, chance minima are nearly as deep as true ones
_FLAT = -0.9  # a uniform source has an excess kurtosis of -1.2; the barrier grows with its inverse square
_ROWS, _STEPS = 64, 120  # of a round
_RATE, _MOMENTUM, _FIRST_NOISE = 3.2, 0.95, 0.17  # finds are about as frequent at rates from 2.6 to 3.6
# Lengths of a row's mean over a round. Noise holds the median at the first; at a source it is about 0.88.
_ROAMING, _AT_REST = 0.55, 0.8


def wander_to_narrow_supports(signals: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As `search_narrow_supports`, but sources are first taken out singly until that can find the rest."""
    count, length = signals.shape
    within_reach = _EASY < count**2 / length <= _HARDEST and length >= _FEWEST_SAMPLES * count
    if not (within_reach and _mean_kurtosis(signals) < _FLAT):
        return search_narrow_supports(signals, rng)
    found, basis, rest = np.empty((0, count)), np.eye(count), signals
    rows, noise, idle = rng.normal(size=(_ROWS, count)), _FIRST_NOISE, 0
    while len(rest) ** 2 > length and idle < _patience(len(rest) ** 2 / length):
        rows, means = _wander(rest, rows, noise, rng)
        lengths = np.linalg.norm(means, axis=1)
        noise, idle = noise * (float(np.median(lengths)) / _ROAMING) ** 0.25, idle + 1
        resting = _unit(means[lengths > _AT_REST])
        if len(resting):
            resting = resting[~np.tril(np.abs(resting @ resting.T) > 0.5, -1).any(axis=1)]
            found, inner, idle = np.vstack([found, resting @ basis]), null_space(resting).T, 0
            basis, rest, rows = inner @ basis, inner.astype(np.float32) @ rest, rows @ inner.T
    return nearest_rotation(np.vstack([found, search_narrow_supports(rest, rng) @ basis]))


def _mean_kurtosis(signals: np.ndarray) -> float:
    """The mean excess kurtosis of the sources in white `signals`, which no rotation hides (Mardia 1970)."""
    return float(np.einsum("kt,kt->t", signals, signals).var()) / len(signals) - 2


def _patience(difficulty: float) -> float:
    """In rounds. A find takes about 20 exp(1.4 difficulty) steps of one row, and seldom six times as many."""
    return 8 + 6 * 20 * math.exp(1.4 * difficulty) / (_ROWS * _STEPS)


def _wander(
    signals: np.ndarray, rows: np.ndarray, noise: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """One round of Langevin steps with momentum. Returns where `rows` end, and their means on the way."""
    count, length = signals.shape
    rows = _unit(rows.astype(np.float32))
    rate, width = _RATE / math.sqrt(count * length), noise * math.sqrt(12 / count)
    velocity, means = np.zeros_like(rows), np.zeros_like(rows)
    outputs, overshoot = np.empty((2, len(rows), length), np.float32)
    for _ in range(_STEPS):
        np.matmul(rows, signals, out=outputs)
        np.subtract(outputs, np.clip(outputs, -SUPPORT, SUPPORT, out=overshoot), out=overshoot)
        kick = width * (rng.random(rows.shape, np.float32) - 0.5)
        velocity = _MOMENTUM * velocity - rate * (overshoot @ signals.T) + kick
        stepped = _unit(rows + velocity - np.vecdot(velocity, rows)[:, None] * rows)
        rows, velocity, means = stepped, stepped - rows, means + stepped / _STEPS
    return rows, means


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
