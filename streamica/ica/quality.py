"""How well the data determine each component, as the signal-to-interference ratio to expect."""

import math

import numpy as np

from streamica.ica.compiled import kernel
from streamica.ica.likelihood.score_functions import autocorrelation, broad_information

_BEST_DB = 100.0
# The most broad information that k directions of Gaussian data show, in units of (k + 4) / samples.
_CHANCE_INFORMATION = 6.0


@kernel
def score_quality_db(information: np.ndarray, shape_sums: np.ndarray, samples: int) -> np.ndarray:
    """For a likelihood fit. Information counts only as far as chance could not have produced it."""
    lagged, broad, sure = (
        autocorrelation(shape_sums),
        broad_information(shape_sums),
        np.empty(len(shape_sums)),
    )
    for p in range(len(sure)):
        repeated = min(abs(lagged[p]) ** 3, 0.98)
        chance = _CHANCE_INFORMATION * (len(sure) + 4) / samples * (1 + repeated) / (1 - repeated)
        sure[p] = information[p] - (information[p] - 1) * (chance / max(broad[p] - 1, chance)) ** 2
    return likelihood_quality_db(sure, lagged, samples)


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
    return _to_db(bound)


def kurtosis_quality_db(kurtosis: np.ndarray, samples: int) -> np.ndarray:
    """From the variance of a fourth-order estimate, given each component's excess kurtosis."""
    chance = kurtosis_by_chance(len(kurtosis), samples)
    strength = np.sqrt(np.maximum(kurtosis**2 - (chance * np.where(kurtosis > 0, 1.5, 0.7)) ** 2, 1e-12))
    # var(y³) beyond its linear part needs sixth moments. This curve fits uniform, Gaussian and Laplace.
    noise = np.where(kurtosis > 0, 6 + 10 * kurtosis + 2 * kurtosis**2, 6 * np.abs(1 + kurtosis / 2) ** 2.5)
    power = strength**2
    spread = np.add.outer(power * noise, power * noise + power**2)
    return _to_db(spread / np.add.outer(power, power) ** 2 / samples)


def kurtosis_by_chance(components: int, samples: int) -> float:
    """The excess kurtosis that a search can find in Gaussian data."""
    return (4 + math.sqrt(2 * components)) * math.sqrt(24 / samples)


@kernel
def _to_db(crosstalk: np.ndarray) -> np.ndarray:
    decibels = np.empty(len(crosstalk))
    for p in range(len(crosstalk)):
        total = 10 ** (-_BEST_DB / 10)
        for q in range(len(crosstalk)):
            total += 0.0 if p == q else crosstalk[p, q]
        decibels[p] = 0.0 if total >= 1 else -10 * math.log10(total)
    return decibels
