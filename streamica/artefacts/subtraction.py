"""How any artefact is measured and subtracted.

An artefact with patterns A, scaled to its size, adds A'A to a background of precision P. Its least-squares
estimate from one sample x is `x P A' (A P A' + I)⁻¹ A`: a Wiener filter over channels, with no delay.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from streamica.artefacts.bands import alpha_band, broad_share
from streamica.ica.biquads import filtered
from streamica.ica.compiled import Mask, MaskTable, Matrix, Vector, kernel
from streamica.records.artefacts import Transient

_MOST_PATTERNS = 3
_NEAR = 3.5  # spreads of a channel: a peak that is larger there has more alpha than the filter lets in
_SMOOTHING_S, _SLOPE_S = 0.005, 0.04
_RESTING_S = 4.0  # over which a gate follows the spread of its signal
_SPREADS, _SLOPE_SPREADS = 3.0, 3.5  # at which a gate starts to open
_EAGER = 0.35  # of those, while the artefact is expected
_FURTHER_PATTERNS = 0.25  # of a typical peak; below it they hold more brain than artefact
_HEADROOM = 10**0.1  # 1 dB: taking out a weak source raises the power half of the time
_RECENT_S, _FEWEST_RECENT = 0.25, 64
_USUAL = 40  # times as long
_SPENDING = 8  # savings last for at least 1 / this of the recent time, so the limit sets in smoothly
_TINY = 1e-100  # what decays is cut off here, because subnormal numbers are slow


def wiener_filters(patterns: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """The rows F for which `x @ F.T @ patterns` is that estimate."""
    matched = patterns.dot(precision)
    system = matched.dot(patterns.T)
    system.flat[:: len(system) + 1] += 1
    return dposv(system, matched)[1]


class Gating(NamedTuple):
    """How a gate suits one kind of transient."""

    floor: float  # the share of a typical peak below which it never opens
    closing_s: float
    held: float  # the share of the artefact that is kept out of the broad band's baseline
    sure: float = np.inf  # a slope of so many spreads is surely this artefact,
    tail_s: float = 0.0  # which then goes on for so long
    pause_s: float = 0.0  # while they come at shorter pauses than this, the next is expected
    spares_alpha: bool = False


class Gate:
    """Passes a transient's estimate while its level or slope stands out. Opens at once, closes slowly."""

    def __init__(self, rate: float, gating: Gating) -> None:
        self._rate, self._gating = float(rate), gating
        times = np.array([_SMOOTHING_S, _SLOPE_S, _RESTING_S])
        self._steps = np.append(1 - np.exp(-1 / (times * rate)), broad_share(rate))
        self._settings = np.array(gating, np.float64)
        self._state = np.array([0.0, 0.0, 1.0, 0.5, 0.0, 0.0, np.inf, 0.0])
        self._lags = np.zeros(_MOST_PATTERNS)
        self._alpha, self._alpha_state = alpha_band(rate), np.zeros((1, 2, _MOST_PATTERNS))

    def adopt(self, known: Transient, weights: np.ndarray) -> None:
        """`weights` are the reciprocals of the channels' spreads."""
        spare = (0, _MOST_PATTERNS - len(known.patterns)), (0, 0)
        self._filters, self._patterns = np.pad(known.filters, spare).T.copy(), np.pad(known.patterns, spare)
        self._height = float(known.height)
        self._near = 1 - 1 / (1 + (known.patterns[0] * weights / _NEAR) ** 4)

    def take(self, broad: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The transient as it is to be subtracted from the input, and as it is in the broad band."""
        activities = broad.dot(self._filters)
        passed = np.empty(activities.shape)
        allowed = self._may_open(broad, activities[:, 0])
        _open(activities, allowed, self._height, self._rate, self._settings, self._steps, self._state, passed)
        spared = 0.0
        if self._gating.spares_alpha:  # except where and when the artefact is large
            alpha = passed * filtered(activities, self._alpha, self._alpha_state)
            spared = alpha.dot(self._patterns) * (1 - passed[:, 1:2] * self._near)
        _pass(activities, passed, self._steps[3], self._gating.held, self._lags)
        return passed.dot(self._patterns) - spared, activities.dot(self._patterns)

    def _may_open(self, broad: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """At which samples, given the first pattern's `sizes` in typical peaks."""
        return np.ones(len(broad), np.bool_)


@kernel
def _open(
    activities: Matrix,
    allowed: Mask,
    height: float,
    rate: float,
    gating: Vector,
    steps: Vector,
    state: Vector,
    gains: Matrix,
) -> None:
    """The gains of the first pattern and of any further ones. Openness runs up to 2, so it stays a while."""
    floor, closing = gating[0] * height, 1 / (gating[1] * rate)
    sure, tail, pause = gating[3], gating[4] * rate, gating[5] * rate
    level, slow, spread, slope_spread = state[0], state[1], state[2], state[3]
    first, further, since, expected_for = state[4], state[5], state[6], state[7]
    for t in range(len(activities)):
        level += steps[0] * (height * activities[t, 0] - level)
        slow += steps[1] * (level - slow)
        size, slope = abs(level), abs(level - slow)
        # These rest where 40 % of values are below half a spread, as a Gaussian's are.
        spread = max(0.7, spread * (1 + steps[2] * (1.6 if size > spread / 2 else -2.4)))
        slope_spread = max(0.05, slope_spread * (1 + steps[2] * (1.6 if slope > slope_spread / 2 else -2.4)))
        since += 1
        if slope > sure * slope_spread and level > height / 3:
            since, expected_for = 0.0, tail if since > pause else pause if since > tail else expected_for
        ease = _EAGER if since < expected_for else 1.0
        standing = allowed[t] * max(
            size / max(ease * _SPREADS * spread, floor),
            slope / max(ease * _SLOPE_SPREADS * slope_spread, floor / 2),
        )
        first = max(first - closing, min(2 * standing - 2, 2.0), 0.0)
        further = max(further - closing, min(2 * size / (_FURTHER_PATTERNS * height) - 2, 2.0), 0.0)
        for row in range(gains.shape[1]):
            gains[t, row] = min(first, further if row else 1.0, 1.0)
    state[0], state[1], state[2], state[3] = level, slow, spread, slope_spread
    state[4], state[5], state[6], state[7] = first, further, since, expected_for


@kernel
def _pass(activities: Matrix, gains: Matrix, step: float, held: float, lags: Vector) -> None:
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

    Each channel counts in its own spread. In the broad band, the cleaned power over a quarter of a second
    stays within 1 dB of the input's. Sources can cancel for a while, so the input's usual power counts if it
    is more. Below that band, what is subtracted is at most twice the size of the input.
    """

    def __init__(self, rate: float, channels: int, primed: bool) -> None:
        """If `primed`, the first sample may have offsets, which are then no part of the broad band."""
        recent = max(_RECENT_S * rate, _FEWEST_RECENT)
        self._steps = np.array([broad_share(rate), 1 / recent, 1 / (_USUAL * recent)])
        self._levels, self._state = (
            np.zeros((2, channels)),
            np.array([(_HEADROOM - 1) * recent * channels, channels, channels, primed]),
        )

    def limit(
        self, samples: np.ndarray, artefacts: np.ndarray, kept: np.ndarray, weights: np.ndarray
    ) -> None:
        """Scale `artefacts` in place, and zero those of the samples that are to be `kept` as they came."""
        _limit(samples, artefacts, kept, weights, self._steps, self._levels, self._state)


@kernel
def _limit(
    samples: Matrix,
    artefacts: Matrix,
    kept: MaskTable,
    weights: Vector,
    steps: Vector,
    levels: Matrix,
    state: Vector,
) -> None:
    savings, recent, usual = state[0], state[1], state[2]
    for t in range(len(samples)):
        power, size = 0.0, 0.0
        for c in range(len(weights)):
            weight = 0.0 if kept[t, c] else weights[c]
            power += (samples[t, c] * weight) ** 2
            size += (artefacts[t, c] * weight) ** 2
        gain = min(1.0, 2 * math.sqrt(max(power, usual) / (size + _TINY)))
        power, overlap, size = 0.0, 0.0, 0.0
        for c in range(len(weights)):
            artefacts[t, c] *= gain
            if state[3]:
                levels[0, c], levels[1, c] = samples[t, c], artefacts[t, c]
            weight = 0.0 if kept[t, c] else weights[c]
            x, d = (samples[t, c] - levels[0, c]) * weight, (artefacts[t, c] - levels[1, c]) * weight
            power += x * x
            overlap += x * d
            size += d * d
        state[3] = 0
        recent += steps[1] * (power - recent)
        usual += steps[2] * (power - usual)
        savings = (1 - steps[1]) * savings + _HEADROOM * max(recent, usual) - recent
        allowed, gain = _SPENDING * steps[1] * savings, 1.0
        if size - 2 * overlap > allowed:
            gain = (overlap + math.sqrt(overlap * overlap + size * allowed)) / size
        savings += gain * (2 * overlap - gain * size)
        for c in range(len(weights)):
            if kept[t, c]:
                artefacts[t, c] = 0.0
            elif gain < 1:
                artefacts[t, c] = levels[1, c] + gain * (artefacts[t, c] - levels[1, c])
            levels[0, c] += steps[0] * (samples[t, c] - levels[0, c])
            levels[1, c] += steps[0] * (artefacts[t, c] - levels[1, c])
            levels[1, c] *= abs(levels[1, c]) > _TINY
    state[0], state[1], state[2] = savings, recent, usual
