"""How well the data determine each component, as the signal-to-interference ratio to expect."""

import math

import numpy as np

_BEST_DB = 100.0


def likelihood_quality_db(information: np.ndarray, autocorrelation: np.ndarray, samples: int) -> np.ndarray:
    """From the Cramér-Rao bound, given each component's Fisher information."""
    # Neighbouring samples of two smooth signals repeat each other's evidence.
    shared = np.clip(np.outer(autocorrelation, autocorrelation), 0, 0.98)
    independent = samples * (1 - shared) / (1 + shared)
    # A search over k directions makes even Gaussian data look about this informative.
    chance = 24 * (len(information) + 4) / independent.diagonal()
    information = np.maximum(information - chance, 1 + 1e-9)
    return _to_db(information / (np.outer(information, information) - 1) / independent)


def kurtosis_quality_db(kurtosis: np.ndarray, samples: int) -> np.ndarray:
    """From the variance of a fourth-order estimate, given each component's excess kurtosis."""
    chance = kurtosis_by_chance(len(kurtosis), samples)
    strength = np.sqrt(np.maximum(kurtosis**2 - (chance * np.where(kurtosis > 0, 1.5, 0.7)) ** 2, 1e-12))
    # var(y³) beyond its linear part needs sixth moments; this curve meets it for uniform, Gaussian and Laplace.
    noise = np.where(kurtosis > 0, 6 + 10 * kurtosis + 2 * kurtosis**2, 6 * np.abs(1 + kurtosis / 2) ** 2.5)
    power = strength**2
    spread = np.add.outer(power * noise, power * noise + power**2)
    return _to_db(spread / np.add.outer(power, power) ** 2 / samples)


def kurtosis_by_chance(components: int, samples: int) -> float:
    """The excess kurtosis that a search can find in Gaussian data."""
    return (4 + math.sqrt(2 * components)) * math.sqrt(24 / samples)


def _to_db(crosstalk: np.ndarray) -> np.ndarray:
    np.fill_diagonal(crosstalk, 0)
    return -10 * np.log10(np.clip(crosstalk.sum(axis=1), 10 ** (-_BEST_DB / 10), 1))
