"""How well the likelihood determines each component."""

import math

import numpy as np

from streamica.ica.compiled import kernel
from streamica.ica.likelihood.score_functions import broad_information
from streamica.ica.quality import to_db
from streamica.records.solver_state import Scores

# The most broad information that k directions of Gaussian data show, in units of (k + 4) / samples.
_CHANCE_INFORMATION = 6.0
# Likewise for a pair of equal spectra, in units of (bands + k) / samples.
_CHANCE_SPECTRA = 6.0
_CURVATURE_BIAS = 0.1  # the cells' curvature is approximate: Gaussians of one spectrum show up to this
_USUAL_DISPERSION = 2.0


def score_quality_db(
    scores: Scores,
    information: np.ndarray,
    shape_sums: np.ndarray,
    curvature: np.ndarray,
    dispersion: np.ndarray,
    samples: int,
) -> np.ndarray:
    """For a likelihood fit: the Cramér-Rao bound, widened by the `dispersion` of the gradient."""
    weights = scores.sample_weights
    shape_sums = np.ascontiguousarray(shape_sums)
    return _score_quality_db(
        information, shape_sums, weights, curvature, dispersion, len(scores.band_weights), samples
    )


@kernel
def _score_quality_db(
    information: np.ndarray,
    shape_sums: np.ndarray,
    weights: np.ndarray,
    curvature: np.ndarray,
    dispersion: np.ndarray,
    bands: int,
    samples: int,
) -> np.ndarray:
    """Information counts only as far as chance could not have produced it."""
    count, broad = len(information), broad_information(shape_sums)
    sure, bound = np.empty((count, count)), np.empty((count, count))
    for p in range(count):
        chance = _CHANCE_INFORMATION * (count + 4) / (samples * weights[p])
        doubted = (information[p] - 1) * (chance / max(broad[p] - 1, chance)) ** 2
        for q in range(count):
            sure[p, q] = curvature[p, q] - weights[p] * doubted if bands else information[p] - doubted
    for p in range(count):
        for q in range(count):
            independent = samples / math.sqrt(dispersion[p] * dispersion[q])
            chance = _CHANCE_SPECTRA * (bands + count) / independent + _CURVATURE_BIAS if bands else 0.0
            determinant = max(sure[p, q] * sure[q, p] - 1 - chance, 1e-9)
            bound[p, q] = max(sure[q, p], 1e-3) * dispersion[p] / (determinant * samples)
    return to_db(bound)


@kernel
def dispersion_of(products: np.ndarray, sizes: np.ndarray, curvature: np.ndarray, samples: int) -> np.ndarray:
    """(k,): the variance of each component's gradient, over what the likelihood expects; at least 1.

    `products` (parts, k, k) are the shares of E[ψ yᵀ] of stretches of so many `sizes`. Under the model, an
    entry's variance is its curvature over the number of samples.
    """
    parts, count = len(products), len(curvature)
    dispersion = np.full(count, _USUAL_DISPERSION)
    for p in range(count if count > 1 else 0):
        scatter = 0.0
        for q in range(count):
            total = squares = 0.0
            for part in range(parts if p != q else 0):
                total += products[part, p, q]
            for part in range(parts if p != q else 0):
                squares += (products[part, p, q] - total * sizes[part] / samples) ** 2
            scatter += squares * samples / max(curvature[p, q], 1e-3)
        # The usual value counts as one more stretch, which decides while there are few.
        dispersion[p] = max(1.0, scatter / (count - 1) + _USUAL_DISPERSION / parts)
    return dispersion
