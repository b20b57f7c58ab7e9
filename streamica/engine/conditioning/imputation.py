"""Keeps the window whole while channels are out, so that a short fault costs nothing."""

import numpy as np

from streamica.engine.window.slabs import Window
from streamica.ica.whitening import whiten_covariance

_HARMLESS_SHARE = 0.1  # of the window: so few predicted values bias no model measurably
_EXACT = 1e-9


def regression(
    covariance: np.ndarray, known: np.ndarray, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weights (known, wanted) that predict some channels from others, and the errors' covariance."""
    whitener = whiten_covariance(np.zeros(known.sum()), covariance[known][:, known]).whitener
    loadings = whitener @ covariance[known][:, wanted]
    return whitener.T @ loadings, covariance[wanted][:, wanted] - loadings.T @ loadings


class Imputer:
    """Predicts untrusted channels from the others, and decides when models may use them again."""

    def __init__(self, signals: np.ndarray, window: Window, relearn: int) -> None:
        channels = len(signals)
        self.used = signals.copy()  # the channels that models are fitted to
        self._signals = signals.tobytes()
        self._window = window
        self._relearn = relearn
        self._trusted = signals.copy()
        self._prediction: tuple[np.ndarray, np.ndarray] | None = None
        self._exact = np.zeros(channels, bool)  # the channel is spare: others predict it without error
        # Between these two, in the window's count, lie each channel's predicted values.
        self._since = np.zeros(channels, np.int64)
        self._until = np.zeros(channels, np.int64)

    @property
    def any_used(self) -> bool:
        return bool(np.count_nonzero(self.used))  # on so few values, several times as fast as `any`

    def fill(self, samples: np.ndarray, trusted: np.ndarray) -> bool:
        """Overwrite the untrusted columns of `samples`. Returns whether `used` changed."""
        if self.used.tobytes() == trusted.tobytes() == self._signals:
            return False
        window, before = self._window, self.used.copy()
        if (trusted != self._trusted).any():
            self._since[before & ~trusted] = window.taken
            self._trusted = trusted.copy()
            self._predict(before)
        if self._prediction and not trusted.all():
            mean, weights = self._prediction
            samples[:, ~trusted] = mean[~trusted] + (samples[:, trusted] - mean[trusted]) @ weights
        self._until[~trusted] = window.taken + len(samples)
        predicted = self._until - np.maximum(self._since, window.taken - window.count)
        harmless = self._exact | (predicted <= _HARMLESS_SHARE * window.count)
        relearnt = window.taken - self._until >= self._relearn + window.slab_length
        self.used = trusted & (before | harmless | relearnt)
        if (costly := self.used & ~before & ~harmless).any():
            window.forget_before(int(self._until[costly].max()))
        return bool((self.used != before).any())

    def forget(self) -> None:
        """The mixing has changed, so the prediction no longer holds."""
        self._prediction = None
        self._exact[:] = False

    def _predict(self, used: np.ndarray) -> None:
        trusted = self._trusted
        if self._window.count < 4 * len(trusted) or not trusted.any():
            return self.forget()
        mean, covariance = self._window.mean_and_covariance()
        weights, unexplained = regression(covariance, trusted, ~trusted)
        self._prediction = mean, weights
        exact = unexplained.diagonal() < _EXACT * covariance.diagonal()[~trusted]
        self._exact[~trusted] = exact & (used | self._exact)[~trusted]
