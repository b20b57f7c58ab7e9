import contextlib
import tracemalloc
from dataclasses import asdict

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from streamica import Separator, wire
from streamica.errors import InputError, ProtocolError, StreamicaError
from streamica.records import Block, Event, Model, Snapshot, StreamInfo
from streamica.records.refit import WindowSummary
from streamica.settings import Settings

PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)
ARRAY_MAPS = st.fixed_dictionaries(
    {
        "dtype": st.sampled_from(["<f8", "<f4", "|b1", "|O", ">f8"]) | PLAIN,
        "shape": st.lists(st.sampled_from([-1, 0, 1, 2, 2**62, 2**64 - 1]), max_size=3) | PLAIN,
        "data": st.sampled_from([b"", bytes(8), bytes(16), bytes(32)]) | PLAIN,
    }
)


@pytest.fixture(scope="module")
def snapshot():
    separator = Separator(3, 100)
    separator.push(np.random.default_rng(0).laplace(size=(500, 3)))
    settings = Settings(contrast=("gamma", 0.5), remove=(3, "eye"))
    return Snapshot(
        separator.info,
        settings,
        500,
        separator.model,
        "samples",
        WindowSummary(500, np.eye(3), np.zeros(3), False),
    )


def across(fields):
    return wire.decode(wire.encode("kind", "stream", fields))[2]


@given(arrays(st.sampled_from(["<f8", "<f4", "<i8", "<i2", "?"]), array_shapes(min_dims=0, min_side=0)))
def test_any_array_arrives_as_a_writable_copy(array):
    arrived = wire.read(across({"x": array.T}), "x", np.ndarray)
    np.testing.assert_array_equal(arrived, array.T, strict=True)
    assert arrived.flags.writeable and arrived.flags.c_contiguous


def test_an_array_is_a_plain_map_in_c_order():
    topic, body = wire.encode("model", "eeg1", {"x": np.arange(6.0).reshape(2, 3).T.astype(">f8")})
    assert topic == b"model/eeg1/"
    data = np.array([0.0, 3, 1, 4, 2, 5]).tobytes()
    assert msgpack.unpackb(body) == {
        "protocol": 1,
        "stream": "eeg1",
        "x": {"dtype": "<f8", "shape": [3, 2], "data": data},
    }


def test_nested_records_survive(snapshot):
    arrived = wire.read_record(across(wire.fields_of(snapshot) | {"from_the_future": 1}), Snapshot)
    assert (arrived.info, arrived.settings) == (snapshot.info, snapshot.settings)
    np.testing.assert_equal(asdict(arrived.previous), asdict(snapshot.previous))


@given(st.lists(st.binary(), max_size=3) | st.binary().map(lambda body: [b"block/a/", body]))
def test_any_bytes_are_refused_with_a_reason(frames):
    with pytest.raises(ProtocolError):
        wire.decode(frames)


@given(st.dictionaries(st.sampled_from(["start", "after", "samples", "timestamps"]), PLAIN | ARRAY_MAPS))
def test_a_block_is_either_sound_or_refused(changes):
    with contextlib.suppress(ProtocolError):
        block, after = wire.read_block(across(wire.block_fields(Block(4, np.ones((2, 2))), 4) | changes))
        assert 0 <= after <= block.start and block.samples.ndim == 2
        assert block.timestamps is None or len(block.timestamps) == len(block.samples)


@given(st.data())
def test_a_damaged_record_raises_only_our_errors(snapshot, data):
    record = data.draw(st.sampled_from([snapshot, snapshot.previous, snapshot.info, Event("a", 1, "b")]))
    fields = wire.fields_of(record)
    fields[data.draw(st.sampled_from(sorted(fields)))] = data.draw(PLAIN | ARRAY_MAPS)
    with contextlib.suppress(StreamicaError):
        assert isinstance(wire.read_record(across(fields), type(record)), type(record))


@pytest.mark.parametrize(
    ("timed", "most_bytes", "lengths"),
    [(False, 64, [4, 4, 2]), (True, 72, [3, 3, 3, 1]), (True, 1, [1] * 10)],
)
def test_a_block_is_cut_into_the_fewest_pieces_that_fit(timed, most_bytes, lengths):
    indices = np.arange(3.0, 13)
    pieces = list(wire.cut(Block(3, np.c_[indices, indices], indices if timed else None), most_bytes))
    assert [len(piece.samples) for piece in pieces] == lengths
    for piece in pieces:
        assert piece.samples[0, 0] == piece.start and (not timed or piece.timestamps[-1] == piece.end - 1)


def test_errors_name_the_field():
    with pytest.raises(ProtocolError, match="sample_rate is missing"):
        wire.read_record({"channels": ["a"]}, StreamInfo)
    with pytest.raises(ProtocolError, match="version holds str"):
        wire.read_record({"version": "1"}, Model)
    with pytest.raises(ProtocolError, match="protocol is 2"):
        wire.decode([b"a/b/", msgpack.packb({"protocol": 2})])


def test_a_megabyte_of_empty_maps_stays_small():
    body = msgpack.packb({"protocol": 1, "x": [[{}] * 1000] * 1000})
    tracemalloc.start()
    with pytest.raises(ProtocolError, match="more than 8192 values"):
        wire.decode([b"a/b/", body], 8192)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6


@pytest.mark.parametrize("name", ["", "a/b", "two\nlines", "\x1b[2J", "é" * 101])
def test_names_that_would_break_a_topic_or_a_log_are_refused(name):
    with pytest.raises(InputError, match="cannot name a stream"):
        wire.check_name(name)
