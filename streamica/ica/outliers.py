"""Telling glitches from sources in a stretch of samples: a source recurs, a glitch does not."""

from collections.abc import Callable

import numpy as np

from streamica.ica.compiled import kernel
from streamica.ica.whitening import Whitening, whiten

_EPISODES = 100
_GLITCH_SHARE = 0.4  # of one direction's whole variance, within one episode
_GROSS = 300.0  # median absolute deviations
_ROUGH = 0.3
_MOST_ROUNDS = 12


def radius_limit(components: int) -> float:
    """A squared whitened radius that heavy-tailed sources seldom reach."""
    return 3.0 * components + 110.0


@kernel
def radii_and_strides(signals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's squared length in `signals` (k, samples), and its squared distance from the last."""
    length = signals.shape[1]
    radii, strides = np.zeros(length), np.zeros(length)
    for row in range(len(signals)):
        values, later, steps = signals[row], signals[row, 1:], strides[1:]
        for t in range(length):
            radii[t] += np.float64(values[t]) ** 2
        for t in range(length - 1):
            steps[t] += np.float64(later[t] - values[t]) ** 2
    strides[0] = strides[min(1, length - 1)]
    return radii, strides


def whiten_without_glitches(
    samples: np.ndarray, whitening_of: Callable[[np.ndarray], Whitening] = whiten, echo: int = 0
) -> tuple[Whitening, np.ndarray, np.ndarray]:
    """The whitening of the sound samples, those samples whitened as float32 (k, kept), and their indices.

    `echo` is for how many samples a filter has drawn out each glitch.
    """
    kept = np.arange(len(samples))
    for _ in range(_MOST_ROUNDS):
        whitening = whitening_of(samples)
        signals, used = whitening.apply(samples, np.float32).T, kept
        glitches = with_echoes(_glitches(samples, signals), echo)
        if not 0 < glitches.sum() < len(samples) / 4:
            break
        samples, kept = samples[~glitches], kept[~glitches]
    return whitening, signals, used


def with_echoes(marked: np.ndarray, echo: int) -> np.ndarray:
    """`marked`, and the `echo` samples after each one."""
    if not echo or not marked.any():
        return marked
    positions = np.arange(len(marked))
    return positions - np.maximum.accumulate(np.where(marked, positions, -echo - 1)) <= echo


def limit_radius(signals: np.ndarray) -> None:
    """Pull white `signals` (k, samples) in to `radius_limit`, in place: fourth powers magnify the rest."""
    radii = np.einsum("kt,kt->t", signals, signals)
    far = np.flatnonzero(radii > radius_limit(len(signals)))
    signals[:, far] *= np.sqrt(radius_limit(len(signals)) / radii[far])


def ruling_episodes(signals: np.ndarray) -> np.ndarray:
    """Mark the short, rough stretches of white `signals` that hold much of a direction's variance."""
    count, length = signals.shape
    radii, strides = radii_and_strides(signals)
    # Two neighbouring stretches make an episode, so that a burst on their border counts whole.
    width = -(-length // (2 * _EPISODES))
    excess = np.add.reduceat(
        [radii - count, strides - np.median(strides)], np.arange(0, length, width), axis=1
    )
    shares, roughness = (excess[:, :-1] + excess[:, 1:]) / length
    ruling = shares > _GLITCH_SHARE + 10 * np.subtract(*np.quantile(shares, [0.75, 0.25]))
    ruling &= roughness > _ROUGH * shares  # a lone blink rules a direction too, but smoothly
    return np.repeat(np.r_[ruling, False] | np.r_[False, ruling], width)[:length]


def _glitches(samples: np.ndarray, signals: np.ndarray) -> np.ndarray:
    count, length = signals.shape
    radii = np.einsum("kt,kt->t", signals, signals)
    gross = np.zeros(length, bool)
    if radii.max() < min(radius_limit(count), max(length / 4, 4 * count)):
        return gross
    spaced = samples[:: max(1, length // 500)]
    centre = np.median(spaced, axis=0)
    spread = np.median(np.abs(spaced - centre), axis=0)
    far = np.flatnonzero(radii > 3 * count)
    gross[far] = ((np.abs(samples[far] - centre) > _GROSS * spread) & (spread > 0)).any(axis=1)
    return gross if 0 < gross.sum() < length / 100 else ruling_episodes(signals)
