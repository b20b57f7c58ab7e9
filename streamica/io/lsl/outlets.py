"""A stream's results, offered as LSL streams."""

import platform
import threading
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamica.errors import import_extra
from streamica.records import StreamInfo
from streamica.roles import BIOSIGNALS, classify

_BUFFER_S = 60  # what liblsl queues for a slow reader
# liblsl drops its queue with the outlet, and does not tell how long that is. These bound the time to send it.
_LEAST_LINGER_S, _MOST_LINGER_S = 1.0, 2.5
_SAMPLES_A_SECOND, _VALUES_A_SECOND = 2e4, 1e6


class Outlets:
    """The LSL streams NAME-cleaned and NAME-sources.

    An outlet cannot change its width, so NAME-sources has a column for each channel. A component keeps
    its column for as long as it lasts, and unused columns hold zero.
    """

    def __init__(self, info: StreamInfo, cleaned: bool, sources: bool) -> None:
        self._lsl = import_extra("pylsl", "eeg", "an LSL outlet")
        self._info = info
        self._columns: dict[int, int] = {}  # by component id
        self._cleaned = self._sources = None
        self._sent_by = 0.0  # when liblsl will have sent all that was pushed, by the monotonic clock
        if cleaned:
            kinds = classify(info.channels, info.types, info.units)[1]
            content = next((kind.upper() for kind in BIOSIGNALS if kind in kinds), "Misc")
            types = [kind.upper() for kind in kinds] if any(kinds) else []
            self._cleaned = self._outlet("cleaned", content, label=info.channels, unit=info.units, type=types)
        if sources:
            self._sources = self._outlet(
                "sources", "ICA", label=[f"IC{n}" for n in range(len(info.channels))]
            )

    def push(
        self,
        cleaned: np.ndarray,
        sources: np.ndarray | None,
        ids: Sequence[int],
        timestamps: np.ndarray | None,
    ) -> None:
        """Without timestamps, the last sample is stamped with the present."""
        stamps = self._lsl.local_clock() if timestamps is None else timestamps.tolist()
        sending_s = len(cleaned) / _SAMPLES_A_SECOND + cleaned.size / _VALUES_A_SECOND
        self._sent_by = max(self._sent_by, time.monotonic()) + sending_s
        if self._cleaned:
            self._cleaned.push_chunk(cleaned, stamps)
        if self._sources and sources is not None:
            table = np.zeros_like(cleaned)
            table[:, self._columns_of(ids)] = sources
            self._sources.push_chunk(table, stamps)

    def close(self) -> None:
        """Return at once. A thread keeps the outlets, and the process, until readers have had the rest."""
        read = [outlet for outlet in (self._cleaned, self._sources) if outlet and outlet.have_consumers()]
        linger_s = min(self._sent_by + _LEAST_LINGER_S - time.monotonic(), _MOST_LINGER_S)
        if read and linger_s > 0:
            timer = threading.Timer(linger_s, read.clear)
            timer.daemon = False
            timer.start()
        self._cleaned = self._sources = None

    def _columns_of(self, ids: Sequence[int]) -> list[int]:
        if self._columns.keys() != set(ids):
            self._columns = {id_: column for id_, column in self._columns.items() if id_ in ids}
            free = set(range(len(self._info.channels))) - set(self._columns.values())
            for id_ in sorted(set(ids) - self._columns.keys()):
                self._columns[id_] = id_ if id_ in free else min(free)
                free.remove(self._columns[id_])
        return [self._columns[id_] for id_ in ids]

    def _outlet(self, kind: str, content: str, **metadata: Sequence[str]) -> Any:
        name, count = f"{self._info.name}-{kind}", len(self._info.channels)
        # A lasting source id lets readers find the outlet again after the daemon restarts.
        source_id = f"streamica:{platform.node()}:{name}"
        described = self._lsl.StreamInfo(name, content, count, self._info.sample_rate, "double64", source_id)
        channels = described.desc().append_child("channels")
        for number in range(count):
            channel = channels.append_child("channel")
            for key, values in metadata.items():
                if values:
                    channel.append_child_value(key, values[number])
        return self._lsl.StreamOutlet(described, max_buffered=_BUFFER_S)
