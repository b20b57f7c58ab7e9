"""Notices a mixing that changes too slowly to be a change, but too fast for the window."""

import math

import numpy as np

_SPANS = 6
_SIGMAS = 6.0


class DriftWatch:
    """Splits the outputs' correlations into a part that flickers from span to span and a part that stays.

    What stays is crosstalk. It is acted on only where the flicker is that of independent white sources:
    real sources stay correlated for long, and a shorter window would not help.
    """

    def __init__(self) -> None:
        self._sum: np.ndarray | float = 0.0
        self._dependence = 0.0
        self._spans = 0
        self._whiteness = 1.0  # the share of recent looks at which the flicker was that of white sources

    def lags(self, correlation: np.ndarray, dependence: float, length: int, window_samples: int) -> bool:
        """Take one span's correlations. True if the model lags by more than a shorter window would cost."""
        self._sum = self._sum + correlation
        self._dependence += dependence
        self._spans += 1
        if self._spans < _SPANS:
            return False
        count = len(correlation)
        entries = max(1, count * (count - 1))
        of_mean, of_one = (
            (np.vdot(self._sum, self._sum) / _SPANS**2 - count) / entries,
            self._dependence / _SPANS,
        )
        self._sum, self._dependence, self._spans = 0.0, 0.0, 0
        staying = (_SPANS * of_mean - of_one) / (_SPANS - 1)
        flicker = of_one - staying
        chance = flicker / _SPANS * _SIGMAS * (2 / math.sqrt(entries) + 8 / entries)
        white = flicker < 1.6 / length + staying / 5
        self._whiteness += (white - self._whiteness) / 20
        return bool(white and self._whiteness > 0.9 and staying > chance + 2 / window_samples)
