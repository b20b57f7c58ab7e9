"""The likelihood's sums over some samples, and the scores that they are taken with.

Sums have a row for each component: Σ ψp yq, then Σ ψp' yq², then what the next scores are fitted to.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamica.ica.compiled import Matrix, Matrix32, Stack, Vector, kernel
from streamica.ica.likelihood.cell_variances import cell_sums, spectra_from
from streamica.ica.likelihood.score_functions import (
    SHAPE_SUMS,
    add_shape_sums,
    apply_scores,
    fit_coefficients,
    mean_slopes,
)
from streamica.records.solver_state import Scores

_NONE = (np.empty((0, 0), np.float32),) * 3  # the sums of no cells


class Parts(NamedTuple):
    """Views into an array of sums."""

    products: np.ndarray
    curvature: np.ndarray
    shapes: np.ndarray
    power: np.ndarray


def sums_shape(scores: Scores) -> tuple[int, int]:
    count, bands = scores.spectra.shape
    return count, 2 * count + SHAPE_SUMS + bands


def parts_of(sums: np.ndarray) -> Parts:
    count = sums.shape[-2]
    shapes = 2 * count + SHAPE_SUMS
    return Parts(
        sums[..., :count], sums[..., count : 2 * count], sums[..., 2 * count : shapes], sums[..., shapes:]
    )


def fit_scores(scores: Scores, shapes: np.ndarray, samples: int) -> tuple[Scores, np.ndarray]:
    """`scores` with new coefficients; and each component's Fisher information from its distribution alone.

    Beside cells, a sample's score keeps only its departure from a Gaussian's, and counts by its weight.
    """
    coefficients, information = fit_coefficients(np.ascontiguousarray(shapes), samples, scores.smooth)
    if scores.frame:
        coefficients[:, 0] -= 1
        coefficients *= scores.sample_weights[:, None]
    return replace(scores, coefficients=coefficients), information


def refit_scores(sums: np.ndarray, scores: Scores, samples: int) -> tuple[Scores, np.ndarray]:
    """`fit_scores` for sums that were taken with `scores`."""
    _, _, shapes, power = parts_of(sums)
    if scores.frame and power[0, 0]:
        scores = replace(scores, spectra=spectra_from(power))
    return fit_scores(scores, shapes, samples)


def add_sums(sums: np.ndarray, outputs: np.ndarray, cells: np.ndarray, scores: Scores) -> None:
    """Add the sums of float32 `outputs` (k, samples) and of their `cells`, of which there may be none."""
    shapes = np.zeros((len(outputs), SHAPE_SUMS))
    add_shape_sums(outputs, shapes)
    scored = apply_scores(outputs, scores.coefficients).dot(outputs.T)
    slopes = mean_slopes(shapes, scores.coefficients)
    _gather(
        sums, scored, slopes, shapes, outputs.shape[1], *(cell_sums(cells, scores) if cells.size else _NONE)
    )


@kernel
def _gather(
    sums: Matrix,
    scored: Matrix32,
    slopes: Vector,
    shapes: Matrix,
    length: int,
    products: Matrix32,
    curvature: Matrix32,
    power: Matrix32,
) -> None:
    count = len(sums)
    for p in range(count):
        slope, row = max(slopes[p], scored[p, p] / length), sums[p]
        for q in range(count):
            row[q] += scored[p, q] + (products[p, q] if len(power) else 0)
            row[count + q] += slope * shapes[q, 0] + (curvature[p, q] if len(power) else 0)
        for place in range(SHAPE_SUMS):
            row[2 * count + place] += shapes[p, place]
        for band in range(power.shape[1]):
            row[2 * count + SHAPE_SUMS + band] += power[p, band]


def carry(sums: np.ndarray, change: np.ndarray) -> None:
    """Make `sums` (parts, k, columns) of outputs y into those of `change @ y`, in place.

    A product moves by its curvature times the step, and by the other rows' products, which makes this exact
    for Gaussian scores. A new scale is followed exactly too, since scores adapt to it.
    """
    scale = np.sqrt(np.vecdot(change, change))
    turn = change / scale[:, None]
    _finish_carry(sums, _moved(sums, turn @ sums[:, :, : len(turn)], turn) @ turn.T, scale)


@kernel
def _moved(sums: Stack, turned: Stack, turn: Matrix) -> np.ndarray:
    """In `turned`, a step toward a row counts by the curvature, and not by that row's own product."""
    for part in range(len(sums)):
        for p in range(len(turn)):
            for q in range(len(turn)):
                excess = sums[part, p, len(turn) + q] - sums[part, q, q]
                turned[part, p, q] += excess * (turn[p, q] - (p == q))
    return turned


@kernel
def _finish_carry(sums: Stack, products: Stack, scale: Vector) -> None:
    for part in range(len(sums)):
        for p in range(len(scale)):
            row, given = sums[part, p], products[part, p]
            curvature, own = row[len(scale) :], row[p]
            for q in range(len(scale)):
                ratio = scale[q] / scale[p]
                row[q] = given[q] * ratio
                curvature[q] *= ratio * ratio
            row[p] = own
