"""Rows whose bounds are missing or blurred by noise: fixed-point steps on the bulk of their distribution.

These rows are held orthogonal. Sensor noise correlates the outputs, and a free likelihood step would cancel
it with other sources, which doubles the crosstalk that the noise causes.
"""

import numpy as np

from streamica.ica.labica.polish import TOLERANCE, Polished
from streamica.ica.whitening import nearest_rotation

_SKEW_WEIGHT = 0.4  # noise biases skewness more than it does kurtosis
_SETTLED = 0.02  # a row that moves faster is still on its way, however weak it is
_STILL_GAINING = 1.003  # growth of the information in one step
_HOPELESS = 0.4  # a row with more sampling error than this may wander for ever


def settle(signals: np.ndarray, rows: np.ndarray, free: np.ndarray, max_steps: int) -> Polished:
    """Move the rows numbered `free` of a square unmixing of white float32 `signals` (k, samples)."""
    count, length = signals.shape
    rows, wanted, last = rows.copy(), rows.copy(), np.zeros((len(free), count))
    rows[free] = nearest_rotation(rows)[free]
    total = 0.0
    for steps in range(1, max_steps + 1):  # noqa: B007
        current = rows[free]
        outputs = current.astype(np.float32) @ signals
        odd = np.tanh(outputs)
        even = 1 - odd * odd
        slopes = even.mean(axis=1), -2 * _row_means(odd, even)
        scores, excess = np.zeros_like(outputs), np.full(len(free), 1e-12)
        for shape, slope, weight in zip((odd, even), slopes, (1.0, _SKEW_WEIGHT), strict=True):
            shape -= shape.mean(axis=1, keepdims=True)
            linear = _row_means(shape, outputs)
            shape -= linear[:, None] * outputs
            gain = weight * (slope - linear) / (_row_means(shape, shape) + 1e-9)
            shape *= gain[:, None]
            scores += shape
            excess += gain * (slope - linear)
        # A free row's say in the rotation is the square root of its information, and a fixed row's is 1.
        wanted[free] = (excess[:, None] * current - scores @ signals.T / length) / np.sqrt(excess)[:, None]
        stepped = nearest_rotation(wanted)
        if np.vdot(stepped[free] - current, last) < 0:  # swinging to and fro
            stepped = nearest_rotation(stepped + rows)
        rows[free], last = stepped[free], stepped[free] - current
        error = np.sqrt(count / (length * excess))
        residuals = (error < _HOPELESS) * np.linalg.norm(last, axis=1) / np.minimum(error / 10, _SETTLED)
        if residuals.max() < TOLERANCE and excess.sum() < _STILL_GAINING * total:
            break
        total = excess.sum()
    return Polished(rows, 1 + excess, residuals, steps)


def _row_means(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("kt,kt->k", first, second) / first.shape[1]
