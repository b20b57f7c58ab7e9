"""How well the data determine each component, as the signal-to-interference ratio to expect."""

import math
from typing import NamedTuple

import numpy as np

from streamica.ica.compiled import Matrix, kernel
from streamica.ica.whitening import Whitening
from streamica.records.solver_state import Interference

_BEST_DB = 100.0
PARTS = 16  # stretches of time, between which scatter is measured
_CHANCE_TILES = 4.0
_FAINT = 0.1  # of an output's mean power
_CHANCE_COHERENCE = 1.5  # over the number of values: overlapping frames give 2, and the fit absorbs some
# Interference over the part of it that other outputs predict, as measured on the benchmarks' mixtures.
_UNSEEN = 4.0
_DELAYED = 0.05  # a mean squared coherence beyond chance: twice the most that real EEG has shown


class Quality(NamedTuple):
    """Signal-to-interference ratios, (k,), from 0 dB up."""

    determined_db: np.ndarray  # how far the data fix each filter
    total_db: np.ndarray  # and, with the misfit, how pure its output is


def quality_of(sampling_db: np.ndarray, interference: Interference) -> Quality:
    if interference.delayed:
        return Quality(0 * sampling_db, 0 * sampling_db)
    errors = 10 ** (sampling_db / -10) + interference.drift + interference.noise
    return Quality(*np.maximum(-10 * np.log10([errors, errors + interference.misfit]), 0.0))


def interference_of(signals: np.ndarray | None, rows: np.ndarray, whitening: Whitening) -> Interference:
    """The drift and noise in `rows @ signals`, which `whitening` gave. They are None if they cannot drift."""
    drift, misfit, noise = np.zeros((3, len(rows)))
    if signals is not None:
        count, length = signals.shape
        parts = min(PARTS, length)
        means = signals[:, : length // parts * parts].reshape(count, parts, -1).mean(axis=2)
        drift = drift_crosstalk(rows @ means, length)
    if whitening.noise is not None:
        noise = np.minimum((rows @ whitening.whitener) ** 2 @ whitening.noise, 0.5)
    return Interference(drift, misfit, noise / (1 - noise))


def is_delayed(cells: np.ndarray, tile_size: float, was_delayed: bool) -> bool:
    """Whether every output is coherent with another within tiles, whose factors are `cells`.

    With delays, each output holds each source in some filtered form. Other misfits spare some outputs.
    """
    powers = np.einsum("ppj->pj", cells).astype(np.float64)
    gram, cross = powers @ powers.T, np.triu(np.vecdot(cells, cells), 1)
    coherence = (cross + cross.T) / (gram + _FAINT**2 * np.sqrt(np.outer(gram.diagonal(), gram.diagonal())))
    return bool(coherence.max(axis=1).min() > _DELAYED / (1 + was_delayed) + 8 / tile_size)


def misfit_of(products: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(k,): interference, from the outputs' `products` (k, k, ranges) over so many values of each range.

    Delays, and sources that outnumber the channels, leave outputs coherent within frequency ranges, with
    signs that cancel over all. This is the share of each that the others predict range by range, less
    what chance gives and one standard error.
    """
    products = products.astype(np.float64)
    power = np.einsum("ppb->pb", products) + 1e-30
    heard = power / (power + _FAINT * sizes)  # a faint output is mostly leakage, and predicts only that
    predicted = np.einsum("pqb,qb->pb", products**2, heard / power) / power - heard
    chance = _CHANCE_COHERENCE / np.maximum(sizes, 1) * (heard.sum(axis=0) - heard)
    shares = power / power.sum(axis=1, keepdims=True)
    error = np.sqrt(2 / max(1, len(power) - 1) * np.vecdot(chance * shares, chance * shares))
    return _UNSEEN * np.maximum(np.vecdot(predicted - chance, shares) - error, 0)


def drift_crosstalk(means: np.ndarray, samples: int) -> np.ndarray:
    """(k,): from each unit-variance output's `means` (k, parts) over stretches of so many `samples` in all.

    What varies only between stretches has a handful of independent values, so two drifts correlate by chance
    as far as they hold the variance, and no statistic can tell how they should be split.
    """
    shares = np.maximum(means.var(axis=1) - 2 * means.shape[1] / samples, 0)
    return shares * (shares.sum() - shares)


def bound_quality_db(outputs: np.ndarray, information: np.ndarray, chance: float) -> np.ndarray:
    """The Cramér-Rao bound for float32 `outputs` (k, samples) of this Fisher `information`.

    A search finds `chance` information over the number of independent samples in Gaussian data. How many are
    independent is read from the scatter of the outputs' products between stretches of time.
    """
    count, length = outputs.shape
    parts = min(PARTS, length)
    runs = outputs[:, : length // parts * parts].reshape(count, parts, -1).transpose(1, 0, 2)
    repeats = (runs @ runs.transpose(0, 2, 1)).var(axis=0, dtype=np.float64) / runs.shape[2]
    repeats.flat[:: count + 1] /= np.maximum(np.square(outputs).var(axis=1), 0.5)
    # One standard error is taken off, so that independent samples count as such.
    repeats = np.maximum(repeats / (1 + math.sqrt(2 / parts)), 1) / max(1, length - count)
    found = chance * repeats.diagonal()
    excess = np.maximum(information - 1, found)
    sure = 1 + 1e-9 + excess - found**2 / excess
    return to_db(sure * repeats / (np.outer(sure, sure) - 1))


def rotation_quality_db(kurtosis: np.ndarray, samples: float, cells: np.ndarray, tiles: int) -> np.ndarray:
    """From the variance of a Givens angle, given the kurtosis of so many independent `samples`, and cells."""
    chance = kurtosis_by_chance(len(kurtosis), samples)
    strength = np.sqrt(np.maximum(kurtosis**2 - (chance * np.where(kurtosis > 0, 1.5, 0.7)) ** 2, 1e-12))
    # var(y³) beyond its linear part needs sixth moments. This curve fits uniform, Gaussian and Laplace.
    noise = np.where(kurtosis > 0, 6 + 10 * kurtosis + 2 * kurtosis**2, 6 * np.abs(1 + kurtosis / 2) ** 2.5)
    power = strength**2
    spread = np.add.outer(power * noise, power * noise + power**2)
    precision = np.add.outer(power, power) ** 2 * samples / spread
    if cells.size:
        # Angles are a regression of the tiles' cross terms v on their differences u, so the error is v / u.
        powers = np.einsum("ppj->pj", cells).astype(np.float64)
        gram, cross = powers @ powers.T, np.triu(np.vecdot(cells, cells), 1)
        uu, vv = np.add.outer(gram.diagonal(), gram.diagonal()) - 2 * gram, 4 * (cross + cross.T) + 1e-30
        chance = 1 + (_CHANCE_TILES + math.sqrt(len(cells))) / math.sqrt(tiles)
        precision += 2 * tiles * np.maximum(uu - chance**2 * vv, 0) ** 2 / (uu * vv + 1e-30)
    return to_db(1 / (precision + 1e-9) + 0.25 / samples)


def kurtosis_by_chance(components: int, samples: float) -> float:
    """The excess kurtosis that a search can find in Gaussian data."""
    return (4 + math.sqrt(2 * components)) * math.sqrt(24 / samples)


@kernel
def to_db(crosstalk: Matrix) -> np.ndarray:
    decibels = np.empty(len(crosstalk))
    for p in range(len(crosstalk)):
        total = 10 ** (-_BEST_DB / 10)
        for q in range(len(crosstalk)):
            total += 0.0 if p == q else crosstalk[p, q]
        decibels[p] = 0.0 if total >= 1 else -10 * math.log10(total)
    return decibels
