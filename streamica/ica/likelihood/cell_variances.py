"""The likelihood's term for spectrum and loudness: each cell of each source is Gaussian.

Its variance is the source's spectrum, times the frame's loudness, times a factor of the cell's own. The last
two are posterior means, so they leave 1 only as far as the values in them demand. docs/method.md derives it.
"""

import numpy as np

from streamica.ica.compiled import Cells, Matrix32, Vector32, kernel
from streamica.ica.jacobi.cells import range_edges
from streamica.ica.spectra import CELL
from streamica.records.solver_state import Scores

FLOOR = 0.02  # of a source's power, added to every cell, so that no silence weighs without bound
_SEEN = CELL / 2  # independent values in a cell: overlapping frames see each sample twice
# Prior weights, in values, of "as loud as the frame" for a cell and of "as loud as usual" for a frame.
# Halving or doubling either moves `people` and `implant` in the benchmarks by under 0.2 dB.
_CELL_PRIOR, _FRAME_PRIOR = 8.0, 10.0


def plain_spectra(cells: np.ndarray) -> np.ndarray:
    """A first estimate, which loud frames rule."""
    return spectra_from(np.einsum("kfcb,kfcb->kb", cells, cells) + FLOOR * CELL * cells.shape[1])


def spectra_from(power: np.ndarray) -> np.ndarray:
    """Float32 (k, bands), each with a mean of 1."""
    return (power * (power.shape[1] / power.sum(axis=1, keepdims=True))).astype(np.float32)


def sample_weights(spectra: np.ndarray) -> np.ndarray:
    """The share of each source's samples that are independent evidence against the other sources.

    The products of two signals repeat themselves over as many samples as their spectra overlap.
    """
    others = (spectra.sum(axis=0) - spectra) / max(1, len(spectra) - 1)
    return spectra.shape[1] / np.maximum(np.vecdot(spectra, others), spectra.shape[1]).astype(np.float64)


def band_weights(covariances: np.ndarray, sizes: np.ndarray, frame: int) -> np.ndarray:
    """Float32 (bands,), with a mean of 1: how far each band's evidence is to be believed.

    Where the outputs stay more coherent than chance or the best range, the band holds something that
    no unmixing removes, such as sensor noise. Its gradient errs by that, and is weighed down in proportion.
    `covariances` (k, k, ranges) are the outputs', over so many `sizes` of values.
    """
    count, squares = len(covariances), np.square(covariances, dtype=np.float64)
    inverse = 1 / np.sqrt(np.einsum("ppb->pb", squares) + 1e-30)
    pairs = max(1, count * (count - 1))
    coherence = (np.einsum("pqb,pb,qb->b", squares, inverse, inverse) - count) / pairs
    chance = CELL / _SEEN / np.maximum(sizes, 1) * (1 + 4 / np.sqrt(pairs))
    weights = 1 / np.maximum(coherence / np.maximum(coherence.min(), chance), 1)
    weights = np.repeat(weights, np.diff(range_edges(count, frame)))
    return (weights / weights.mean()).astype(np.float32)


def cell_costs(cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each output's negative log-likelihood, in nats a sample, up to a constant."""
    ratios = np.einsum("kfcb,kfcb->kfb", cells, cells) / CELL + FLOOR
    spectra = ratios.mean(axis=1, keepdims=True)
    ratios /= spectra
    prior = _FRAME_PRIOR / (_SEEN * len(weights))
    loudness = (ratios.mean(axis=2, keepdims=True) + prior) / (1 + prior)
    own = (1 + _CELL_PRIOR / _SEEN) * np.log1p(ratios / (_CELL_PRIOR / _SEEN * loudness))
    return (
        (own.mean(axis=1) + np.log(spectra[:, 0]) + np.log(loudness).mean(axis=1))
        @ weights
        / (2 * len(weights))
    )


def cell_sums(cells: np.ndarray, scores: Scores) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Σ ψp yq and Σ ψp' yq², (k, k), and the power (k, bands) that the next spectra come from; in float32.

    `cells` are those of the outputs. The sums count each sample once.
    """
    count, frames, _, bands = cells.shape
    scored, power = np.empty(cells.shape, np.float32), np.zeros((count, bands), np.float32)
    both = np.empty((2, count, frames, bands), np.float32)
    _score_cells(cells, scores.spectra, scores.band_weights, scored, both, power)
    slopes, powers = both.reshape(2, count, frames * bands)
    flat = count, frames * CELL * bands
    return scored.reshape(flat).dot(cells.reshape(flat).T), slopes.dot(powers.T), power


@kernel
def _score_cells(
    cells: Cells,
    spectra: Matrix32,
    weights: Vector32,
    scores: Cells,
    slopes_and_powers: Cells,
    power: Matrix32,
) -> None:
    count, frames, _, bands = cells.shape
    one, floor, quarter = np.float32(1), np.float32(FLOOR), np.float32(1 / CELL)
    own, once = np.float32(_SEEN / (_SEEN + _CELL_PRIOR)), np.float32(_SEEN / CELL)
    inverse, precision = np.empty(bands, np.float32), np.empty(bands, np.float32)
    for p in range(count):
        summed = power[p]
        for b in range(bands):
            inverse[b] = one / spectra[p, b]
        for f in range(frames):
            y, slope, raw = cells[p, f], slopes_and_powers[0, p, f], slopes_and_powers[1, p, f]
            total = np.float32(0)
            for b in range(bands):
                raw[b] = y[0, b] * y[0, b] + y[1, b] * y[1, b] + y[2, b] * y[2, b] + y[3, b] * y[3, b]
                total += (quarter * raw[b] + floor) * inverse[b]
            loudness = (_SEEN * total + _FRAME_PRIOR) / (_SEEN * bands + _FRAME_PRIOR)
            usual = (one - own) * np.float32(loudness)
            for b in range(bands):
                mean = quarter * raw[b]
                share = one / (usual + own * (mean + floor) * inverse[b])
                precision[b] = once * weights[b] * inverse[b] * share
                # The variance follows the cell's own power, which flattens the score.
                slope[b] = precision[b] * (one - (quarter + quarter) * own * mean * inverse[b] * share)
                summed[b] += (mean + floor) * share
            for value in range(CELL):
                out, given = scores[p, f, value], y[value]
                for b in range(bands):
                    out[b] = precision[b] * given[b]
