"""The methods that the papers' experiments compare, each from samples to an unmixing matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from picard import picard
from sklearn.decomposition import FastICA

from benchmarks.harness import PLOTS

Method = Callable[[np.ndarray], np.ndarray]


def fitted(estimator: Any) -> Method:
    return lambda samples: estimator.fit(samples).components_


def peers(fastica_fun: str, picard_fun: str) -> dict[str, Method]:
    """FastICA and Picard-O with these nonlinearities. Both whiten by SVD, in float64."""

    def run_picard(samples: np.ndarray) -> np.ndarray:
        whitener, rows, _ = picard(samples.T, fun=picard_fun, tol=1e-4, max_iter=200, random_state=0)
        return rows @ whitener

    return {"FastICA": fitted(FastICA(fun=fastica_fun, random_state=0)), "Picard": run_picard}


def finish(axes: Axes, x_label: str, y_label: str, title: str = "") -> None:
    axes.set(xlabel=x_label, ylabel=y_label, title=title)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def save(figure: Figure, name: str) -> None:
    PLOTS.mkdir(parents=True, exist_ok=True)
    figure.savefig(PLOTS / f"{name}.png", dpi=100)
