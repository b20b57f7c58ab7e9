"""What clients in languages with nil for "not given", or with only one kind of number, send."""

import pytest

from streamica import wire
from streamica.errors import ProtocolError
from streamica.records import StreamInfo


def test_an_optional_field_may_be_nil_and_a_required_one_may_not():
    fields = {"channels": ["a"], "sample_rate": 100, "units": None, "types": None}
    assert wire.read_record(fields, StreamInfo) == StreamInfo(("a",), 100.0)
    with pytest.raises(ProtocolError, match="channels is missing"):
        wire.read_record(fields | {"channels": None}, StreamInfo)


def test_whole_floats_are_integers_and_others_are_refused():
    samples = {"dtype": "<f8", "shape": [1.0, 2.0], "data": bytes(16)}
    block, after = wire.read_block({"start": 2.0**40, "after": 2.0**33, "samples": samples})
    assert (block.start, after, block.samples.shape) == (2**40, 2**33, (1, 2))
    assert type(block.start) is type(after) is int
    for start in (0.5, float("nan"), float("inf"), 1e300):
        with pytest.raises(ProtocolError, match="start"):
            wire.read_block({"start": start, "samples": samples})
