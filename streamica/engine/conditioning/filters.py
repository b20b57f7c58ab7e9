"""The learning path's mains notch and high-pass. Every channel gets the same, so the mixing is unchanged."""

import math

import numpy as np

from streamica.ica.biquads import filtered, highpass, notches
from streamica.ica.projection import centred, project
from streamica.ica.whitening import Whitening
from streamica.records import StreamInfo
from streamica.settings import Settings

_NOTCH_WIDTH_HZ = 2.0
_NOTCH_HARMONICS = 1, 2, 3
_SHORTEST_LEVELLED = 100  # samples: the mean of fewer is itself a noise
_PLAIN_WANDER = 3.0
_MOST_WANDER = 50.0  # bounds how long one jolt keeps the high-pass on


class Filters:
    """Filters one chunk after another.

    A causal high-pass smears each sample over its successors, which makes sources more Gaussian and costs
    about 2 dB. So by default, while chunk means wander no more than white noise would, each chunk only loses
    its own mean.
    """

    def __init__(self, info: StreamInfo, settings: Settings) -> None:
        self.corner_hz = settings.highpass_for(info.sample_rate)
        rate, mains = info.sample_rate, (settings.notch_hz or 0) / info.sample_rate
        lines = [harmonic * mains for harmonic in _NOTCH_HARMONICS if 0 < harmonic * mains < 1 / 2]
        self._notch = notches(lines, min(_NOTCH_WIDTH_HZ / rate, 0.1))
        # A second-order one would let through the curvature of a large drift.
        self._highpass = highpass(self.corner_hz / rate, 3) if self.corner_hz else np.empty((0, 5))
        self._notch_state = np.zeros((len(self._notch), 2, len(info.channels)))
        self._highpass_state = np.zeros((len(self._highpass), 2, len(info.channels)))
        self._may_level = settings.highpass_hz is None
        self._last_mean: np.ndarray | None = None
        self._wander = 1.0  # of the chunk means, as a multiple of white noise's
        self._steady = False

    def reset(self, channels: np.ndarray | slice) -> None:
        self._notch_state[:, :, channels] = self._highpass_state[:, :, channels] = 0
        self._last_mean = None

    def state(self) -> tuple:
        return (
            self._notch_state.copy(),
            self._highpass_state.copy(),
            self._last_mean,
            self._wander,
            self._steady,
        )

    def restore(self, state: tuple) -> None:
        """Go back to what `state` gave."""
        self._notch_state, self._highpass_state, self._last_mean, self._wander, self._steady = state

    def apply(self, samples: np.ndarray, mean: np.ndarray, whitening: Whitening | None) -> np.ndarray:
        """Filter `samples`, whose mean is `mean`. With no `whitening`, go on as before."""
        notched = filtered(samples, self._notch, self._notch_state)
        highpassed = filtered(notched, self._highpass, self._highpass_state)
        if not (self.corner_hz and self._may_level) or len(samples) < _SHORTEST_LEVELLED:
            return highpassed
        ordinary = self._watch(notched, mean, whitening) if whitening else True
        return centred(notched, mean) if ordinary and self._steady else highpassed

    def _watch(self, samples: np.ndarray, mean: np.ndarray, whitening: Whitening) -> bool:
        """Follow the wander. Returns False for a chunk so loud that its mean says nothing."""
        count, wander = len(whitening.whitener), _MOST_WANDER
        if self._last_mean is not None:
            step = whitening.all_rows.dot(mean - self._last_mean)
            wander = min(float(step.dot(step)) * len(samples) / (2 * count), _MOST_WANDER)
        if wander > _PLAIN_WANDER > self._wander:
            white = project(samples, mean, whitening.all_rows)
            if np.vdot(white, white) > (2 * count + 4) * len(samples):
                return False
        if self._last_mean is not None:
            self._wander += (wander - self._wander) / 8
            self._steady = self._wander < 1.3 + 1.5 / math.sqrt(count)
        self._last_mean = mean
        return True
