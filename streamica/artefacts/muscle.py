"""Muscle: directions in which the EMG band has just risen far above its background.

A burst may come from any muscle, so its patterns are read from the burst itself, many times a second. They
are then subtracted from a low and a high band, each with its own filter, which spares the slow rhythms.
"""

import numpy as np

from streamica.artefacts.background import LOAD, precision, whitener
from streamica.artefacts.bands import Bands
from streamica.artefacts.subtraction import wiener_filters
from streamica.records.artefacts import Background

_WATCHED_HZ = 160.0  # faster streams are watched at about this rate
# In watched samples: between updates, for a burst's size, and for its patterns.
_TICK, _LATEST, _WINDOW = 6, 12, 48
_STANDS_OUT = 14.0  # a burst's power above the usual, where the background has 1 in each direction
_NEGLIGIBLE = 0.03  # of a channel's variance
_BAND_SHARES = np.array([0.2, 1.0])  # muscle in the low and the high band, over that in the EMG band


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
        self._precisions = _BAND_SHARES[:, None, None] * inverses
        self._usual = float(np.sum(background.emg @ self._whitener * self._whitener))

    def take(self, broad: np.ndarray) -> np.ndarray:
        """The muscle in the broad band."""
        low, high, emg = self._bands.split(broad)
        found, stride, tick = np.zeros(broad.shape), self._stride, _TICK * self._stride
        skipped = (stride - 1 - self._phase) % stride
        recent = np.concatenate((self._recent, emg[skipped::stride] @ self._whitener))
        power = np.einsum("tc,tc->t", recent, recent).tolist()
        for end in range(tick - self._phase, len(broad) + tick, tick):
            if self._active:
                piece, (low_filters, high_filters, patterns) = slice(max(end - tick, 0), end), self._active
                found[piece] = (low[piece] @ low_filters.T + high[piece] @ high_filters.T) @ patterns
            if end <= len(broad):
                last = _WINDOW + (end - 1 - skipped) // stride + 1
                loud = sum(power[last - _LATEST : last]) > _LATEST * (self._usual + _STANDS_OUT)
                self._active = self._burst(recent[last - _WINDOW : last]) if loud else None
        self._recent, self._phase = recent[-_WINDOW:].copy(), (self._phase + len(broad)) % tick
        return found

    def _burst(self, window: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        if window.shape[1] <= _WINDOW:
            powers, directions = np.linalg.eigh(window.T @ window)
        else:
            powers, courses = np.linalg.eigh(window @ window.T)
            directions = window.T @ courses / np.sqrt(np.maximum(powers, 1e-9))
        directions = directions[:, powers > _WINDOW / 2 + self._usual]  # chance grows with the channel count
        if not directions.size:
            return None
        sizes = np.sqrt(np.mean((window[-_LATEST:] @ directions) ** 2, axis=0))
        patterns = (directions * sizes).T @ self._dewhitener
        low, high = wiener_filters(patterns, self._precisions)
        return low, high, patterns
