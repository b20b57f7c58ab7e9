"""The likelihood's sums over some samples, and the scores that they are taken with.

Sums have a row for each component: Σ ψp yq, then Σ ψp' yq², then what the next scores are fitted to.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamica.ica.compiled import kernel
from streamica.ica.likelihood.cell_variances import add_cell_sums, spectra_from
from streamica.ica.likelihood.score_functions import (
    SHAPE_SUMS,
    add_shape_sums,
    apply_scores,
    fit_coefficients,
    mean_slopes,
)
from streamica.records.solver_state import Scores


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
    count = len(outputs)
    of_cells, power = np.zeros((2, count, count)), np.zeros(scores.spectra.shape)
    if cells.size:
        add_cell_sums(
            of_cells[0], of_cells[1], power, cells, scores.spectra, scores.band_weights, scores.structured
        )
    shapes = np.zeros((count, SHAPE_SUMS))
    add_shape_sums(outputs, shapes)
    scored = apply_scores(outputs, scores.coefficients).dot(outputs.T)
    _gather(sums, scored, mean_slopes(shapes, scores.coefficients), shapes, of_cells, power, outputs.shape[1])


@kernel
def _gather(
    sums: np.ndarray,
    scored: np.ndarray,
    slopes: np.ndarray,
    shapes: np.ndarray,
    of_cells: np.ndarray,
    power: np.ndarray,
    length: int,
) -> None:
    count, bands = power.shape
    for p in range(count):
        slope = max(slopes[p], scored[p, p] / length)
        for q in range(count):
            sums[p, q] += of_cells[0, p, q] + scored[p, q]
            sums[p, count + q] += of_cells[1, p, q] + slope * shapes[q, 0]
        for place in range(SHAPE_SUMS):
            sums[p, 2 * count + place] += shapes[p, place]
        for band in range(bands):
            sums[p, 2 * count + SHAPE_SUMS + band] += power[p, band]


@kernel
def carry(sums: np.ndarray, change: np.ndarray) -> None:
    """Make `sums` (parts, k, ...) of outputs y into those of `change @ y`, in place.

    A product moves by its curvature times the step, and by the other rows' products, which makes this exact
    for Gaussian scores. A new scale is followed exactly too, since scores adapt to it.
    """
    count = len(change)
    turn, step, scale = np.empty((count, count)), np.empty((count, count)), np.zeros(count)
    for p in range(count):
        for q in range(count):
            scale[p] += change[p, q] * change[p, q]
        scale[p] = np.sqrt(scale[p])
        for q in range(count):
            turn[p, q] = change[p, q] / scale[p]
            step[p, q] = turn[p, q] - (p == q)
    apart = np.empty((count, count))
    for part in range(len(sums)):
        for p in range(count):
            for q in range(count):
                apart[p, q] = sums[part, p, q]
            apart[p, p] = 0.0
        moved = np.dot(step, apart)
        for p in range(count):
            row, out, steps = sums[part, p], moved[p], step[p]
            curvature = row[count:]
            for q in range(count):
                out[q] += row[q] + curvature[q] * steps[q]
        turned = np.dot(moved, turn.T)
        for p in range(count):
            row, given = sums[part, p], turned[p]
            curvature, own = row[count:], row[p]
            for q in range(count):
                ratio = scale[q] / scale[p]
                row[q] = given[q] * ratio
                curvature[q] *= ratio * ratio
            row[p] = own
