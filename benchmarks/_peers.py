"""The peers at their fastest settings, each giving an unmixing matrix over the channels."""

import numpy as np
from picard import picard
from sklearn.decomposition import FastICA

from streamica.ica.whitening import nearest_rotation


def sphering(samples: np.ndarray) -> np.ndarray:
    centred = samples - samples.mean(axis=0)
    variances, axes = np.linalg.eigh((centred.T @ centred / len(samples)).astype(np.float64))
    return axes / np.sqrt(np.maximum(np.abs(variances), 1e-30)) @ axes.T


class SlidingICA:
    """FastICA or Picard on the latest `window` samples, warm-started from its last answer.

    `kind` is "fastica" (float32), "picard" (orthogonal and extended, its default) or "infomax" (Picard's
    non-orthogonal form, which fits EEG best).
    """

    def __init__(self, kind: str, window: int) -> None:
        self.kind, self.window = kind, window
        self.unmixing: np.ndarray | None = None

    def refit(self, samples: np.ndarray) -> np.ndarray:
        """`samples` is the stream so far."""
        samples = samples[-self.window :]
        whitener = sphering(samples)
        white = (samples - samples.mean(axis=0)) @ whitener.T.astype(samples.dtype)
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
