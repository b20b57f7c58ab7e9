"""Keeps glitches and bursts that are small on each channel, but large once whitened, out of the window."""

import numpy as np

from streamica.engine.events import EventLog
from streamica.ica.outliers import radii_and_strides, radius_limit
from streamica.ica.projection import centred, project
from streamica.ica.whitening import Whitening

_BURST_S = 3.0  # what lasts longer is part of the signal
_BURST_SHARE = 0.1  # of a chunk's samples
_MARGIN_S = 0.02
_SPIKE = 10.0  # times the radius limit
_GROSS = 1000.0


class Screen:
    """Drops samples that are far out and rough, and pulls in those that are far out and smooth.

    Blinks are of the second kind, so they are learnt, but no one blink rules the window.
    """

    def __init__(self, sample_rate: float, reports: EventLog) -> None:
        self._reports = reports
        self._patience = max(100, round(_BURST_S * sample_rate))
        self._margin = np.ones(1 + 2 * round(_MARGIN_S * sample_rate))
        self._usual_stride = 0.0
        self.disturbed = 0  # for how many samples on end many have been far out
        self.refused = 0  # and for how many most have been dropped

    @property
    def overwhelmed(self) -> bool:
        """Whether the signal has moved out of the window's reach for good."""
        return self.refused > 1.3 * self._patience

    def sift(self, samples: np.ndarray, whitening: Whitening) -> np.ndarray:
        radii, strides = radii_and_strides(project(samples, whitening.mean, whitening.all_rows))
        limit = radius_limit(len(whitening.whitener))
        if radii.max() <= limit:
            self.disturbed = self.refused = 0
            self._usual_stride += (strides.sum() / len(strides) - self._usual_stride) / 4
            return samples
        far = radii > limit
        rough = far & (strides > np.maximum(radii / 4, 5 * self._usual_stride))
        self.disturbed = self.disturbed + len(samples) if far.mean() > _BURST_SHARE else 0
        dropped = radii > _GROSS * limit
        if self.disturbed <= self._patience:
            dropped |= (
                far if rough.sum() > max(3, _BURST_SHARE * len(samples)) else rough & (radii > _SPIKE * limit)
            )
        if dropped.any():
            reach = len(self._margin) // 2
            dropped = np.convolve(dropped, self._margin)[reach : reach + len(samples)] > 0
            self._reports.count("glitch", int(dropped.sum()))
        self.refused = self.refused + len(samples) if dropped.mean() > 0.5 else 0
        samples = samples.copy()
        samples[far] = whitening.mean + centred(samples[far], whitening.mean) * np.sqrt(
            limit / radii[far, None]
        )
        return samples[~dropped] if dropped.any() else samples
