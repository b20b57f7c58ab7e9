"""Finds events that recur with one pattern, such as blinks, and keeps their mean.

Every threshold is a time, a share or a multiple of the signal's own spread, so units do not matter.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import fft

from streamica.artefacts.background import LOAD, precision, quiet_covariances, reciprocal, whitener
from streamica.artefacts.sensors import Sensors
from streamica.artefacts.subtraction import Gating, wiener_filters
from streamica.records.artefacts import Background, Transient

_WORKING_RATE = 128.0
_SEARCH_LOAD = 0.1  # no two events have quite the same pattern
_LEAST_HEIGHT = 4.5  # spreads
_LIKENESS = 0.6  # the cosine between an event and its pattern, once whitened,
_SAME = 0.8  # and between two patterns
_CANDIDATES, _SEEDS = 5, 80
_MOST_VOTES = 8  # for one peak, in usual powers
_MEMORY = 60.0  # events
_LEAST_PATTERN = 1.5  # spreads at its peak
_FULLY_LOADED = 85  # channels at which a filter's load equals their variance
_SLIGHT = 0.35  # of a channel's variance
_MOST_CHANCE = 0.25  # of a pattern's power
_DUTY = 0.1  # a transient's mean power over that at its peak
_LARGE = 1.5  # filters are made for peaks of this many times the typical one


class Kind(NamedTuple):
    """One kind of transient: what to search for, how to tell it and how to gate it."""

    name: str  # its field in `ArtefactState`
    label: str
    band_hz: tuple[float, float]
    step: bool  # search the slope, since the level stays where the event left it
    reach_s: float  # on each side of the peak
    apart_s: float
    rank: int  # the most patterns that one event holds
    recognise: Callable[["Events", Sensors], "Events | None"]
    gating: Gating


@dataclass(frozen=True, eq=False)
class Mean:
    template: np.ndarray
    count: float


@dataclass(frozen=True, eq=False)
class Events:
    """Peaks with one pattern. Most of their power is in the positive ones."""

    times: np.ndarray  # in seconds
    heights: np.ndarray  # in spreads of the filter's output, with their signs
    courses: np.ndarray  # (events, lags) that output around each, over its height
    pattern: np.ndarray  # (n,) a typical peak
    standing: np.ndarray  # (n,) the same, in each channel's spread

    def where(self, chosen: np.ndarray) -> "Events":
        times, heights, courses = (each[chosen] for each in (self.times, self.heights, self.courses))
        return Events(times, heights, courses, self.pattern, self.standing)


class Stretch:
    """Float32 samples at a working rate, without the phase lead of the learning path's high-pass."""

    def __init__(self, samples: np.ndarray, rate: float, highpass_hz: float) -> None:
        step = max(1, round(rate / _WORKING_RATE))
        runs = samples[: len(samples) // step * step].reshape(-1, step, samples.shape[1])
        self.rate, self._count = rate / step, len(runs)
        self.seconds = self._count / self.rate
        self._length = fft.next_fast_len(self._count + round(self.rate), real=True)
        self._hz = fft.rfftfreq(self._length, 1 / self.rate)
        s = 1j * self._hz / (highpass_hz or 1e-9)
        lag = 1j * (s + 1) * (s * s + s + 1)  # of a third-order Butterworth
        self._phase = lag / np.abs(lag) / step
        self._spectrum = fft.rfft(runs.sum(axis=1, dtype=np.float32), self._length, axis=0)

    def band(self, low_hz: float, high_hz: float, slope: bool = False) -> np.ndarray:
        fourth = np.square(self._hz * self._hz)
        gain = fourth / (1 + fourth / high_hz**4) / (fourth + low_hz**4) * (1j * self._hz if slope else 1)
        shaped = self._spectrum * (gain * self._phase).astype(np.complex64)[:, None]
        return fft.irfft(shaped, self._length, axis=0, overwrite_x=True)[: self._count]

    def epochs(self, times: np.ndarray, reach_s: float) -> np.ndarray:
        """(times, lags, n): the broad band around each."""
        reach = round(reach_s * self.rate)
        return self._smooth[np.rint(times * self.rate).astype(int)[:, None] + np.arange(-reach, reach + 1)]

    @cached_property
    def _smooth(self) -> np.ndarray:
        return self.band(0.5, 30.0)


class Search:
    """One kind's events in one stretch."""

    def __init__(self, stretch: Stretch, kind: Kind, sensors: Sensors) -> None:
        self._stretch, self._kind, self._sensors = stretch, kind, sensors
        self._rate, self._samples = stretch.rate, stretch.band(*kind.band_hz, kind.step)
        covariance = quiet_covariances([self._samples], self._rate, np.ones(1, bool))[0]
        self._spread = np.sqrt(np.diag(covariance)) * (sensors.head | sensors.ecg)
        self._whitener = whitener(covariance, _SEARCH_LOAD * self._spread**2).astype(np.float32)
        self._white = self._samples @ self._whitener.T
        self._power = np.einsum("tc,tc->t", self._white, self._white)
        self._usual = _median(self._power)
        self._reach, apart = round(kind.reach_s * self._rate), round(kind.apart_s * self._rate)
        self._around = np.arange(-apart, apart + 1)

    def learn(self, known: Transient | None, fresh: float) -> Mean | None:
        """The mean of the `known` events and those here. The share `fresh` of the stretch is new."""
        old = self._unit(known.patterns[0]) if known else None
        for candidate in self._candidates(old):
            if (events := self._kind.recognise(candidate, self._sensors)) is None:
                continue
            sizes = np.abs(events.heights)
            sizes = np.minimum(sizes, 1.5 * np.median(sizes))  # large ones are measured better, up to a point
            weights = np.sign(events.heights, dtype=np.float64) * sizes / sizes.sum()
            template = np.tensordot(weights, self._stretch.epochs(events.times, self._kind.reach_s), 1)
            count = 1 / float(weights @ weights)
            if known and known.template.shape == template.shape and self._kind.step:
                template *= np.copysign(1, np.vdot(template, known.template))
            if known is None or count >= known.count or known.template.shape != template.shape:
                return Mean(template, count)
            if abs(old @ self._unit(events.pattern)) < _SAME:
                return Mean(known.template, known.count * (1 - fresh) ** 3)  # outvoted before long
            total = known.count + fresh * count
            return Mean(
                known.template + fresh * count / total * (template - known.template), min(total, _MEMORY)
            )
        return Mean(known.template, known.count) if known else None

    def _unit(self, pattern: np.ndarray) -> np.ndarray:
        white = self._whitener @ pattern.astype(np.float32)
        return white / (np.linalg.norm(white) or 1)

    def _candidates(self, known: np.ndarray | None) -> Iterator[Events]:
        """The known direction's events, then those of the directions that most large peaks share."""
        power = self._power
        if known is not None and (events := self._along(known)):
            yield events
        peaks = self._peaks(power, _LEAST_HEIGHT**2)
        peaks = peaks[np.argsort(-power[peaks])]
        # The largest, and some of the rest: a small artefact that keeps coming hides among large ones.
        peaks = np.append(peaks[:_SEEDS], peaks[_SEEDS :: 1 + len(peaks) // (2 * _SEEDS)])
        directions = self._white[peaks] / np.sqrt(power[peaks, None])
        cosines = directions @ directions.T
        votes = np.minimum(power[peaks] / self._usual - 1, _MOST_VOTES)
        support = cosines**2 * (cosines**2 if self._kind.step else cosines)  # opposite pulses cancel
        for _ in range(_CANDIDATES):
            if not (votes > 0).any():
                return
            leader = cosines[np.argmax(support @ votes * (votes > 0))]
            if events := self._along((leader**3 * votes) @ directions):
                yield events
            votes[np.abs(leader) > _LIKENESS] = 0

    def _along(self, direction: np.ndarray) -> Events | None:
        for _ in range(2):
            trace = self._white @ (direction / (math.sqrt(direction @ direction) or 1))
            heights = np.abs(trace)
            spread = max(1.4826 * _median(heights), 0.02 * math.sqrt(trace @ trace / len(trace)))
            peaks = self._peaks(heights, _LEAST_HEIGHT * spread)
            peaks = peaks[trace[peaks] ** 2 > _LIKENESS**2 * (self._power[peaks] - self._usual)]
            if not len(peaks):
                return None
            sizes = heights[peaks]
            peaks = peaks[sizes > 0.3 * np.sort(sizes)[4 * (len(sizes) - 1) // 5]]  # not side lobes
            signs = np.sign(trace[peaks])
            direction = signs @ self._white[peaks]
        side = np.sign(signs @ trace[peaks] ** 2)
        epochs = peaks[:, None] + np.arange(-self._reach, self._reach + 1)
        pattern = side * signs @ self._samples[peaks].astype(np.float64) / len(peaks)
        return Events(
            peaks / self._rate,
            side * trace[peaks] / spread,
            trace[epochs] / trace[peaks, None],
            pattern,
            pattern * reciprocal(self._spread),
        )

    def _peaks(self, trace: np.ndarray, least: float) -> np.ndarray:
        inner = trace[self._reach - 1 : len(trace) - self._reach]
        peaks = self._reach + np.flatnonzero(inner[1:] > np.maximum(inner[:-1], least))
        peaks = peaks[trace[peaks] >= trace[peaks + 1]]
        return peaks[trace[peaks] >= trace[peaks[:, None] + self._around].max(axis=1)]


def _median(values: np.ndarray) -> float:
    """Several times faster than NumPy's."""
    return np.partition(values, len(values) // 2)[len(values) // 2]


def _patterns_of(mean: Mean, kind: Kind, rows: np.ndarray) -> np.ndarray:
    """The template's first pattern, and any others that stand above its error, each at its peak.

    `rows` whiten the background.
    """
    courses, sizes, _ = np.linalg.svd(mean.template @ rows.T, full_matrices=False)
    peaks = courses[np.abs(courses).argmax(axis=0), np.arange(len(sizes))]
    error = np.sqrt(np.count_nonzero(rows.diagonal()) / max(mean.count, 1))
    kept = np.flatnonzero(sizes * np.abs(peaks) > max(_LEAST_PATTERN, error))[: kind.rank]
    if kind.step:  # its two lobes are alike, and the sign must not flip between looks
        peaks = np.copysign(peaks, courses[len(courses) // 2 :].sum(axis=0))
    return (courses * peaks).T[np.union1d(kept, [0])] @ mean.template


def design(means: dict[Kind, Mean], background: Background, sensors: Sensors) -> dict[Kind, Transient]:
    """For each kind, filters that ignore the background and the other kinds."""
    variances = background.spread**2
    rows = whitener(background.broad, LOAD * variances)
    patterns = {kind: _patterns_of(mean, kind, rows) for kind, mean in means.items()}
    # A filter with more channels has more ways to cancel a pattern that is slightly wrong.
    floor = variances * max(LOAD, (np.count_nonzero(variances) / _FULLY_LOADED) ** 2)
    designed = {}
    for kind, own in patterns.items():
        others = sum(_DUTY * other.T @ other for other in patterns.values() if other is not own)
        inverse = precision(background.broad + others, floor)
        filters = wiener_filters(own, _LARGE**2 * inverse)
        if (gain := filters[0] @ own[0]) < 0.5:  # it no longer stands out, or its channels are gone
            continue
        filters[0] /= gain
        if kind.step:
            # What all channels share is the reference's. It is small, and would carry the filter's error far.
            own = own - np.median(own[:, sensors.head])
        else:
            # The mean of n pulses holds 1 / n of the background, which the filter matches and new ones lack.
            chance = np.vdot(inverse, background.broad) / max(means[kind].count, 1)
            filters[0] /= 1 - min(chance / (own[0] @ inverse @ own[0]), _MOST_CHANCE)
        # An entry within its error is mostly brain activity that came with the events. A channel that they
        # hardly reach is spared too: it has little to gain, and its rhythms are what users came for.
        reach = np.sum(own**2, axis=0)
        sureness = own**2 * reciprocal(own**2 + variances / max(2 * means[kind].count, 1))
        sureness *= reach**2 * reciprocal(reach**2 + (_SLIGHT * variances) ** 2)
        spread = np.sqrt(filters[0] @ background.broad @ filters[0])
        designed[kind] = Transient(
            means[kind].template,
            means[kind].count,
            own * sureness * sensors.head,
            filters,
            1 / max(spread, 1e-3),
        )
    return designed
