"""Each channel's offset and drift, which no artefact includes, and which of its samples are no signal.

The baseline is a line fitted to the past (an alpha-beta filter). It is the same linear filter for all
channels, so what is left still mixes as the sources do.
"""

import numpy as np

from streamica.ica.compiled import MaskTable, Matrix, Vector, kernel

_FIRST_MEMORY_S = 2.0
_GROSS = 100.0  # spreads from the last sound sample: a spike, a rail or a new offset
_FLAT_S, _FEWEST_FLAT = 0.1, 16
_AWAY_S = 0.5  # a channel that has been no signal for so long comes back at a new level
_SLOWEST_RATE = 64.0  # slower streams count these times in samples
_LEVEL, _SLOPE, _MEMORY, _LAST, _ACCEPTED, _RUN, _AWAY = range(7)


class Baseline:
    def __init__(self, rate: float, memory_s: float, level: np.ndarray, trusted: bool) -> None:
        """Start at `level`. Unless that is `trusted`, the memory starts short and grows."""
        rate = max(rate, _SLOWEST_RATE)
        self._spans = rate * np.array([_FIRST_MEMORY_S, memory_s, _FLAT_S, _AWAY_S])
        self._spans[2] = max(self._spans[2], _FEWEST_FLAT)
        self._state = np.zeros((7, len(level)))
        self._state[_LEVEL] = self._state[_ACCEPTED] = level
        self._state[_MEMORY] = self._spans[int(trusted)]

    def follow(self, samples: np.ndarray, spread: np.ndarray) -> tuple[np.ndarray, ...]:
        """The samples less their baselines; which are absent, and so are zero there; and the baselines.

        A sample is absent if it is not finite, flat, gross, or on a channel of no `spread`.
        """
        (centred, levels), absent = np.zeros((2, *samples.shape)), np.zeros(samples.shape, np.bool_)
        _follow(samples, _GROSS * spread, self._spans, self._state, centred, absent, levels)
        return centred, absent, levels


@kernel
def _follow(
    samples: Matrix,
    limits: Vector,
    spans: Vector,
    state: Matrix,
    centred: Matrix,
    absent: MaskTable,
    levels: Matrix,
) -> None:
    for t in range(samples.shape[0]):
        for c in range(samples.shape[1]):
            value = samples[t, c]
            state[_RUN, c] = state[_RUN, c] + 1 if value == state[_LAST, c] else 0
            state[_LAST, c] = value
            alive = abs(value) < np.inf and state[_RUN, c] < spans[2] and limits[c] > 0
            if alive and state[_AWAY, c] > spans[3]:
                state[_LEVEL, c], state[_SLOPE, c], state[_MEMORY, c] = value, 0.0, spans[0]
                state[_ACCEPTED, c] = value
            levels[t, c] = state[_LEVEL, c]
            error = value - levels[t, c]
            if alive and abs(value - state[_ACCEPTED, c]) < limits[c]:
                share = 1 / state[_MEMORY, c]
                state[_SLOPE, c] += 6 * share * share * error
                state[_LEVEL, c] += 4 * share * error + state[_SLOPE, c]
                state[_MEMORY, c] = min(state[_MEMORY, c] + 1, spans[1])
                state[_ACCEPTED, c], state[_AWAY, c] = value, 0
                centred[t, c] = error
            else:
                state[_AWAY, c] += 1
                absent[t, c] = True
