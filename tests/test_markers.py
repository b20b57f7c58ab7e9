"""Markers stay with their samples, however blocks are cut."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamica import wire
from streamica.markers import MarkerQueue
from streamica.records import Block, Marker


@given(st.lists(st.integers(0, 120), max_size=30), st.integers(1, 40), st.integers(1, 40), st.integers(0, 99))
def test_each_marker_comes_once_with_the_nearest_sample(samples, size, step, resent_from):
    markers = [Marker(sample, str(number)) for number, sample in enumerate(samples)]
    queue, whole = MarkerQueue(markers), Block(10, np.zeros((90, 1)))
    blocks = [b for part in whole.split(size) for b in queue.attach(part, is_last=part.end == whole.end)]
    halves = [[b.part(0, max(resent_from - b.start, 0)), b.since(resent_from)] for b in blocks]
    pieces = [piece for pair in halves for half in pair for piece in half.split(step)]
    assert [m for piece in pieces for m in piece.markers] == sorted(markers, key=lambda m: m.sample)
    assert all(p.start <= np.clip(m.sample, 10, 99) < p.end for p in pieces for m in p.markers)


def test_a_crowd_of_markers_is_spread_over_messages_that_the_daemon_takes():
    markers = [Marker(sample // 3, "tone") for sample in range(3000)]
    blocks = list(MarkerQueue(markers).attach(Block(0, np.zeros((2000, 1)))))
    sent = [wire.encode("block", "s", wire.block_fields(block, block.start)) for block in blocks]
    read = [wire.read_block(wire.decode(frames, 8192)[2])[0] for frames in sent]
    assert [marker for block in read for marker in block.markers] == markers
    assert all(block.start <= marker.sample < block.end for block in read for marker in block.markers)
    assert sum(len(block.samples) for block in read) == 2000
