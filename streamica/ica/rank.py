"""How many of a whitening's directions hold sources, and not only rounding or sensor noise.

Leaving out a source is far worse than keeping a direction of noise, so each rule asks for evidence of noise.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from streamica.ica.projection import project
from streamica.ica.spectra import has_structure
from streamica.ica.whitening import Whitening, whiten

EXCERPT = 4096  # consecutive samples are enough to tell noise by

_UNKNOWN = 1e100  # a step, whose square is finite
_GAPS = 32  # the smallest between a channel's values, which show its grid

# Ratios of variances.
_GAP = 10.0  # between the sources and a floor that is known
_CHASM = 1000.0  # where a direction is only whiter than the sources
_ROUNDINGS = 4.0  # a file may have been rounded a few times over
# How far above chance the top of a level floor may be, while the channels' noise is estimated ever better.
_SLACKS = 2.5, 1.6, 1.3, 1.2
_HELD_SLACK = 2.0  # a count that holds is raised only by a direction this far above the floor
_AMPLE = 100  # samples a direction, with which chance spreads a level floor by a fifth
_CHANCE_GAP = 1e-7
_GAUSSIAN = 0.3  # the excess kurtosis that noise may have, beyond chance


class _Floor(NamedTuple):
    rotation: np.ndarray  # puts its directions last
    above: int
    variances: np.ndarray  # of each channel's noise


def keep_sources(
    whitening: Whitening,
    samples: int,
    excerpt: Callable[[], np.ndarray],
    unfiltered: Callable[[], np.ndarray],
    wanted: int | None = None,
    held: int | None = None,
    recount: bool = True,
) -> Whitening:
    """`whitening` of so many `samples`, cut down to the sources, or to `wanted` directions if it has them.

    `excerpt` gives some of those samples, and `unfiltered` some as they were stored. `held` is the count
    that a stream has had so far. What it left out is taken for noise still, unless this is a `recount`.
    """
    full = len(whitening.whitener)
    if recount and (steps := _coarse_steps(unfiltered())).any():
        whitening = replace(whitening, noise=steps**2 / 12, coarse=True)
    if wanted is not None and wanted >= full:
        return whitening
    held = held if held and held < full else None
    count = _above_rounding(whitening, excerpt, unfiltered, held)
    if floor := _sensor_noise(whitening.first(count), samples, held):
        turned = whitening.turned(block_diag(floor.rotation, np.eye(full - count)))
        part = excerpt() if recount or not held else None
        if part is None or is_noise(project(part, part.mean(axis=0), turned.whitener[floor.above : count])):
            whitening, count = replace(turned, noise=floor.variances), floor.above
    return whitening.first(max(count, wanted or 0)).strongest(wanted)


def whiten_sources(samples: np.ndarray, wanted: int | None = None) -> Whitening:
    """`keep_sources` for an array."""
    part = samples[max(0, len(samples) - EXCERPT) // 2 :][:EXCERPT]
    return keep_sources(whiten(samples), len(samples), lambda: part, lambda: part, wanted)


def is_noise(signals: np.ndarray) -> bool:
    """Whether white float32 `signals` are Gaussian, and alike in spectrum and loudness. One must be white."""
    count, length = signals.shape
    radii = np.einsum("kt,kt->t", signals, signals)
    kurtosis = count * radii.var() / radii.mean() ** 2 - 2  # the mean excess, whatever their rotation
    chance = 3 * math.sqrt((8 + 16 / count) / length)
    return abs(kurtosis) < _GAUSSIAN + chance and not has_structure(signals[:32], relative=count > 1)


def rounding_steps(samples: np.ndarray) -> np.ndarray:
    """The grid that each channel's values lie on, or 0."""
    gaps = np.sort(_spacings(samples[-1024:]))[:, None, :_GAPS]
    known = gaps < np.inf
    gaps, counts, divisors = np.where(known, gaps, 0), known.sum(axis=2), np.arange(1, 5)
    steps = gaps[..., 0] / divisors
    multiples = gaps / np.maximum(steps, 1e-300)[..., None]
    errors = np.abs(multiples - multiples.round()).max(axis=2)
    # On a fine grid, values may skip every neighbour. A few gaps, though, fit some fine grid by chance.
    fits = np.where(counts == _GAPS, errors < 0.05, (errors < 1e-4) & (counts > 1) & (divisors == 1))
    return (steps * fits).max(axis=1)


def _spacings(samples: np.ndarray) -> np.ndarray:
    """(n, samples): from each of a channel's values to the next larger; infinite for a repeated value."""
    values = np.array(samples.T, np.float64, order="C")
    values.sort()
    values[:, :-1] = values[:, 1:] - values[:, :-1]
    values[:, -1] = 0
    return np.where(values > 0, values, np.inf)


def _coarse_steps(samples: np.ndarray) -> np.ndarray:
    """`rounding_steps` of the channels that swing over only a few, and 0 for the rest."""
    part, steps = samples[-256:], np.zeros(samples.shape[1])
    few = (_spacings(part) < np.inf).sum(axis=1) < len(part) // 6
    if few.any():
        steps[few] = rounding_steps(samples[:, few])
    return steps


def _above_rounding(
    whitening: Whitening,
    excerpt: Callable[[], np.ndarray],
    unfiltered: Callable[[], np.ndarray],
    held: int | None,
) -> int:
    """How many directions come before a gap, past which there is only rounding."""
    squares = whitening.dewhitener**2
    variances = (1 / np.maximum(squares.sum(axis=1), 1e-300)) @ squares
    ratios = variances[:-1] / variances[1:]
    counts = np.flatnonzero(ratios > _GAP) + 1
    if not len(counts):
        return len(variances)
    # No grid is coarser than the closest two of a few values, and that bound seldom leaves any doubt.
    raw, gains = unfiltered(), whitening.whitener**2 / 12
    rounding = gains @ _spacings(raw[-_GAPS * 2 :]).min(axis=1).clip(max=_UNKNOWN) ** 2
    if rounding[counts[-1] :].min() * _ROUNDINGS > 1:
        rounding = gains @ rounding_steps(raw) ** 2
    for count in counts.tolist():
        if rounding[count:].min() * _ROUNDINGS > 1:
            return count
        if ratios[count - 1] > _CHASM and (
            count == held or _only_the_rest_is_white(whitening, excerpt(), count)
        ):
            return count
    return len(variances)


def _only_the_rest_is_white(whitening: Whitening, samples: np.ndarray, count: int) -> bool:
    """Filtering hides the grid. But a mixture of coloured sources is coloured, and rounding is not."""
    signals = project(samples, samples.mean(axis=0), whitening.whitener, np.float64)
    power = np.vecdot(signals, signals)
    lagged = np.abs(np.vecdot(signals[:, 1:], signals[:, :-1]) / power)
    kurtosis = np.sum(signals[count:] ** 4, axis=1) * len(samples) / power[count:] ** 2 - 3
    return bool(np.median(lagged[:count]) > 0.5 and lagged[count:].max() < 0.25 and kurtosis.max() < 1)


def _sensor_noise(whitening: Whitening, samples: int, held: int | None) -> _Floor | None:
    """Factor analysis: with each channel in units of its own noise, that noise is a level floor."""
    full, precision = len(whitening.whitener), np.sum(whitening.whitener**2, axis=0)
    held = held if held and held < full else None
    # What the other channels cannot predict of a channel is its noise, and a little more.
    for slack in _SLACKS:
        patterns = whitening.dewhitener * np.sqrt(precision)[:, None]
        variances, axes = np.linalg.eigh(patterns.T @ patterns)
        variances, axes = variances[::-1], axes[:, ::-1]
        if not variances[-1] > 1e-13 * variances[0]:
            return None
        count = _above_floor(variances, samples, slack)
        if held and _above_floor(variances, samples, max(slack, _HELD_SLACK)) <= held <= _above_floor(
            variances, samples, _SLACKS[-1]
        ):
            count = held
        floor, gap = full - count, variances[count - 1] / variances[count]
        # A random mixing leaves m directions behind a gap g with a chance of about g to the -m²/2.
        apart = gap > _SLACKS[0] and floor**2 / 2 * math.log(gap) > -math.log(_CHANCE_GAP)
        # The noise of n channels can level n covariances, and with few samples a slope passes for level.
        wide, measured = floor * (floor + 1) >= 4 * full, samples > _AMPLE * floor or floor > _AMPLE
        if not count or apart + wide + measured < 2:
            return None
        shares = (patterns @ axes[:, count:]) ** 2
        precision *= (shares @ (1 / variances[count:]) + 1e-12) / (shares.sum(axis=1) + 1e-12)
    return _Floor(axes.T, count, np.divide(1, precision, out=np.zeros_like(precision), where=precision > 0))


def _above_floor(variances: np.ndarray, samples: int, slack: float) -> int:
    """How many falling `variances` come before the rest are as level as white noise's (Marchenko-Pastur)."""
    left = np.arange(len(variances), 0, -1)
    means = variances[::-1].cumsum()[::-1] / left
    return int(np.argmax(variances <= slack * means * (1 + np.sqrt(left / samples)) ** 2))
