"""Muscle: directions in which the EMG band has just risen far above its background.

A burst may come from any muscle, so its patterns are read from the burst itself, many times a second. They
are then subtracted from a low and a high band, each with its own filter, which spares the slow rhythms.
"""

import math

import numpy as np

from streamica.artefacts.background import LOAD, precision, whitener
from streamica.artefacts.bands import Bands
from streamica.artefacts.subtraction import wiener_filters
from streamica.ica.compiled import Matrix, Vector, kernel, kernel_part
from streamica.ica.projection import dot
from streamica.records.artefacts import Background

_WATCHED_HZ = 160.0  # faster streams are watched at about this rate
# In watched samples: between updates, for a burst's size, and for its patterns.
_TICK, _LATEST, _WINDOW = 6, 12, 48
_ITERATIONS = 4
_STANDS_OUT = 14.0  # a burst's power above the usual, where the background has 1 in each direction
_NEGLIGIBLE = 0.03  # of a channel's variance
_BAND_SHARES = 0.2, 1.0  # muscle in the low and the high band, over that in the EMG band


class Bursts:
    def __init__(self, rate: float, channels: int) -> None:
        self._bands = Bands(rate, channels)
        self._stride = max(1, round(rate / _WATCHED_HZ))
        self._recent = np.zeros((_WINDOW, channels))  # of the EMG band, whitened
        self._phase = 0
        self._active: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    def adopt(self, background: Background, watched: np.ndarray) -> None:
        variances = background.spread**2 * watched
        self._whitener = whitener(background.emg, _NEGLIGIBLE * variances).T.copy()
        self._dewhitener = self._whitener.T @ (background.emg + np.diag(_NEGLIGIBLE * variances)) * watched
        inverses = [precision(band, LOAD * variances) for band in (background.low, background.high)]
        self._precisions = [share * inverse for share, inverse in zip(_BAND_SHARES, inverses, strict=True)]
        self._usual = float(np.sum(background.emg @ self._whitener * self._whitener))

    def take(self, broad: np.ndarray) -> np.ndarray:
        """The muscle in the broad band."""
        low, high, emg = self._bands.split(broad)
        found, stride, tick = np.zeros(broad.shape), self._stride, _TICK * self._stride
        skipped = (stride - 1 - self._phase) % stride
        recent = np.concatenate((self._recent, emg[skipped::stride].dot(self._whitener)))
        power = np.vecdot(recent, recent).tolist()
        for end in range(tick - self._phase, len(broad) + tick, tick):
            if self._active:
                piece, (low_filters, high_filters, patterns) = slice(max(end - tick, 0), end), self._active
                found[piece] = (low[piece].dot(low_filters) + high[piece].dot(high_filters)).dot(patterns)
            if end <= len(broad):
                last = _WINDOW + (end - 1 - skipped) // stride + 1
                loud = sum(power[last - _LATEST : last]) > _LATEST * (self._usual + _STANDS_OUT)
                self._active = self._burst(recent[last - _WINDOW : last]) if loud else None
        self._recent, self._phase = recent[-_WINDOW:].copy(), (self._phase + len(broad)) % tick
        return found

    def _burst(self, window: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        directions = np.zeros(window.shape)
        # Chance grows with the number of channels.
        if not (count := _principal_directions(window.copy(), _WINDOW / 2 + self._usual, directions)):
            return None
        patterns = directions[:count].dot(self._dewhitener)
        low, high = self._precisions
        return wiener_filters(patterns, low).T, wiener_filters(patterns, high).T, patterns


@kernel
def _principal_directions(window: Matrix, least: float, directions: Matrix) -> int:
    """Fill in those with over the `least` power, each at its latest size, and return how many they are.

    By power iteration from the largest sample, and deflation. They are few, so this is quicker than `eigh`.
    """
    length, width = window.shape
    course = np.empty(length)
    for count in range(length):
        direction, most, largest = directions[count], 0.0, 0
        for t in range(length):
            power = dot(window[t], window[t])
            if power > most:
                most, largest = power, t
        for t in range(length):
            course[t] = t == largest
        scale = 0.0
        for _ in range(_ITERATIONS):
            for c in range(width):
                direction[c] = 0.0
            for t in range(length):
                _add(direction, course[t], window[t])
            scale = 1 / math.sqrt(dot(direction, direction) + 1e-300)
            for t in range(length):
                course[t] = scale * dot(window[t], direction)
        if not dot(course, course) > least:
            return count
        for t in range(length):
            _add(window[t], -scale * course[t], direction)
        scale *= math.sqrt(dot(course[-_LATEST:], course[-_LATEST:]) / _LATEST)
        for c in range(width):
            direction[c] *= scale
    return length


@kernel_part
def _add(total: Vector, factor: float, values: Vector) -> None:
    for c in range(len(total)):
        total[c] += factor * values[c]
