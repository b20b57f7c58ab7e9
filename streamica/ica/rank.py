"""How many of a whitening's directions hold sources, and not only rounding or sensor noise.

Leaving out a source is far worse than keeping a direction of noise, so each rule asks for evidence of noise.
"""

import math
from collections.abc import Callable

import numpy as np

from streamica.ica.projection import project
from streamica.ica.spectra import has_structure
from streamica.ica.whitening import Whitening, whiten

EXCERPT = 4096  # consecutive samples are enough to tell noise by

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
    if wanted is not None and wanted >= full:
        return whitening
    held = held if held and held < full else None
    count = _above_rounding(whitening, excerpt, unfiltered, held)
    rotation = np.eye(full)
    if found := _above_sensor_noise(whitening.first(count), samples, held):
        rotation[:count, :count], above = found
        turned, part = whitening.turned(rotation), excerpt() if recount or not held else None
        if part is None or is_noise(project(part, part.mean(axis=0), turned.whitener[above:count])):
            whitening, count = turned, above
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
    steps = np.zeros(samples.shape[1])
    for channel, values in enumerate(samples.T):
        gaps = np.sort(np.diff(np.unique(values)))[:32].astype(np.float64)
        for step in (
            gaps[0] / np.arange(1, 5) if len(gaps) >= 2 else ()
        ):  # few values may skip every neighbour
            if np.abs(gaps / step - np.round(gaps / step)).max() < 0.05:
                steps[channel] = step
                break
    return steps


def is_coarse(samples: np.ndarray) -> bool:
    """Whether some channel of these unfiltered `samples` swings over only a few steps of its converter."""
    part = samples[-256:]
    values = 1 + np.count_nonzero(np.diff(np.sort(part, axis=0), axis=0), axis=0)
    few = values < len(part) // 6
    return bool(few.any() and rounding_steps(samples[-EXCERPT:, few]).any())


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
    rounding = whitening.whitener**2 @ (rounding_steps(unfiltered()) ** 2 / 12)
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


def _above_sensor_noise(
    whitening: Whitening, samples: int, held: int | None
) -> tuple[np.ndarray, int] | None:
    """Factor analysis: with each channel in units of its own noise, that noise is a level floor.

    Gives the rotation that puts the floor last, and how many directions stand above it.
    """
    full, precision = len(whitening.whitener), np.sum(whitening.whitener**2, axis=0)
    held = held if held and held < full else None
    # What the other channels cannot predict of a channel is its noise, and a little more.
    patterns = whitening.dewhitener * np.sqrt(precision)[:, None]
    for slack in _SLACKS:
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
        patterns *= np.sqrt((shares @ (1 / variances[count:]) + 1e-12) / (shares.sum(axis=1) + 1e-12))[
            :, None
        ]
    return axes.T, count


def _above_floor(variances: np.ndarray, samples: int, slack: float) -> int:
    """How many falling `variances` come before the rest are as level as white noise's (Marchenko-Pastur)."""
    left = np.arange(len(variances), 0, -1)
    means = variances[::-1].cumsum()[::-1] / left
    return int(np.argmax(variances <= slack * means * (1 + np.sqrt(left / samples)) ** 2))
