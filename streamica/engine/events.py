"""Events on their way out, with repeated faults counted instead of repeated."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from streamica.records import Event, StreamInfo

_QUIET_S = 10.0
_TALLIES = {
    "drift": "left the window early, because the mixing is drifting",
    "dropped": "were published but not learnt from, because the moments stage did not keep up",
    "gap": "never arrived",
    "glitch": "in glitches or bursts were not learnt from",
    "missing_values": "were not finite, or had stalled, and were not learnt from",
}


class EventLog:
    """Collects the events of one stream. `sample` is the index that they are dated at."""

    def __init__(self, info: StreamInfo) -> None:
        self.sample = 0
        self._info = info
        self._events: list[Event] = []
        self._untold: Counter[str] = Counter()
        self._told_at: dict[str, int] = {}

    def tell(self, kind: str, message: str, channels: Iterable[int] | None = None) -> None:
        """Report now. `{}` in the message stands for the names of `channels`."""
        names = () if channels is None else tuple(self._info.channels[index] for index in channels)
        self._events.append(Event(kind, self.sample, message.replace("{}", ", ".join(names)), names))

    def count(self, kind: str, samples: int) -> None:
        """Add to a tally of samples, which is reported at once but then at most every ten seconds."""
        if samples:
            self._untold[kind] += samples

    def take(self) -> list[Event]:
        """The events since the last call."""
        for kind in list(self._untold):
            if self.sample - self._told_at.get(kind, -np.inf) >= _QUIET_S * self._info.sample_rate:
                self._told_at[kind] = self.sample
                self.tell(kind, f"{self._untold.pop(kind)} samples {_TALLIES[kind]}")
        events, self._events = self._events, []
        return events
