"""Sources and mixtures whose truth is known."""

from collections.abc import Callable, Sequence

import numpy as np

_FAMILIES: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "laplace": lambda rng, count: rng.laplace(size=count),
    "uniform": lambda rng, count: rng.uniform(size=count),
    "gaussian": lambda rng, count: rng.normal(size=count),
    "exponential": lambda rng, count: rng.exponential(size=count),
    "rayleigh": lambda rng, count: rng.rayleigh(size=count),
    "lognormal": lambda rng, count: rng.lognormal(sigma=0.1, size=count),
    "student": lambda rng, count: rng.standard_t(5, size=count),
    "bimodal": lambda rng, count: rng.choice([-1.0, 1.0], count) + rng.normal(scale=0.4, size=count),
    "sinusoid": lambda rng, count: np.sin(rng.uniform(0.1, 2.5) * np.arange(count) + rng.uniform(0, 6)),
}


def sources(families: Sequence[str], count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` samples of one zero-mean, unit-variance source for each family name."""
    drawn = np.column_stack([_FAMILIES[family](rng, count) for family in families])
    return (drawn - drawn.mean(axis=0)) / drawn.std(axis=0)


def mixing(channels: int, rng: np.random.Generator, condition: float | None = None) -> np.ndarray:
    """A square Gaussian mixing matrix, with its singular values spread to `condition` if that is given."""
    matrix = rng.normal(size=(channels, channels))
    if condition is None:
        return matrix
    left, _, right = np.linalg.svd(matrix)
    return (left * np.geomspace(1, 1 / condition, channels)) @ right
