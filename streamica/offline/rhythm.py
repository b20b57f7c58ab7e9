"""How often a source repeats, if it does: a heart, a pump, a tone."""

import numpy as np
from scipy.signal import find_peaks

_FEWEST_BEATS = 8
_LEVELS = (0.35, 0.5, 0.7)  # of the tall peaks' prominence, since the noise may reach any of these
_JITTER = 0.08  # of a period: what a resting heart varies from one beat to the next
_ALIKE = 1.6  # the heights of two beats differ by less than this factor, and a T wave's by more
_MOST_PEAKS = 1.9  # in a period. That admits a mother's beats among a foetus's, but no doubled period
# Of the beats that are due. Chance peaks reach 1.9 * (1.9 * 2 * 0.08) ** 2 = 0.18.
_FOUND_SHARE = 0.6


def period(source: np.ndarray) -> float:
    """The samples from beat to beat in a stretch of `source`, or NaN if it has no beat.

    A beat is a peak that has a like one a period before it, and another a period after it.
    """
    low, middle, high = np.quantile(source, [0.005, 0.5, 0.995])
    times, found = find_peaks(source if high - middle >= middle - low else -source, prominence=0)
    heights = found["prominences"]
    if len(times) < _FEWEST_BEATS:
        return np.nan
    tall = np.sort(heights)[-_FEWEST_BEATS // 2]
    chosen = (heights > level * tall for level in _LEVELS)
    return float(np.fmin.reduce([_period_of(times[each], heights[each], len(source)) for each in chosen]))


def _period_of(times: np.ndarray, heights: np.ndarray, length: int) -> float:
    if len(times) < _FEWEST_BEATS:
        return np.nan
    steps = np.arange(0.8, _MOST_PEAKS, _JITTER / 2)[:, None] * length / len(times)

    def neighbours(step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nearest = np.searchsorted((times[1:] + times[:-1]) / 2, times + step)
        is_there = np.abs(times[nearest] - times - step) <= _JITTER * np.abs(step)
        return times[nearest], is_there & (np.abs(np.log(heights[nearest] / heights)) < np.log(_ALIKE))

    (before, has_before), (after, has_after) = neighbours(-steps), neighbours(steps)
    are_beats = has_before & has_after
    best = np.argmax(are_beats.sum(axis=1))
    periods = (after - before)[best, are_beats[best]] / 2
    # The first and the last beat lack a neighbour.
    if len(periods) < _FEWEST_BEATS - 2 or (len(periods) + 2) * periods.mean() < _FOUND_SHARE * length:
        return np.nan
    return float(periods.mean())


def rate_hz(periods: np.ndarray, sample_rate: float) -> float | None:
    """From the `period` of several stretches, of which half must agree."""
    found = periods[np.isfinite(periods)]
    agreeing = found[np.abs(found / np.median(found) - 1) < 2 * _JITTER] if len(found) else found
    return sample_rate / float(agreeing.mean()) if 2 * len(agreeing) >= len(periods) > 0 else None
