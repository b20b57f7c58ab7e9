"""The methods that the papers' experiments compare, each from samples to an unmixing matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np
from picard import picard
from sklearn.decomposition import FastICA

Method = Callable[[np.ndarray], np.ndarray]


def fitted(estimator: Any) -> Method:
    return lambda samples: estimator.fit(samples).components_


def peers(fastica_fun: str, picard_fun: str) -> dict[str, Method]:
    """FastICA and Picard-O with these nonlinearities. Both whiten by SVD, in float64."""

    def run_picard(samples: np.ndarray) -> np.ndarray:
        whitener, rows, _ = picard(samples.T, fun=picard_fun, tol=1e-4, max_iter=200, random_state=0)
        return rows @ whitener

    return {"FastICA": fitted(FastICA(fun=fastica_fun, random_state=0)), "Picard": run_picard}
