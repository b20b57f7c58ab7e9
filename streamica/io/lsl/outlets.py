"""A stream's results, offered as LSL streams."""

import math
import platform
import threading
import time
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from streamica.errors import import_extra
from streamica.io.live.source_table import SourceTable
from streamica.io.lsl_channels import PLACES
from streamica.montage import on_head, positions
from streamica.records import Block, Marker, StreamInfo
from streamica.roles import BIOSIGNALS, classify

_BUFFER_S = 60  # what liblsl queues for a slow reader
# liblsl drops its queue with the outlet, and does not tell how long that is. These bound the time to send it.
_LEAST_LINGER_S, _MOST_LINGER_S = 1.0, 2.5
_SAMPLES_A_SECOND, _VALUES_A_SECOND = 2e4, 1e6


class Outlets:
    """The LSL streams NAME-cleaned and NAME-sources, and NAME-markers beside them."""

    def __init__(self, info: StreamInfo, cleaned: bool, sources: bool) -> None:
        self._lsl = import_extra("pylsl", "eeg", "an LSL outlet")
        self._info = info
        self._table = SourceTable(len(info.channels))
        self._cleaned = self._sources = None
        self._sent_by = 0.0  # when liblsl will have sent all that was pushed, by the monotonic clock
        self._latest = (0, -math.inf)  # the last sample's index and timestamp
        if cleaned:
            channels = _described(info)
            types = {channel.get("type", "").lower() for channel in channels}
            content = next((kind.upper() for kind in BIOSIGNALS if kind in types), "Misc")
            self._cleaned = self._outlet("cleaned", content, channels, info.sample_rate, "double64")
        if sources:
            channels = [{"label": name} for name in self._table.names]
            self._sources = self._outlet("sources", "ICA", channels, info.sample_rate, "double64")
        self._markers = self._outlet("markers", "Markers", [{"label": "marker"}], 0, "string")

    def push(self, block: Block, cleaned: np.ndarray, sources: np.ndarray | None, ids: Sequence[int]) -> None:
        """What was made of `block`, with its timestamps and markers."""
        stamps = (self._stamps_now(len(cleaned)) if block.timestamps is None else block.timestamps).tolist()
        self._latest = block.end - 1, stamps[-1]
        for marker in block.markers:
            row = block.row_of(marker)
            self._push_marker(marker, block.start + row, stamps[row])
        sending_s = len(cleaned) / _SAMPLES_A_SECOND + cleaned.size / _VALUES_A_SECOND
        self._sent_by = max(self._sent_by, time.monotonic()) + sending_s
        if self._cleaned:
            self._cleaned.push_chunk(cleaned, stamps)
        if self._sources and sources is not None:
            self._sources.push_chunk(self._table.of(sources, ids), stamps)

    def push_markers(self, markers: Iterable[Marker]) -> None:
        """Markers that came without samples."""
        index, stamp = self._latest
        for marker in markers:
            self._push_marker(marker, index, stamp if math.isfinite(stamp) else self._lsl.local_clock())
        self._sent_by = max(self._sent_by, time.monotonic())

    def close(self) -> None:
        """Return at once. A thread keeps the outlets, and the process, until readers have had the rest."""
        outlets = (self._cleaned, self._sources, self._markers)
        read = [outlet for outlet in outlets if outlet and outlet.have_consumers()]
        linger_s = min(self._sent_by + _LEAST_LINGER_S - time.monotonic(), _MOST_LINGER_S)
        if read and linger_s > 0:
            timer = threading.Timer(linger_s, read.clear)
            timer.daemon = False
            timer.start()
        self._cleaned = self._sources = self._markers = None

    def _stamps_now(self, count: int) -> np.ndarray:
        """They end at the present, but rise by half a period at least, so that a marker fits one sample."""
        period, counted = 1 / self._info.sample_rate, np.arange(1, count + 1)
        to_now = self._lsl.local_clock() - period * (count - counted)
        return np.maximum(to_now, self._latest[1] + period / 2 * counted)

    def _push_marker(self, marker: Marker, index: int, stamp: float) -> None:
        """`stamp` is that of sample `index`."""
        self._markers.push_sample([marker.text], stamp + (marker.sample - index) / self._info.sample_rate)

    def _outlet(self, kind: str, content: str, channels: list[dict[str, str]], rate: float, form: str) -> Any:
        name = f"{self._info.name}-{kind}"
        # A lasting source id lets readers find the outlet again after the daemon restarts.
        source_id = f"streamica:{platform.node()}:{name}"
        described = self._lsl.StreamInfo(name, content, len(channels), rate, form, source_id)
        listing = described.desc().append_child("channels")
        for channel in channels:
            elements = {"": listing.append_child("channel")}
            for path, text in channel.items():
                parent, _, key = path.rpartition("/")
                if parent not in elements:
                    elements[parent] = elements[""].append_child(parent)
                elements[parent].append_child_value(key, text)
        return self._lsl.StreamOutlet(described, max_buffered=_BUFFER_S)


def _described(info: StreamInfo) -> list[dict[str, str]]:
    """Each channel's label, type, unit and position, under the keys that `lsl_columns` reads.

    MNE-LSL takes a type that it does not know for the stream's, and forgets all units if one is empty.
    """
    roles, kinds = classify(info.channels, info.types, info.units)
    standard = on_head(positions(info.channels))
    channels = []
    for number, (label, role, kind) in enumerate(zip(info.channels, roles, kinds, strict=True)):
        channel = {"label": label}
        if role or any(kinds):
            channel["type"] = ("stim" if role == "marker" else "misc" if role or not kind else kind).upper()
        if info.units:
            channel["unit"] = info.units[number].replace("µ", "u") or "none"
        # Measured positions and standard ones are not of one head.
        place = info.positions[number] if info.positions else standard[number] if kind == "eeg" else ()
        if len(place) and np.isfinite(place).all():
            for keys, metres in PLACES.items():
                channel |= {key: f"{value / metres:.6g}" for key, value in zip(keys, place, strict=True)}
        channels.append(channel)
    return channels
