"""How well the data determine each component, as the signal-to-interference ratio to expect."""

import math

import numpy as np

from streamica.ica.compiled import kernel
from streamica.ica.score_functions import autocorrelation, broad_information

_BEST_DB = 100.0
# The most broad information that k directions of Gaussian data show, in units of (k + 4) / samples.
_CHANCE_INFORMATION = 6.0


def score_quality_db(information: np.ndarray, shape_sums: np.ndarray, samples: int) -> np.ndarray:
    """For a likelihood fit. Information counts only as far as chance could not have produced it."""
    lagged = autocorrelation(shape_sums)
    repeated = np.minimum(np.abs(lagged * lagged * lagged), 0.98)
    chance = _CHANCE_INFORMATION * (len(information) + 4) / samples * (1 + repeated) / (1 - repeated)
    doubt = chance / np.maximum(broad_information(shape_sums) - 1, chance)
    return likelihood_quality_db(information - (information - 1) * doubt * doubt, lagged, samples)


def likelihood_quality_db(information: np.ndarray, autocorrelation: np.ndarray, samples: int) -> np.ndarray:
    """From the Cramér-Rao bound, given each component's Fisher information."""
    return _to_db(_cramer_rao(information, autocorrelation) / samples)


@kernel
def _cramer_rao(information: np.ndarray, autocorrelation: np.ndarray) -> np.ndarray:
    bound = np.empty((len(information), len(information)))
    for p in range(len(information)):
        for q in range(len(information)):
            own, other = max(information[p], 1 + 1e-9), max(information[q], 1 + 1e-9)
            # Neighbouring samples of two smooth signals repeat each other's evidence.
            shared = min(max(autocorrelation[p] * autocorrelation[q], 0.0), 0.98)
            bound[p, q] = other / (own * other - 1) * (1 + shared) / (1 - shared)
    return bound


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


def _to_db(crosstalk: np.ndarray) -> np.ndarray:
    crosstalk.flat[:: len(crosstalk) + 1] = 0
    return 10 * np.log10(np.maximum(1 / (crosstalk.sum(axis=1) + 10 ** (-_BEST_DB / 10)), 1))
