"""How well the likelihood determines each component."""

import math

import numpy as np

from streamica.ica.compiled import Matrix, Vector, kernel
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
    broad, weights, bands = broad_information(shape_sums), scores.sample_weights, len(scores.band_weights)
    return to_db(_crosstalk(information, broad, weights, curvature, dispersion, bands, samples))


@kernel
def _crosstalk(
    information: Vector,
    broad: Vector,
    weights: Vector,
    curvature: Matrix,
    dispersion: Vector,
    bands: int,
    samples: int,
) -> np.ndarray:
    """Information counts only as far as chance could not have produced it."""
    count = len(information)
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
    return bound


def dispersion_of(products: np.ndarray, sizes: np.ndarray, curvature: np.ndarray, samples: int) -> np.ndarray:
    """(k,): the variance of each component's gradient, over what the likelihood expects; at least 1.

    `products` (parts, k, k) are the shares of E[ψ yᵀ] of stretches of so many `sizes`. Under the model, an
    entry's variance is its curvature over the number of samples.
    """
    errors = products - products.sum(axis=0) * (sizes / samples)[:, None, None]
    ratios = np.einsum("jpq,jpq->pq", errors, errors) / np.maximum(curvature, 1e-3)
    scatter = (ratios.sum(axis=1) - ratios.diagonal()) * (samples / max(1, len(ratios) - 1))
    # The usual value counts as one more stretch, which decides while there are few.
    return np.maximum(scatter + _USUAL_DISPERSION / len(products), 1.0)
