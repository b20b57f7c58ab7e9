"""Outliers, by one measure: squared length under a whitening that they had no part in.

What gets past `radius_limit` by steps of that size is a glitch, and is dropped. What gets there smoothly, as
a blink does, is scaled back to the limit. All channels are scaled alike, so the mixing holds.
"""

from collections.abc import Callable

import numpy as np

from streamica.errors import InputError
from streamica.ica.compiled import Matrix32, kernel
from streamica.ica.projection import project
from streamica.ica.whitening import Whitening, whiten

# Steps are summed over this many samples. White noise at the limit steps twice as far, so a burst is a
# glitch from the limit on, and a lone spike from this many times the limit.
SPAN = 8
_EPISODES = 100  # in a recording; what recurs in several of them is a source
_RULING_SHARE = 0.4  # of one direction's variance
_MOST_ROUNDS = 6


def radius_limit(components: int) -> float:
    """A squared whitened radius that heavy-tailed sources seldom reach."""
    return 3.0 * components + 110.0


def squared_steps(signals: np.ndarray) -> np.ndarray:
    """Each sample's squared distance from the one before in `signals` (k, samples); 0 for the first."""
    with np.errstate(invalid="ignore", over="ignore"):
        steps = signals[:, 1:] - signals[:, :-1]
    return np.append(0.0, np.einsum("kt,kt->t", steps, steps))


def glitches(steps: np.ndarray, limit: float) -> np.ndarray:
    """Mark every span whose `squared_steps` are, on average, those of white noise at the `limit`."""
    span, padded = np.ones(SPAN), np.append(steps, np.zeros(max(0, SPAN - len(steps))))
    return np.convolve(~(np.convolve(padded, span, "valid") <= 2 * SPAN * limit), span)[: len(steps)] > 0


def shrinkage(signals: np.ndarray, limit: float) -> np.ndarray | None:
    """The factor that brings each sample of white `signals` within the `limit`, or None if all are."""
    factors, least = _shrinkage(signals, limit)
    return None if least == 1 else factors


@kernel
def _shrinkage(signals: Matrix32, limit: float) -> tuple[np.ndarray, float]:
    factors, least = np.zeros(signals.shape[1], np.float32), 1.0
    for row in range(len(signals)):
        values = signals[row]
        for t in range(len(values)):
            factors[t] += values[t] * values[t]
    for t in range(len(factors)):
        factors[t] = (
            1.0 if factors[t] <= limit else np.sqrt(limit / factors[t]) if factors[t] > limit else 0.0
        )
        least = min(least, factors[t])
    return factors, least


def whiten_without_glitches(
    samples: np.ndarray, whitening_of: Callable[[np.ndarray], Whitening] = whiten
) -> tuple[Whitening, np.ndarray, np.ndarray]:
    """The whitening of the sound samples, those samples whitened as float32 (k, kept), and their indices."""
    whitening = whitening_of(samples)
    signals = whitening.apply(samples, np.float32).T
    marked = glitches_among(samples, whitening, signals)
    if not 0 < np.count_nonzero(marked) < len(samples) / 2:
        return whitening, signals, np.arange(len(samples))
    samples = samples[~marked]
    whitening = whitening_of(samples)
    return whitening, whitening.apply(samples, np.float32).T, np.flatnonzero(~marked)


def glitches_among(samples: np.ndarray, whitening: Whitening, signals: np.ndarray) -> np.ndarray:
    """Mark the glitches in `samples`, whose own `whitening` gave `signals`."""
    reference = _reference(samples, whitening, signals)
    if reference is whitening:
        return np.zeros(len(samples), bool)
    steps = squared_steps(project(samples, reference.mean, reference.all_rows))
    return glitches(steps, radius_limit(len(reference.whitener)))


def glitches_in_raw(samples: np.ndarray) -> tuple[np.ndarray | None, Whitening | None]:
    """Marks, and the whitening of the steps that they were judged by: no drift or jump can widen that."""
    steps = np.diff(samples, axis=0) / np.sqrt(2)
    if not (len(steps) and np.ptp(steps, axis=0).any()):
        return None, None
    whitening = whiten(steps)
    reference = _reference(steps, whitening, whitening.apply(steps, np.float32).T)
    white = project(steps, reference.mean, reference.all_rows, np.float64)
    marked = glitches(np.r_[0, 2 * np.vecdot(white.T, white.T)], radius_limit(len(reference.whitener)))
    return (None, None) if marked.mean() > 0.5 else (marked, reference)


def _reference(samples: np.ndarray, whitening: Whitening, signals: np.ndarray) -> Whitening:
    """The whitening to judge `samples` by: their own, unless a few of them rule it."""
    least = len(samples) / 2
    for _ in range(_MOST_ROUNDS):
        suspects = _suspects(signals)
        own = signals.take(np.flatnonzero(suspects), axis=1).astype(np.float64)
        if len(samples) - own.shape[1] < least or np.vdot(own, own) < _RULING_SHARE * len(samples):
            break
        if np.linalg.eigvalsh(own @ own.T)[-1] < _RULING_SHARE * len(samples):
            break
        samples = samples[~suspects]
        try:
            whitening = whiten(samples)
        except InputError:  # the rest is constant, so the suspects are the signal
            break
        signals = whitening.apply(samples, np.float32).T
    return whitening


def _suspects(signals: np.ndarray) -> np.ndarray:
    """Samples that are far out, and episodes that hide by holding much of a direction's variance."""
    count, length = signals.shape
    radii = np.einsum("kt,kt->t", signals, signals)
    # Two neighbouring stretches make an episode, so that a burst on their border counts whole.
    width = -(-length // (2 * _EPISODES))
    excess = np.add.reduceat(radii - count, np.arange(0, length, width)) / length
    shares = np.convolve(excess, (1, 1))
    low, high = np.sort(shares)[[len(shares) // 4, 3 * len(shares) // 4]]
    ruling = shares > _RULING_SHARE + 10 * (high - low)
    far = radii > radius_limit(count)
    # Spikes are the signal if they are common, or if there is nothing between them.
    if far.any() and (far.sum() > 2 + length / _EPISODES or not np.median(squared_steps(signals[:1]))):
        far[:] = False
    return far | np.repeat(ruling[:-1] | ruling[1:], width)[:length]
