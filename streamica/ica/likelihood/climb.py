"""Likelihood steps over samples, from a Jacobi answer, with scores fitted to each component."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from streamica.ica.likelihood.cell_variances import (
    cell_costs,
    cell_sums,
    plain_spectra,
    sample_weights,
    spectra_from,
)
from streamica.ica.likelihood.newton import followed, limit_step, prior_weight, relative_gradient, solve_pairs
from streamica.ica.likelihood.quality import dispersion_of, score_quality_db
from streamica.ica.likelihood.score_functions import SHAPE_SUMS, add_shape_sums, apply_scores, mean_slopes
from streamica.ica.likelihood.sums import fit_scores
from streamica.ica.quality import PARTS
from streamica.ica.scores import entropies
from streamica.ica.spectra import CELL, excerpt, has_structure, spread_evenly
from streamica.ica.threads import in_halves
from streamica.records.solver_state import Scores

_STRUCTURE_RUNS = 64
_CHANCE_SCATTER = 2.0
_WEIGHING_STEPS = 3  # after these the samples keep their weights, so that the steps climb one function
_RUN = 1024  # samples at a time, so that outputs and scores stay in cache
_CACHED = 40_000  # values, likewise
_SCORE_EVIDENCE = 3500  # samples times excess Fisher information: enough to fit a score function
_SHORTEST_RETRY = 1e-3
# Samples a component. With fewer, scores are so smooth that steps are short even far from the peak.
_PLENTY = 100
_MEMORY = 7
_STEPS_A_SCORE = 2  # in a slow climb, score functions change less than the rows do
_SETTLED_SCORES = 0.2
# A climb ends when the square of the way left is this share of the sampling variance that stays in any case.
_TOLERANCE = 0.1
_SLOWEST = 0.63  # the ratio of one step to the last that is assumed where they shrink by less


@dataclass(frozen=True, eq=False)
class Evidence:
    """White float32 signals, as the likelihood reads them."""

    signals: np.ndarray  # (k, samples)
    cells: np.ndarray  # (k, frames, CELL, bands), with no bands if the order of the samples tells nothing
    band_weights: np.ndarray
    sensor_axes: np.ndarray
    coarse: bool  # the channels take few values

    def thinned(self, most: int) -> "Evidence":
        """At most so many samples, from all over."""
        length = self.signals.shape[1]
        if most >= length:
            return self
        frames = spread_evenly(max(1, self.cells.shape[1] * most // length), self.cells.shape[1])
        signals = self.signals.take(spread_evenly(most, length), axis=1)
        return replace(self, signals=signals, cells=self.cells.take(frames, axis=1))


@dataclass(frozen=True, eq=False)
class Climbed:
    """Unit-variance rows, and the square of the last step as a share of the sampling variance."""

    rows: np.ndarray
    steps: int
    converged: bool
    residual: float
    quality_db: np.ndarray
    scores: Scores
    dispersion: np.ndarray


def climb(evidence: Evidence, rows: np.ndarray, max_steps: int) -> Climbed:
    """Climb the likelihood of `rows @ evidence.signals`."""
    count, length = evidence.signals.shape
    history: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_MEMORY)
    base, step, base_gradient = rows, np.zeros((count, count)), np.zeros((count, count))
    base_curvature, size, left, slow = np.ones((count, count)), 0.0, np.inf, False
    surface, tolerance = _Surface(evidence, rows), _TOLERANCE * min(1.0, length / (_PLENTY * count)) ** 2
    for steps in range(1, max_steps + 1):
        gradient, curvature = surface.slope(rows, steps, slow, hurried=steps == 1 < max_steps)
        descent, ascent = -np.vdot(step, base_gradient), np.vdot(step, gradient)
        if ascent > descent > 0 and np.abs(step).max() > _SHORTEST_RETRY:
            # By the trapezoid rule the step lost likelihood. Try again where its slope crosses zero.
            step, slow = step * max(0.1, descent / (descent + ascent)), True
            rows = _moved(base, step)
            continue
        hessian = followed(curvature, evidence.cells.size > 0)
        newton = solve_pairs(gradient, hessian)
        before, size = size, math.sqrt(length * max(np.vdot(gradient, newton), 0) / max(1, count**2 - count))
        ratio = size / before if size < _SLOWEST * before else _SLOWEST
        left = (size * ratio / (1 - ratio)) ** 2  # of the later steps, as a geometric series
        # Where sources are independent, Newton converges at once and older steps would only mislead.
        # So would steps that were taken under other scores.
        if slow and ascent + descent > 0 and _largest_change(curvature, base_curvature) < _SETTLED_SCORES:
            history.append((step, gradient - base_gradient))
        else:
            history.clear()
        slow = slow or (steps > 2 and size > before / 2)
        step = -limit_step(_quasi_newton(gradient, hessian, history) if history else newton)
        base, base_gradient, base_curvature, rows = rows, gradient, curvature, _moved(rows, step)
        if steps > 1 and left < tolerance:
            break
    return Climbed(rows, steps, left < _TOLERANCE, size**2, *surface.assess(base_curvature))


class _Surface:
    """The likelihood's slope at given rows, under scores that follow them."""

    def __init__(self, evidence: Evidence, rows: np.ndarray) -> None:
        count, frames, _, bands = evidence.cells.shape
        self._evidence, self._length = evidence, evidence.signals.shape[1]
        parts = min(PARTS, max(1, frames // 4))
        self._sizes, self._information = np.full(parts, self._length / parts), np.full(count, 2.0)
        spectra, weights = np.empty((count, 0), np.float32), np.ones(count)
        structured = np.zeros(count, bool)
        if bands:
            runs = excerpt(evidence.signals, _STRUCTURE_RUNS, _RUN // 4).reshape(count, -1)
            structured = np.array([has_structure(row[None]) for row in rows.astype(np.float32) @ runs])
            spectra = plain_spectra(_outputs(rows, evidence.thinned(8 * _RUN).cells))
            weights = sample_weights(spectra)
        self._scores = Scores(spectra, spectra, evidence.band_weights, weights, structured, evidence.coarse)

    def slope(self, rows: np.ndarray, steps: int, slow: bool, hurried: bool) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and the curvature. A `hurried` step has so far to go that a part of the samples do."""
        evidence, scores, length, count = self._evidence, self._scores, self._length, len(rows)
        enough = length if slow else _SCORE_EVIDENCE / max(np.sort(self._information)[count // 2] - 1, 0.1)
        if not slow or steps % _STEPS_A_SCORE == 0:
            self._shapes = _sum_over_outputs(evidence.signals, rows, enough, 1, SHAPE_SUMS, add_shape_sums)[
                0
            ][0]
            scores, self._information = fit_scores(scores, self._shapes, length)
        used = max(enough, length / 3) if hurried and not scores.frame else length
        products = _score_products(evidence.signals, rows, scores.coefficients, used, len(self._sizes))
        slopes = np.maximum(mean_slopes(self._shapes, scores.coefficients), products.sum(axis=0).diagonal())
        curvature = np.repeat(slopes[:, None], count, axis=1)
        if scores.frame:
            if steps <= _WEIGHING_STEPS:
                scores = self._weighed(scores, products, curvature)
            scores = replace(scores, spectra=_add_cells(products, curvature, evidence.cells, rows, scores))
        self._scores, self._products = scores, products
        loadings, prior = rows @ evidence.sensor_axes, prior_weight(count, length)
        return relative_gradient(products.sum(axis=0), curvature, rows @ rows.T, loadings, prior)

    def assess(self, curvature: np.ndarray) -> tuple[np.ndarray, Scores, np.ndarray]:
        """Each component's quality at the last `slope`, its scores, and its gradient's dispersion."""
        scores, length, dispersion = self._scores, self._length, np.ones(len(curvature))
        if scores.frame:
            dispersion = dispersion_of(self._products, self._sizes, curvature, length)
        quality = score_quality_db(scores, self._information, self._shapes, curvature, dispersion, length)
        return quality, scores, dispersion

    def _weighed(self, scores: Scores, products: np.ndarray, curvature: np.ndarray) -> Scores:
        """Weigh the samples' `products` and `curvature` down by their scatter."""
        scatter = dispersion_of(products, self._sizes, curvature, self._length)
        shares = np.minimum(_CHANCE_SCATTER / scatter, 1)[:, None]
        products *= shares
        curvature *= shares
        return replace(
            scores,
            coefficients=scores.coefficients * shares.astype(np.float32),
            sample_weights=scores.sample_weights * shares[:, 0],
        )


def _largest_change(curvature: np.ndarray, before: np.ndarray) -> float:
    return float(np.abs(curvature / before - 1).mean(axis=1).max())


def _moved(rows: np.ndarray, step: np.ndarray) -> np.ndarray:
    rows = rows + step @ rows
    return rows / np.sqrt(np.vecdot(rows, rows))[:, None]


def _outputs(rows: np.ndarray, cells: np.ndarray) -> np.ndarray:
    return (rows.astype(np.float32) @ cells.reshape(len(cells), -1)).reshape(cells.shape)


def _add_cells(
    products: np.ndarray,
    curvature: np.ndarray,
    cells: np.ndarray,
    rows: np.ndarray,
    scores: Scores,
) -> np.ndarray:
    """Add the cells' means to `products` (parts, k, k) and `curvature`. Returns the next spectra."""
    (count, frames, _, bands), parts = cells.shape, len(products)
    run = max(1, min(max(_RUN, _CACHED // count) // (CELL * bands), frames // parts))

    def sums_of(firsts: range) -> np.ndarray:
        sums, power = np.zeros((parts + 1, count, count)), np.zeros((count, bands))
        for first in firsts:
            found = cell_sums(_outputs(rows, cells[:, first : first + run]), scores)
            for total, part in zip((sums[first * parts // frames], sums[-1], power), found, strict=True):
                total += part
        return np.append(sums, power)

    flat = reduce(np.add, in_halves(sums_of, range(0, frames, run), cells.size))
    sums = flat[: -count * bands].reshape(-1, count, count) / (frames * bands * CELL / 2)
    products += sums[:-1]
    curvature += sums[-1]
    return spectra_from(flat[-count * bands :].reshape(count, bands))


def _score_products(
    signals: np.ndarray, rows: np.ndarray, coefficients: np.ndarray, most: float, parts: int
) -> np.ndarray:
    """Each part's share of E[ψ(y) yᵀ]."""

    def add(outputs: np.ndarray, products: np.ndarray) -> None:
        products += apply_scores(outputs, coefficients).dot(outputs.T)

    products, length = _sum_over_outputs(signals, rows, most, parts, len(rows), add)
    return products / length


def _sum_over_outputs(
    signals: np.ndarray,
    rows: np.ndarray,
    most: float,
    parts: int,
    width: int,
    add: Callable[[np.ndarray, np.ndarray], None],
) -> tuple[np.ndarray, int]:
    """Sums (parts, k, width) over about `most` samples of `rows @ signals`, from all over; and how many."""
    rows, length = rows.astype(np.float32), signals.shape[1]
    run = min(_RUN if most < length else max(_RUN, _CACHED // len(rows)), -(-length // parts))
    starts = range(0, length, max(run, int(run * length / most)))
    summed = run * (len(starts) - 1) + min(run, length - starts[-1])

    def sums_of(firsts: range) -> np.ndarray:
        sums = np.zeros((parts, len(rows), width))
        for first in firsts:
            add(rows @ signals[:, first : first + run], sums[first * parts // length])
        return sums

    return reduce(np.add, in_halves(sums_of, starts, summed * len(rows))), summed


def cost(evidence: Evidence, rows: np.ndarray, scores: Scores, samples: int) -> float:
    """What the steps lower: the outputs' mutual information in nats, less the prior, up to a constant."""
    prior = prior_weight(len(rows), samples) / 4 * np.sum(np.square(np.square(rows @ evidence.sensor_axes)))
    own = entropies(rows.astype(np.float32) @ evidence.signals)
    if scores.frame:
        own *= scores.sample_weights.mean()
        own += cell_costs(_outputs(rows, evidence.cells), scores.band_weights)
    return float(own.sum() - np.linalg.slogdet(rows)[1] - prior)


def _quasi_newton(
    gradient: np.ndarray, curvature: np.ndarray, history: deque[tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """L-BFGS around the block Hessian, for real signals, whose Hessian it describes only roughly."""
    direction, weights = gradient.copy(), []
    for step, change in reversed(history):
        weights.append(np.vdot(step, direction) / np.vdot(step, change))
        direction -= weights[-1] * change
    direction = solve_pairs(direction, curvature)
    for (step, change), weight in zip(history, reversed(weights), strict=True):
        direction += (weight - np.vdot(change, direction) / np.vdot(step, change)) * step
    return direction
