"""The likelihood of some samples and their cells, and its slope at given rows."""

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
from streamica.ica.likelihood.newton import prior_weight, relative_gradient
from streamica.ica.likelihood.quality import dispersion_of, score_quality_db
from streamica.ica.likelihood.score_functions import SHAPE_SUMS, add_shape_sums, apply_scores, mean_slopes
from streamica.ica.likelihood.sums import fit_scores
from streamica.ica.quality import PARTS
from streamica.ica.scores import entropies
from streamica.ica.spectra import CELL, spread_evenly
from streamica.ica.threads import in_halves
from streamica.records.solver_state import Scores

_RUN, _CACHED = 1024, 40_000  # samples and values at a time, so that outputs and scores stay in cache
_CHANCE_SCATTER = 2.0
_SCORE_EVIDENCE = 3500  # samples times excess Fisher information: enough to fit a score function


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

    def cost(self, rows: np.ndarray, scores: Scores, samples: int) -> float:
        """What the steps lower: the outputs' mutual information in nats, less the prior, up to a constant."""
        prior = prior_weight(len(rows), samples) / 4 * np.sum(np.square(np.square(rows @ self.sensor_axes)))
        own = entropies(rows.astype(np.float32) @ self.signals)
        if scores.frame:
            own *= scores.sample_weights.mean()
            own += cell_costs(_outputs(rows, self.cells), scores.band_weights)
        return float(own.sum() - np.linalg.slogdet(rows)[1] - prior)


class Surface:
    """The slope under scores that follow the rows."""

    def __init__(self, evidence: Evidence, rows: np.ndarray) -> None:
        count, frames, _, bands = evidence.cells.shape
        self._evidence, self._length = evidence, evidence.signals.shape[1]
        self._parts, self._information = min(PARTS, max(1, frames // 4)), np.full(count, 2.0)
        spectra, weights = np.empty((count, 0), np.float32), np.ones(count)
        if bands:
            spectra = plain_spectra(_outputs(rows, evidence.thinned(8 * _RUN).cells))
            weights = sample_weights(spectra)
        self._scores = Scores(spectra, spectra, evidence.band_weights, weights, evidence.coarse)

    def fit_scores(self, rows: np.ndarray, to_all: bool) -> None:
        """To as many samples as that takes, or `to_all`. The first `slope` needs them."""
        most = self._length if to_all else self._enough()
        self._shapes = self._sum_over_outputs(rows, most, 1, SHAPE_SUMS, add_shape_sums)[0][0]
        self._scores, self._information = fit_scores(self._scores, self._shapes, self._length)

    def slope(self, rows: np.ndarray, hurried: bool, weigh: bool) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and the curvature. A `hurried` step has so far to go that a part of the samples do."""
        scores, length, count = self._scores, self._length, len(rows)

        def add(outputs: np.ndarray, products: np.ndarray) -> None:
            products += apply_scores(outputs, scores.coefficients).dot(outputs.T)

        most = max(self._enough(), length / 3) if hurried and not scores.frame else length
        sums, summed = self._sum_over_outputs(rows, most, self._parts, count, add)
        self._products = sums / summed  # each part's share of E[ψ(y) yᵀ]
        own = self._products.sum(axis=0).diagonal()
        curvature = np.maximum(mean_slopes(self._shapes, scores.coefficients), own)[:, None].repeat(count, 1)
        if scores.frame:
            if weigh:
                self._weigh_samples(curvature)
            self._add_cells(rows, curvature)
        loadings, prior = rows @ self._evidence.sensor_axes, prior_weight(count, length)
        return relative_gradient(self._products.sum(axis=0), curvature, rows @ rows.T, loadings, prior)

    def assess(self, curvature: np.ndarray) -> tuple[np.ndarray, Scores, np.ndarray]:
        """Each component's quality at the last `slope`, its scores, and its gradient's dispersion."""
        scores, length, dispersion = self._scores, self._length, np.ones(len(curvature))
        if scores.frame:
            dispersion = self._dispersion(curvature)
        quality = score_quality_db(scores, self._information, self._shapes, curvature, dispersion, length)
        return quality, scores, dispersion

    def _enough(self) -> float:
        return _SCORE_EVIDENCE / max(np.sort(self._information)[len(self._information) // 2] - 1, 0.1)

    def _dispersion(self, curvature: np.ndarray) -> np.ndarray:
        sizes = np.full(self._parts, self._length / self._parts)
        return dispersion_of(self._products, sizes, curvature, self._length)

    def _weigh_samples(self, curvature: np.ndarray) -> None:
        """Down, where their gradient scatters more than by chance. Sources that rest gain 8 dB by this."""
        scores, shares = self._scores, np.minimum(_CHANCE_SCATTER / self._dispersion(curvature), 1)[:, None]
        self._products *= shares
        curvature *= shares
        coefficients, weights = scores.coefficients * shares, scores.sample_weights * shares[:, 0]
        self._scores = replace(scores, coefficients=coefficients.astype(np.float32), sample_weights=weights)

    def _add_cells(self, rows: np.ndarray, curvature: np.ndarray) -> None:
        """Add the cells' means to the products and the `curvature`, and renew the spectra."""
        cells, parts = self._evidence.cells, self._parts
        count, frames, _, bands = cells.shape
        run = max(1, min(max(_RUN, _CACHED // count) // (CELL * bands), frames // parts))

        def sums_of(firsts: range) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            products, slopes = np.zeros((parts, count, count)), np.zeros((count, count))
            power = np.zeros((count, bands))
            for first in firsts:
                found = cell_sums(_outputs(rows, cells[:, first : first + run]), self._scores)
                for total, part in zip(
                    (products[first * parts // frames], slopes, power), found, strict=True
                ):
                    total += part
            return products, slopes, power

        halves = in_halves(sums_of, range(0, frames, run), cells.size)
        products, slopes, power = (reduce(np.add, each) for each in zip(*halves, strict=True))
        samples = frames * bands * CELL / 2
        self._products += products / samples
        curvature += slopes / samples
        self._scores = replace(self._scores, spectra=spectra_from(power))

    def _sum_over_outputs(
        self,
        rows: np.ndarray,
        most: float,
        parts: int,
        width: int,
        add: Callable[[np.ndarray, np.ndarray], None],
    ) -> tuple[np.ndarray, int]:
        """Sums (parts, k, width) over about `most` samples of the outputs, from all over; and how many."""
        rows, signals, length = rows.astype(np.float32), self._evidence.signals, self._length
        run = min(_RUN if most < length else max(_RUN, _CACHED // len(rows)), -(-length // parts))
        starts = range(0, length, max(run, int(run * length / most)))
        summed = run * (len(starts) - 1) + min(run, length - starts[-1])

        def sums_of(firsts: range) -> np.ndarray:
            sums = np.zeros((parts, len(rows), width))
            for first in firsts:
                add(rows @ signals[:, first : first + run], sums[first * parts // length])
            return sums

        return reduce(np.add, in_halves(sums_of, starts, summed * len(rows))), summed


def _outputs(rows: np.ndarray, cells: np.ndarray) -> np.ndarray:
    return (rows.astype(np.float32) @ cells.reshape(len(cells), -1)).reshape(cells.shape)
