"""A recording played as a live stream."""

import time
from collections.abc import Iterator

from streamica.io.recording import Recording
from streamica.records import Block

_BLOCKS_A_SECOND = 25
_MOST_VALUES = 2**17
_LONGEST_GAP_S = 1.0  # a gap of hours stays a gap in the sample index, but is not sat through


def replay(recording: Recording, speed: float, start: int = 0) -> Iterator[Block]:
    """Blocks from sample `start`, at `speed` times real time. Speed 0 is flat out."""
    pace = speed * recording.info.sample_rate
    most = _MOST_VALUES // len(recording.info.channels)
    size = max(1, round(min(pace / _BLOCKS_A_SECOND, most))) if speed else most
    blocks = (block.since(start) for block in recording.blocks(size) if block.end > start)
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
