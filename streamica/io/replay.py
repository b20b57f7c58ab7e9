"""A recording played as a live stream."""

import time
from collections.abc import Iterator
from itertools import chain, pairwise

import numpy as np

from streamica.io.events import with_plain_triggers, with_text_as_annotations
from streamica.io.recording import Column, Piece, Recording, info_of, reblock
from streamica.io.selection import carried
from streamica.markers import MarkerQueue
from streamica.records import Block, Marker

_BLOCKS_A_SECOND = 25
_MOST_VALUES = 2**17
_LONGEST_GAP_S = 1.0  # a gap of hours stays a gap in the sample index, but is not sat through
_TRIGGER_BITS = 16  # above these, BioSemi keeps the amplifier's flags


class RecordedStream:
    """A recording as its device gave it: with its triggers and counters, and its annotations as markers."""

    def __init__(self, recording: Recording) -> None:
        recording = with_text_as_annotations(with_plain_triggers(recording, _TRIGGER_BITS, has_one_rate=True))
        self._recording = recording
        self._columns = [recording.columns[index] for index in carried(recording.columns)]
        self.info = info_of(self._columns, recording.sample_rate)

    def blocks(self, size: int) -> Iterator[Block]:
        """Float64 blocks of at most `size` samples."""
        rate = self.info.sample_rate
        markers = MarkerQueue(
            Marker(max(round(note.onset * rate), 0), note.text, max(note.duration, 0.0), note.channels)
            for note in self._recording.annotations
        )
        blocks = reblock(map(self._whole, self._recording.pieces()), size)
        for block, following in pairwise(chain(blocks, [None])):
            assert block
            yield from markers.attach(block, is_last=following is None)

    def _whole(self, piece: Piece) -> Block:
        passed = {c.name: _numbers(c, piece.others[c.name]) for c in self._columns if c.role}
        whole = Piece(piece.start, piece.samples, {**piece.others, **passed})
        return Block(piece.start, self._recording.table(whole, self._columns))


def _numbers(column: Column, cells: np.ndarray) -> np.ndarray:
    """A trigger's empty cell means no event."""
    if cells.dtype == object:  # a table's column with a word in it
        import pandas as pd

        cells = pd.to_numeric(cells, errors="coerce")
    values = cells.astype(np.float64, copy=False)
    return np.nan_to_num(values) if column.is_trigger else values


def replay(stream: RecordedStream, speed: float, start: int = 0) -> Iterator[Block]:
    """Blocks from sample `start`, at `speed` times real time. Speed 0 is flat out."""
    pace = speed * stream.info.sample_rate
    most = _MOST_VALUES // len(stream.info.channels)
    size = max(1, round(min(pace / _BLOCKS_A_SECOND, most))) if speed else most
    blocks = (block.since(start) for block in stream.blocks(size) if block.end > start)
    return paced(blocks, pace) if speed else blocks


def paced(blocks: Iterator[Block], samples_a_second: float) -> Iterator[Block]:
    """Each block when its last sample is due."""
    due, end = 0.0, None
    for block in blocks:
        due = (
            time.monotonic()
            if end is None
            else due + min((block.start - end) / samples_a_second, _LONGEST_GAP_S)
        )
        due += len(block.samples) / samples_a_second
        time.sleep(max(due - time.monotonic(), 0))
        end = block.end
        yield block
