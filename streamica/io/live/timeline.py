"""Sample indices for a device that stamps its samples with times."""

import time
from collections.abc import Iterator

import numpy as np

from streamica.io.clock import Clock
from streamica.records import Block

BUFFER_S = 60  # what a device's library is to queue while we are busy, before it drops the oldest samples
CATCH_UP_S = 0.1  # a link that only stalled delivers the rest within this

_JITTER_S = 0.25  # radio links delay stamps by this much with nothing lost
_HISTORY_S = 2.0


class Timeline:
    """Gives each sample an index. Only a lasting jump forward in the timestamps is a gap."""

    def __init__(self, rate: float) -> None:
        self.next = 0
        self._rate = rate
        self._clock = Clock(1 / rate, 0, max(_JITTER_S, 4 / rate), is_even=False)
        self._recent = np.empty(0)
        self._last_arrival = time.monotonic()

    @property
    def silence_s(self) -> float:
        return time.monotonic() - self._last_arrival

    def jumps(self, times: np.ndarray) -> bool:
        return bool((np.diff(times, prepend=self._recent[-1:]) > self._clock.longest_step).any())

    def restart(self) -> None:
        """After a reconnection the device's clock may have started afresh, so ours sizes the gap."""
        self.next += max(1, round(self.silence_s * self._rate))
        self._recent = np.empty(0)

    def place(self, samples: np.ndarray, times: np.ndarray) -> Iterator[Block]:
        known = len(self._recent)
        stamps = np.concatenate([self._recent, times])
        # A jump longer than we can have waited is the clock being set.
        most_lost = (self.silence_s + BUFFER_S) * self._rate
        gaps = {
            row - known: n for row, n in self._clock.gaps(stamps).items() if row >= known and n < most_lost
        }
        self._last_arrival = time.monotonic()
        self._recent = stamps[-max(8, round(_HISTORY_S * self._rate)) :]
        first = 0
        for row, lost in [*gaps.items(), (len(times), 0)]:
            if row > first:
                yield Block(self.next, samples[first:row], times[first:row])
            self.next += row - first + lost
            first = row
