"""One Newton step on the likelihood, whether its statistics come from samples or from sums.

Steps are relative, `rows += step @ rows`, and not held orthogonal: exact whiteness is itself an error of
the size of the crosstalk. The Hessian is approximated by its 2 x 2 blocks, one for each pair.
"""

import math

import numpy as np

from streamica.ica.compiled import Matrix, kernel

_CURVATURE_FLOOR = 0.03  # twice this costs the 64-channel `implant` over a decibel
_ABSORBED = 0.03  # twice the outputs' squared correlation within a band and within a frame, as EEG has it
_LONGEST_STEP = 0.5  # as the norm of a row's change
_MOST_STRETCH = 0.3
_PRIOR = 2.2  # samples' worth a component: the most that costs short white recordings nothing


def followed(curvature: np.ndarray, has_cells: bool) -> np.ndarray:
    """The curvature that a step meets. Spectra and loudness follow the outputs, and so absorb a little."""
    return curvature - _ABSORBED if has_cells else curvature


def prior_weight(components: int, samples: int) -> float:
    return _PRIOR * components**2 / (components + 16) / samples


def relative_gradient(
    products: np.ndarray, curvature: np.ndarray, correlation: np.ndarray, loadings: np.ndarray, weight: float
) -> tuple[np.ndarray, np.ndarray]:
    """The gradient at fixed variances, and the curvature to match, from E[ψp yq], E[ψp' yq²] and E[yp yq].

    Each score gains the multiple of y that makes E[ψ y] one. That also takes out the Gaussian part which the
    scores of samples and of cells both hold, so it counts once.

    `loadings` are the components' correlations with the sphered sensors. A prior of that `weight`
    favours large ones, so that what the data leave open stays close to sphering, not to noise.
    """
    return _gradient(
        products, curvature, correlation, (loadings * np.square(loadings)).dot(loadings.T), weight
    )


@kernel
def _gradient(
    products: Matrix, curvature: Matrix, correlation: Matrix, prior: Matrix, weight: float
) -> tuple[np.ndarray, np.ndarray]:
    count, gradient, matched = len(prior), np.empty(prior.shape), np.empty(prior.shape)
    for p in range(count):
        excess = products[p, p] - weight * prior[p, p] - 1
        for q in range(count):
            gradient[p, q] = products[p, q] - weight * prior[p, q] - excess * correlation[p, q]
            matched[p, q] = curvature[p, q] - excess
        gradient[p, p] = 0.0
    return gradient, matched


@kernel
def lifts(curvature: Matrix) -> np.ndarray:
    """What must be added to each pair's curvatures for its least eigenvalue to reach a floor."""
    lift = np.zeros(curvature.shape)
    for p in range(len(curvature)):
        for q in range(p):
            first, second = curvature[p, q], curvature[q, p]
            lift[p, q] = lift[q, p] = max(
                0.0, _CURVATURE_FLOOR - (first + second - np.sqrt((first - second) ** 2 + 4)) / 2
            )
    return lift


@kernel
def solve_pairs(gradient: Matrix, curvature: Matrix) -> np.ndarray:
    """The gradient divided by the block Hessian, whose eigenvalues are held above a floor."""
    solved, lift = np.zeros(gradient.shape), lifts(curvature)
    for p in range(len(curvature)):
        for q in range(p):
            first, second = curvature[p, q] + lift[p, q], curvature[q, p] + lift[p, q]
            solved[p, q] = (second * gradient[p, q] - gradient[q, p]) / (first * second - 1)
            solved[q, p] = (first * gradient[q, p] - gradient[p, q]) / (first * second - 1)
    return solved


def limit_step(step: np.ndarray) -> np.ndarray:
    """Shorten a step where it is too long to trust, alike for both entries of a pair."""
    step, stretch = _limit_rows(step)
    # Many modest rows can still add up to a squeeze of one direction, from which recovery is slow.
    if np.vdot(stretch, stretch) > _MOST_STRETCH**2:
        square = stretch.dot(stretch)
        if np.vdot(square, square) > _MOST_STRETCH**4:  # each test bounds the eigenvalues, which cost more
            step *= _MOST_STRETCH / max(np.abs(np.linalg.eigvalsh(stretch)).max(), _MOST_STRETCH)
    return step


@kernel
def _limit_rows(step: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """The step with no row longer than `_LONGEST_STEP`, and its symmetric part."""
    shares, limited, stretch = np.empty(len(step)), np.empty(step.shape), np.empty(step.shape)
    for p in range(len(step)):
        square = 0.0
        for q in range(len(step)):
            square += step[p, q] ** 2
        shares[p] = _LONGEST_STEP / max(math.sqrt(square), _LONGEST_STEP)
    for p in range(len(step)):
        for q in range(len(step)):
            limited[p, q] = step[p, q] * min(shares[p], shares[q])
            stretch[p, q] = (step[p, q] + step[q, p]) / 2 * min(shares[p], shares[q])
    return limited, stretch
