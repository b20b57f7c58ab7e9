"""The causal bands in which the background is learnt and artefacts are measured."""

import math

import numpy as np

from streamica.ica.biquads import bandpass, filtered, highpass, lowpass

LOWEST_RATE = 40.0  # Hz; below this an artefact has no shape to judge
_BROAD_HZ = 1.0
_SPLIT_HZ = 12.0
_ALPHA_HZ, _ALPHA_WIDTH_HZ = 10.2, 7.0
_EMG_HZ = 28.0  # a fourth-order edge here is 36 dB down on alpha


def broad_share(rate: float) -> float:
    """How far the broad band's baseline moves toward each sample. Slow streams count in samples."""
    return 1 - math.exp(-2 * math.pi * min(_BROAD_HZ / rate, 1 / 125))


class Bands:
    """Splits the broad band into `low` and `high`, which sum to it, and `emg`, where muscle stands out."""

    def __init__(self, rate: float, channels: int) -> None:
        self._low = lowpass(min(_SPLIT_HZ / rate, 0.2))
        self._emg = highpass(min(_EMG_HZ / rate, 0.35), 4)
        self._states = np.zeros((3, 2, channels))

    def split(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        low = filtered(samples, self._low, self._states[:1])
        return low, samples - low, filtered(samples, self._emg, self._states[1:])


def alpha_band(rate: float) -> np.ndarray:
    rate = max(rate, LOWEST_RATE)
    return bandpass(_ALPHA_HZ / rate, _ALPHA_WIDTH_HZ / rate)
