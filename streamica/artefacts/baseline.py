"""The level at which a filter's output rests, followed through drift, spikes and jumps.

It comes from each channel's mean over each of the last ticks. Those do not depend on the model, so a new
filter has its baseline at once. Filters are scaled so that their output has a spread of one.
"""

import numpy as np

_TICK_S = 0.5
_FEWEST_TICK_SAMPLES = 32
_TICKS = 24
_LATEST = 5  # ticks; a jump is followed once it has lasted for most of them
_SLOPE_LAG = 7
_STEADY = 0.15  # spreads a tick; a slope below this is chance
_STRAY = 5.0  # spreads from the latest ticks, past which a tick is a spike or came before a jump
_WINDOW = np.arange(_TICKS)[:, None]
_TICKS_AGO = _TICKS + 0.5 - _WINDOW  # from each tick's middle to the coming tick's end


class History:
    """The channels' means over the last ticks, which are `tick` samples long."""

    def __init__(self, sample_rate: float, first: np.ndarray, mean: np.ndarray) -> None:
        """Start at the sample `first`. Before it, the channels are taken to have rested at `mean`."""
        self.tick = max(round(_TICK_S * sample_rate), _FEWEST_TICK_SAMPLES)
        self.phase = 0  # samples into the current tick
        self._means = np.tile(np.asarray(mean, dtype=np.float64), (_TICKS, 1))
        self._means[-(_LATEST // 2 + 1) :] = np.where(np.isfinite(first), first, mean)
        self._sum = np.zeros(len(mean))
        self._ones = np.ones(self.tick)

    def add(self, samples: np.ndarray) -> int:
        """Take finite samples: whole ticks, or at most the rest of this one. Returns how many ticks ended."""
        if len(samples) > self.tick:
            sums = self._ones @ samples.reshape(-1, self.tick, samples.shape[1])
        else:
            self._sum += self._ones[: len(samples)].dot(samples)
            self.phase += len(samples)
            if self.phase < self.tick:
                return 0
            sums, self._sum, self.phase = self._sum[None], np.zeros(len(self._sum)), 0
        self._means = np.concatenate((self._means[1 - _TICKS :], sums / self.tick))
        return len(sums)

    def filled(self, samples: np.ndarray) -> np.ndarray:
        """`samples`, with a channel's recent level wherever they are not finite."""
        return np.where(np.isfinite(samples), samples, _median(self._means[-_LATEST:]))

    def levels(self, filters: np.ndarray, count: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Where each filter's output will rest at the end of a tick, and its slope per tick.

        There is a row for the tick that follows each of the last `count`, which one `add` completed.
        """
        outputs = self._means[1 - _TICKS - count :].dot(filters)
        ticks = outputs if count == 1 else outputs[_WINDOW + np.arange(count)].reshape(_TICKS, -1)
        slope = _median(ticks[_SLOPE_LAG:] - ticks[:-_SLOPE_LAG]) / _SLOPE_LAG
        # A slow source, such as the gaze, wanders much further than its high-passed spread of one.
        spread = np.maximum(_median(np.abs(ticks[1:] - ticks[:-1] - slope)), 1.0)
        slope *= np.abs(slope) > _STEADY * spread
        ticks += slope * _TICKS_AGO
        near = np.abs(ticks - _median(ticks[-_LATEST:])) <= _STRAY * spread
        level = np.add.reduce(ticks * near) / np.add.reduce(near)
        return level.reshape(count, -1), slope.reshape(count, -1)


def _median(rows: np.ndarray) -> np.ndarray:
    """Of an odd number of rows. It is always one of the values, and many times faster than `np.median`."""
    return np.sort(rows, axis=0)[len(rows) // 2]
