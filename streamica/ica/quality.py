"""How well the data determine each component, as the signal-to-interference ratio to expect."""

import math

import numpy as np

from streamica.ica.compiled import kernel

_BEST_DB = 100.0
_CHANCE_TILES = 4.0


@kernel
def likelihood_quality_db(information: np.ndarray, autocorrelation: np.ndarray, samples: int) -> np.ndarray:
    """From the Cramér-Rao bound, given each component's Fisher information."""
    bound = np.empty((len(information), len(information)))
    for p in range(len(information)):
        for q in range(len(information)):
            own, other = max(information[p], 1 + 1e-9), max(information[q], 1 + 1e-9)
            # Neighbouring samples of two smooth signals repeat each other's evidence.
            shared = min(max(autocorrelation[p] * autocorrelation[q], 0.0), 0.98)
            bound[p, q] = other * (1 + shared) / ((own * other - 1) * (1 - shared) * samples)
    return to_db(bound)


def rotation_quality_db(kurtosis: np.ndarray, samples: float, cells: np.ndarray, tiles: int) -> np.ndarray:
    """From the variance of a Givens angle, given the kurtosis of so many independent `samples`, and cells."""
    chance = kurtosis_by_chance(len(kurtosis), samples)
    strength = np.sqrt(np.maximum(kurtosis**2 - (chance * np.where(kurtosis > 0, 1.5, 0.7)) ** 2, 1e-12))
    # var(y³) beyond its linear part needs sixth moments. This curve fits uniform, Gaussian and Laplace.
    noise = np.where(kurtosis > 0, 6 + 10 * kurtosis + 2 * kurtosis**2, 6 * np.abs(1 + kurtosis / 2) ** 2.5)
    power = strength**2
    spread = np.add.outer(power * noise, power * noise + power**2)
    precision = np.add.outer(power, power) ** 2 * samples / spread
    if cells.size:
        # Angles are a regression of the tiles' cross terms v on their differences u, so the error is v / u.
        powers = np.einsum("ppj->pj", cells).astype(np.float64)
        gram, cross = powers @ powers.T, np.triu(np.vecdot(cells, cells), 1)
        uu, vv = np.add.outer(gram.diagonal(), gram.diagonal()) - 2 * gram, 4 * (cross + cross.T) + 1e-30
        chance = 1 + (_CHANCE_TILES + math.sqrt(len(cells))) / math.sqrt(tiles)
        precision += 2 * tiles * np.maximum(uu - chance**2 * vv, 0) ** 2 / (uu * vv + 1e-30)
    return to_db(1 / (precision + 1e-9) + 0.25 / samples)


def kurtosis_by_chance(components: int, samples: float) -> float:
    """The excess kurtosis that a search can find in Gaussian data."""
    return (4 + math.sqrt(2 * components)) * math.sqrt(24 / samples)


@kernel
def to_db(crosstalk: np.ndarray) -> np.ndarray:
    decibels = np.empty(len(crosstalk))
    for p in range(len(crosstalk)):
        total = 10 ** (-_BEST_DB / 10)
        for q in range(len(crosstalk)):
            total += 0.0 if p == q else crosstalk[p, q]
        decibels[p] = 0.0 if total >= 1 else -10 * math.log10(total)
    return decibels
