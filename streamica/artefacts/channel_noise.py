"""Pops and noisy electrodes: what shows on one channel alone, which the others then predict.

With P the background's precision, channel i differs from its prediction by (P x)_i / P_ii, and that explains
(P x)_i² / P_ii of the sample's squared distance x'P x. Sweeping P on a channel takes it out of every
prediction, and leaves its own in its row.
"""

import numpy as np

from streamica.artefacts.bands import broad_share
from streamica.ica.compiled import MaskTable, Matrix, Vector, kernel, kernel_part
from streamica.ica.projection import dot

_ONSET = 8.0  # standard errors of the prediction
_LARGE = 9.0  # spreads of the channel itself
_MOVED = 2.0 / _LARGE  # of that: two spreads, which a sound channel's level seldom moves
_ALONE = 0.75  # of the squared distance
_ENDED = 2.0  # standard errors, over the release time
_RELEASE_S = 0.08
_LEAK_S = 2.0  # over which a repaired channel returns to its own offset
_MOST_FAULTY = 0.25  # of the channels
_LEVEL, _POWER, _OUT, _OUT_FOR, _LAG, _REST = range(6)


class Electrodes:
    def __init__(self, rate: float, channels: int) -> None:
        self._state = np.zeros((6, channels))
        self.out_for = self._state[_OUT_FOR]  # for how many samples each channel has been predicted
        self._steps = np.array([broad_share(rate), min(1.0, 1 / (_RELEASE_S * rate)), 1 / (_LEAK_S * rate)])

    def adopt(self, precision: np.ndarray, spread: np.ndarray, watched: np.ndarray) -> None:
        """Only `watched` channels can be found faulty, but any that is absent is predicted."""
        self._precision, self._swept = precision, precision.copy()
        self._limits = np.where(watched & (spread > 0), _LARGE * spread, np.inf)
        self._state[_POWER] *= watched
        self._state[_OUT] = 0

    def take(self, samples: np.ndarray, absent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The broad band with its faults repaired, and the faults."""
        broad, faults = np.zeros(samples.shape), np.zeros(samples.shape)
        matrices = self._precision, self._swept
        _repair(samples, absent, *matrices, self._limits, self._steps, self._state, broad, faults)
        return broad, faults


@kernel
def _repair(
    samples: Matrix,
    absent: MaskTable,
    precision: Matrix,
    swept: Matrix,
    limits: Vector,
    steps: Vector,
    state: Matrix,
    broad: Matrix,
    faults: Matrix,
) -> None:
    n = samples.shape[1]
    level, power, out = state[_LEVEL], state[_POWER], state[_OUT]
    sound = np.zeros(n)
    for t in range(len(samples)):
        while True:  # once more for each fault that begins
            changed, suspect, faulty = False, False, 0
            for c in range(n):
                leave = (absent[t, c] or power[c] > 1) and precision[c, c] > 0
                changed |= leave != (out[c] > 0)
                out[c] = leave
                faulty += power[c] > 1
                sound[c] = 0.0 if leave or absent[t, c] else samples[t, c] - level[c]
                suspect |= abs(sound[c]) > limits[c] / 2
            if changed:
                _sweep(precision, out, swept)
            if not suspect or faulty + 1 > _MOST_FAULTY * n:
                break
            worst, most, distance = -1, _ONSET**2, 0.0
            for c in range(n):
                if sound[c] != 0:
                    pull = dot(swept[c], sound)
                    distance += pull * sound[c]
                    large = (
                        pull * sound[c] > 0 and min(abs(pull) / swept[c, c], 2 * abs(sound[c])) > limits[c]
                    )
                    if large and pull * pull > most * swept[c, c]:
                        worst, most = c, pull * pull / swept[c, c]
            if worst < 0 or most < _ALONE * distance:
                break
            power[worst] = 4.0
            # A fault that built up before it was found has moved the level, which must not be held there.
            moved = level[worst] - state[_REST, worst]
            if abs(moved - state[_LAG, worst]) > _MOVED * limits[worst]:
                state[_LAG, worst] = moved
        for c in range(n):
            broad[t, c] = -dot(swept[c], sound) if out[c] else sound[c]
            state[_OUT_FOR, c] = (state[_OUT_FOR, c] + 1) * out[c]
            if not absent[t, c]:
                error = 0.0
                if out[c]:
                    error = samples[t, c] - level[c] - broad[t, c]
                    excess = min(error * error / (-swept[c, c] * _ENDED**2), 16.0)
                    power[c] += steps[1] * (excess - power[c])
                    power[c] *= power[c] > 1
                faults[t, c] = error + state[_LAG, c]
                state[_LAG, c] += steps[0] * error - steps[2] * state[_LAG, c]
                if not out[c] and abs(state[_LAG, c]) < limits[c] / 100:
                    state[_LAG, c] = 0
                level[c] += steps[0] * (samples[t, c] - level[c])
                state[_REST, c] += steps[2] * (level[c] - state[_LAG, c] - state[_REST, c])


@kernel_part
def _sweep(matrix: np.ndarray, pivots: np.ndarray, swept: np.ndarray) -> None:
    n = len(matrix)
    for i in range(n):
        for j in range(n):
            swept[i, j] = matrix[i, j]
    for k in range(n):
        if pivots[k]:
            inverse = 1 / swept[k, k]
            for i in range(n):
                if i != k:
                    factor = swept[i, k] * inverse
                    for j in range(n):
                        swept[i, j] -= factor * swept[k, j]
                    swept[i, k] = factor
            for j in range(n):
                swept[k, j] *= inverse
            swept[k, k] = -inverse
