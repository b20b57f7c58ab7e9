"""How any artefact is measured and subtracted.

An artefact with patterns A, scaled to its size, adds A'A to a background of precision P. Its least-squares
estimate from one sample x is `x P A' (A P A' + I)⁻¹ A`: a Wiener filter over channels, with no delay.
"""

import math
from typing import NamedTuple

import numpy as np

from streamica.artefacts.bands import broad_share
from streamica.ica.compiled import kernel
from streamica.records.artefacts import Transient

MOST_PATTERNS = 3
_SMOOTHING_S, _SLOPE_S = 0.005, 0.04
_RESTING_S = 4.0  # over which a gate follows the spread of its signal
_SPREADS, _SLOPE_SPREADS = 3.0, 3.5  # at which a gate starts to open
_EAGER = 0.35  # of those, while the artefact is expected
_FURTHER_PATTERNS = 0.25  # of a typical peak; below it they hold more brain than artefact
_HEADROOM = 10**0.1  # 1 dB: taking out a weak source raises the power half of the time
_RECENT_S, _FEWEST_RECENT = 0.1, 32
_SPENDING = 0.15  # of the savings in one sample, so that the limit sets in smoothly
_USUAL = 100  # times as long
_TINY = 1e-100  # what decays is cut off here, because subnormal numbers are slow


def wiener_filters(patterns: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """The rows F for which `x @ F.T @ patterns` is that estimate."""
    matched = patterns @ precision
    return np.linalg.solve(matched @ patterns.T + np.eye(len(patterns)), matched)


class Gating(NamedTuple):
    """How a gate suits one kind of transient."""

    floor: float  # the share of a typical peak below which it never opens
    closing_s: float
    held: float  # the share of the artefact that is kept out of the broad band's baseline
    sure: float  # a slope of so many spreads is surely this artefact,
    expected_s: float  # and the next is then expected for so long


class Gate:
    """Passes a transient's estimate while its level or slope stands out. Opens at once, closes slowly."""

    def __init__(self, rate: float, gating: Gating) -> None:
        self._rate, self._gating = float(rate), np.array(gating)
        times = np.array([_SMOOTHING_S, _SLOPE_S, _RESTING_S])
        self._steps = np.append(1 - np.exp(-1 / (times * rate)), broad_share(rate))
        self._lags = np.zeros(MOST_PATTERNS)
        self._state = np.array([0.0, 0.0, 1.0, 0.5, 0.0, 0.0, 0.0])

    def take(self, broad: np.ndarray, known: Transient) -> np.ndarray:
        """Take the transient out of the broad band, in place, and return it."""
        activities = broad @ known.filters.T
        passed = np.empty(activities.shape)
        _open(activities, known.height, self._rate, self._gating, self._steps, self._state, passed)
        _pass(activities, passed, self._steps[3], self._gating[2], self._lags)
        broad -= activities.dot(known.patterns)
        return passed.dot(known.patterns)


@kernel
def _open(
    activities: np.ndarray,
    height: float,
    rate: float,
    gating: np.ndarray,
    steps: np.ndarray,
    state: np.ndarray,
    gains: np.ndarray,
) -> None:
    """The gains of the first pattern and of any further ones. Openness runs up to 2, so it stays a while."""
    floor, closing, sure, expected_for = (
        gating[0] * height,
        1 / (gating[1] * rate),
        gating[3],
        gating[4] * rate,
    )
    level, slow, spread, slope_spread = state[0], state[1], state[2], state[3]
    first, further, expected = state[4], state[5], state[6]
    for t in range(len(activities)):
        level += steps[0] * (height * activities[t, 0] - level)
        slow += steps[1] * (level - slow)
        size, slope = abs(level), abs(level - slow)
        # These rest where 40 % of values are below half a spread, as a Gaussian's are.
        spread = max(0.7, spread * (1 + steps[2] * (1.6 if size > spread / 2 else -2.4)))
        slope_spread = max(0.05, slope_spread * (1 + steps[2] * (1.6 if slope > slope_spread / 2 else -2.4)))
        expected = expected_for if slope > sure * slope_spread and level > height / 3 else expected - 1
        ease = _EAGER if expected > 0 else 1.0
        standing = max(
            size / max(ease * _SPREADS * spread, floor),
            slope / max(ease * _SLOPE_SPREADS * slope_spread, floor / 2),
        )
        first = max(first - closing, min(2 * standing - 2, 2.0), 0.0)
        further = max(further - closing, min(2 * size / (_FURTHER_PATTERNS * height) - 2, 2.0), 0.0)
        for row in range(gains.shape[1]):
            gains[t, row] = min(first, further if row else 1.0, 1.0)
    state[0], state[1], state[2], state[3] = level, slow, spread, slope_spread
    state[4], state[5], state[6] = first, further, expected


@kernel
def _pass(activities: np.ndarray, gains: np.ndarray, step: float, held: float, lags: np.ndarray) -> None:
    """Turn the gains into what is passed, and the activities into the same in the broad band.

    The broad band's high-pass bends a slow pulse. `lags` is what its baseline has taken, and puts that back.
    """
    for t in range(len(activities)):
        for row in range(activities.shape[1]):
            gains[t, row] *= activities[t, row] + lags[row]
            activities[t, row] = gains[t, row] - lags[row]
            lags[row] += step * (held * gains[t, row] - lags[row])
            lags[row] *= abs(lags[row]) > _TINY


class Limiter:
    """Scales what is subtracted so that cleaning cannot amplify, whatever the filters are.

    In the broad band, with each channel in its own spread, the cleaned power over a fraction of a second
    stays within 1 dB of the input's. Sources can cancel for a while, so the input's usual
    power counts if it is more.
    """

    def __init__(self, rate: float, channels: int) -> None:
        recent = max(_RECENT_S * rate, _FEWEST_RECENT)
        self._steps = np.array([broad_share(rate), 1 / recent, 1 / (_USUAL * recent)])
        self._levels, self._state = np.zeros((2, channels)), np.array([0.0, channels, channels])

    def limit(
        self, samples: np.ndarray, artefacts: np.ndarray, kept: np.ndarray, weights: np.ndarray
    ) -> None:
        """Scale `artefacts` in place, and zero those of the samples that are to be `kept` as they came."""
        _limit(samples, artefacts, kept, weights, self._steps, self._levels, self._state)


@kernel
def _limit(
    samples: np.ndarray,
    artefacts: np.ndarray,
    kept: np.ndarray,
    weights: np.ndarray,
    steps: np.ndarray,
    levels: np.ndarray,
    state: np.ndarray,
) -> None:
    savings, recent, usual = state[0], state[1], state[2]
    for t in range(len(samples)):
        power, overlap, size = 0.0, 0.0, 0.0
        for c in range(len(weights)):
            weight = 0.0 if kept[t, c] else weights[c]
            x, d = (samples[t, c] - levels[0, c]) * weight, (artefacts[t, c] - levels[1, c]) * weight
            power += x * x
            overlap += x * d
            size += d * d
        recent += steps[1] * (power - recent)
        usual += steps[2] * (power - usual)
        allowed, gain = _SPENDING * savings + _HEADROOM * max(recent, usual) - recent, 1.0
        if size - 2 * overlap > allowed:
            gain = (overlap + math.sqrt(overlap * overlap + size * allowed)) / size
        savings = (1 - steps[1]) * max(savings + gain * (2 * overlap - gain * size), 0.0)
        for c in range(len(weights)):
            if kept[t, c]:
                artefacts[t, c] = 0.0
            elif gain < 1:
                artefacts[t, c] = levels[1, c] + gain * (artefacts[t, c] - levels[1, c])
            levels[0, c] += steps[0] * (samples[t, c] - levels[0, c])
            levels[1, c] += steps[0] * (artefacts[t, c] - levels[1, c])
            levels[1, c] *= abs(levels[1, c]) > _TINY
    state[0], state[1], state[2] = savings, recent, usual
