"""The peers at their fastest settings, each giving an unmixing matrix over the channels."""

import numpy as np
from picard import picard
from pyriemann.utils.ajd import uwedge
from sklearn.decomposition import FastICA

from streamica.ica.whitening import nearest_rotation

_SOBI_LAGS = 40


def sphering(samples: np.ndarray) -> np.ndarray:
    centred = samples - samples.mean(axis=0)
    return _inverse_root((centred.T @ centred / len(samples)).astype(np.float64))


def _inverse_root(covariance: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(covariance)
    return axes / np.sqrt(np.maximum(np.abs(variances), 1e-30)) @ axes.T


def batch_peer(kind: str, samples: np.ndarray, count: int | None = None) -> np.ndarray:
    """A cold fit of "fastica", "picard", "infomax" or "sobi", to `count` principal components."""
    centred = samples - samples.mean(axis=0)
    covariance = centred.T @ centred / len(samples)
    scale = np.sqrt(covariance.diagonal())
    variances, axes = np.linalg.eigh(covariance / np.outer(scale, scale))
    count = count or np.count_nonzero(variances > 1e-7 * variances[-1])
    whitener = (axes[:, -count:] / np.sqrt(variances[-count:])).T / scale
    white = centred @ whitener.T
    if kind == "fastica":
        return FastICA(whiten=False, random_state=0).fit(white.astype(np.float32)).components_ @ whitener
    if kind == "sobi":
        lagged = np.array([white[: len(white) - lag].T @ white[lag:] for lag in range(_SOBI_LAGS + 1)])
        return uwedge((lagged + lagged.transpose(0, 2, 1)) / (2 * len(white)))[0] @ whitener
    rows = picard(white.T, ortho=kind == "picard", whiten=False, tol=1e-4, max_iter=500, random_state=0)[1]
    return rows @ whitener


class SlidingICA:
    """FastICA or Picard on the latest `window` samples, warm-started from its last answer.

    `kind` is "fastica" (float32), "picard" (orthogonal and extended, its default) or "infomax" (Picard's
    non-orthogonal form, which fits EEG best).
    """

    def __init__(self, kind: str, window: int) -> None:
        self.kind, self.window = kind, window
        self.unmixing: np.ndarray | None = None
        self._span, self._products, self._sums = (0, 0), 0.0, 0.0

    def refit(self, samples: np.ndarray) -> np.ndarray:
        """`samples` is the stream so far."""
        mean, covariance = self._slide(samples)
        whitener = _inverse_root(covariance)
        white = samples[-self.window :] @ whitener.T.astype(samples.dtype)
        white -= (whitener @ mean).astype(samples.dtype)
        start = np.eye(len(whitener)) if self.unmixing is None else self.unmixing @ np.linalg.pinv(whitener)
        if self.kind == "fastica":
            peer = FastICA(whiten=False, w_init=nearest_rotation(start).astype(np.float32))
            rows = peer.fit(white.astype(np.float32, copy=False)).components_
        else:
            ortho = self.kind == "picard"
            start = nearest_rotation(start) if ortho else start
            rows = picard(white.T, ortho=ortho, whiten=False, w_init=start, tol=1e-3, max_iter=100)[1]
        self.unmixing = rows @ whitener
        return self.unmixing

    def _slide(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The window's mean and covariance, from the samples that have entered and left since the last."""
        (first, last), (start, end) = self._span, (max(0, len(samples) - self.window), len(samples))
        if not first <= start <= last <= end:
            first, last, self._products, self._sums = start, start, 0.0, 0.0
        for sign, part in ((1, samples[last:end]), (-1, samples[first:start])):
            part = part.astype(np.float64)
            self._products, self._sums = (
                self._products + sign * part.T @ part,
                self._sums + sign * part.sum(axis=0),
            )
        self._span, mean = (start, end), self._sums / (end - start)
        return mean, self._products / (end - start) - np.outer(mean, mean)


class Orica:
    """Online recursive ICA (Hsu et al. 2016), in blocks of eight samples. `tau` is in samples."""

    BLOCK = 8

    def __init__(self, channels: int, cooling: float = 0.8, tau: float = np.inf) -> None:
        self.whitener, self.rotation = np.eye(channels), np.eye(channels)
        self._cooling, self._floor, self._seen = cooling, 1 - np.exp(-1 / tau), 0

    @property
    def unmixing(self) -> np.ndarray:
        return self.rotation @ self.whitener

    def push(self, samples: np.ndarray) -> None:
        times = self._seen + np.arange(1, len(samples) + 1)
        factors = np.maximum(0.995 / times**self._cooling, self._floor)
        self._seen += len(samples)
        for first in range(0, len(samples), self.BLOCK):
            self._update(samples[first : first + self.BLOCK].T, factors[first : first + self.BLOCK])

    def _update(self, block: np.ndarray, factors: np.ndarray) -> None:
        middle, length = factors[len(factors) // 2], len(factors)
        white = self.whitener @ block
        gain = length * (1 - middle) / middle + np.vdot(white, white)
        self.whitener = (self.whitener - white @ (white.T @ self.whitener) / gain) / (1 - middle)
        outputs = self.rotation @ (self.whitener @ block)
        scores = -2 * np.tanh(outputs)
        weights = factors / (1 + factors * (np.einsum("kt,kt->t", scores, outputs) - 1))
        rotation = self.rotation - (outputs * weights) @ (scores.T @ self.rotation)
        variances, axes = np.linalg.eigh(rotation @ rotation.T)
        self.rotation = axes / np.sqrt(np.maximum(variances, 1e-30)) @ axes.T @ rotation
