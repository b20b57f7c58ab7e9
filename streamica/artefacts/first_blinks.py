"""Blinks that come before their pattern is known, told by where the electrodes are.

A blink's field falls away from the eyes in much the same way on every head. The reference adds one unknown
value to all channels. A sample that is large, and that those two explain, is taken for a blink.
"""

import numpy as np

from streamica.artefacts.background import reciprocal
from streamica.artefacts.sensors import Sensors
from streamica.artefacts.subtraction import Gate, Gating
from streamica.records.artefacts import Background, Transient

_FOREHEAD, _FALL = 0.8, 0.35  # in `places`: where the field is 1, and how far back it falls by e
_LEAST_HEIGHT = 6.0  # spreads
_UNEXPLAINED = 0.15  # the most that a blink's fit leaves, over the power of its field
_GATING = Gating(floor=0.2, closing_s=0.3, held=0.99)


class FirstBlinks(Gate):
    def __init__(self, rate: float) -> None:
        super().__init__(rate, _GATING)

    def expect(self, background: Background, sensors: Sensors) -> bool:
        """Returns whether the names can tell a blink: that takes two channels at the eyes and two behind."""
        field = np.nan_to_num(np.exp((sensors.places[:, 1] - _FOREHEAD) / _FALL))
        placed = (field > 0) & sensors.scalp & (background.spread > 0)
        if min(np.sum(field[placed] > 0.5), np.sum(field[placed] < 0.25)) < 2:
            return False
        weights = placed * reciprocal(background.spread)
        patterns = np.array([field - np.average(field, weights=weights**2), placed]) * placed
        filters = np.linalg.pinv((patterns * weights).T) * weights
        size = _LEAST_HEIGHT * np.sqrt(filters[0] @ background.broad @ filters[0])
        patterns, filters = patterns * size, filters / size
        self._misfit = (np.eye(len(field)) - filters.T @ patterns) * weights
        self._misfit /= np.linalg.norm(patterns[0] * weights)
        self.adopt(Transient(patterns, 0.0, patterns, filters, _LEAST_HEIGHT), weights)
        return True

    def _may_open(self, broad: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        large = sizes > 1
        if large.any():
            large &= np.sum(broad.dot(self._misfit) ** 2, axis=1) < _UNEXPLAINED * sizes**2
        return large
