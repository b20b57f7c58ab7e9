"""Markers that wait for their samples. Once in a block, they are delivered as surely as those are."""

import heapq
import itertools
import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace

from streamica.records import Block, Marker
from streamica.records.stream import MOST_MARKER_SIZE


class MarkerQueue:
    """Earliest sample first, and for one sample in the order of `add`. Any thread may add."""

    def __init__(self, markers: Iterable[Marker] = ()) -> None:
        self._heap: list[tuple[int, int, Marker]] = []
        self._order = itertools.count()
        self._lock = threading.Lock()
        for marker in markers:
            self.add(marker)

    def __len__(self) -> int:
        return len(self._heap)

    def add(self, marker: Marker) -> None:
        with self._lock:
            heapq.heappush(self._heap, (marker.sample, next(self._order), marker))

    def take(self, end: float) -> tuple[Marker, ...]:
        """Those before sample `end`, as many as one message holds."""
        taken, room = [], MOST_MARKER_SIZE
        with self._lock:
            while self._is_due(end) and (room := room - self._heap[0][2].size) >= 0:
                taken.append(heapq.heappop(self._heap)[2])
        return tuple(taken)

    def attach(self, block: Block, is_last: bool = False) -> Iterator[Block]:
        """`block` with the markers that are due, in pieces if one message cannot hold them all.

        A stream's last block also takes those that lie beyond it.
        """
        end = float("inf") if is_last else block.end
        while len(block.samples) and (markers := self.take(end)):
            rows = len(block.samples)
            if self._is_due(end):
                rows = min(max(self._heap[0][0] - block.start, 1), rows)
            yield replace(block.part(0, rows), markers=markers)
            block = block.part(rows)
        if len(block.samples):
            yield block

    def _is_due(self, end: float) -> bool:
        return bool(self._heap) and self._heap[0][0] < end
