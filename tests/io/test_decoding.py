import json

import numpy as np
import pytest

from streamica.errors import InputError
from streamica.io.live import decoding, encoding
from streamica.io.live.decoding import Decoder
from streamica.io.live.request import Request
from streamica.records import Block, StreamInfo
from streamica.roles import signal_mask

TABLE = np.array([[1.5, -2, 3], [4, 5.25, 6], [7, 8, -9.5], [10, 11.5, 12]])
PLAIN = "1.5,-2,3\n4,5.25,6\n7,8,-9.5\n10,11.5,12\n"
NUMBERED, NAMED = ("ch1", "ch2", "ch3"), ("a", "b", "c")


def decode(form, bodies, sample_rate=100.0, **flags):
    skipped = []
    decoder = Decoder("the input", form, Request(sample_rate=sample_rate, skip=skipped.append, **flags))
    info, blocks = decoder.open(None if body is None else (b"", body) for body in bodies)
    return info, list(blocks), skipped


def rows_of(blocks):
    return np.concatenate([block.samples for block in blocks])


@pytest.mark.parametrize("line_by_line", [False, True])
@pytest.mark.parametrize(
    ("text", "names", "bad"),
    [
        (PLAIN, NUMBERED, 0),
        ('\ufeff"a","b","c"\r\n' + PLAIN.replace("\n", "\r\n"), NAMED, 0),
        ("a;b;c\n" + PLAIN.replace(",", ";").replace(".", ","), NAMED, 0),
        ("# logger 2\na\tb\tc\n\n" + PLAIN.replace(",", "\t").rstrip(), NAMED, 0),
        (PLAIN.replace(",", "   ").replace("\n", " \r"), NUMBERED, 0),
        (PLAIN.replace(",", ", ").replace("\n", ",\n"), NUMBERED, 0),
        ("a,b,c\n" + PLAIN.replace("7,", "a,b,c\n7,"), NAMED, 0),
        ("at,a,b,c\n" + "".join(f"2024-05-01 12:00:00,{row}\n" for row in PLAIN.split()), NAMED, 0),
        ("25,6\n" + PLAIN, NUMBERED, 1),
        ("e-3,5.25,6\n" + PLAIN, NUMBERED, 1),
        ("a,1,2\n" + PLAIN, ("a", "1", "2"), 0),
        ("Starting up\ngain = 24\nrate = 250\nbits = 16\n" + PLAIN, NUMBERED, 4),
        ("a,b,c\n" + PLAIN.replace("4,", '1,2\n1,2,3,4\n1,\0,3\n"1,2,3\n4,'), NAMED, 4),
        (PLAIN.replace("10,", "1,2\n1,2,3,4\n1,x,3\nlow battery\n10,"), NUMBERED, 4),
    ],
)
def test_text_gives_the_same_rows_however_it_is_spelt_and_bad_lines_are_counted(
    text, names, bad, line_by_line
):
    bodies = text.encode().splitlines(keepends=True) if line_by_line else [text.encode()]
    info, blocks, skipped = decode("text", bodies)
    assert info.channels == names and len(skipped) == bad
    np.testing.assert_array_equal(rows_of(blocks), TABLE)


def test_a_missing_value_is_nan_and_a_lone_row_is_not_lost():
    np.testing.assert_array_equal(rows_of(decode("text", [b"1,,3,nan,5\n"])[1]), [[1, np.nan, 3, np.nan, 5]])


@pytest.mark.parametrize(
    ("header", "flags", "channels", "signals"),
    [
        ("Fp1,Fp2,Trigger\n", {}, ("Fp1", "Fp2", "Trigger"), [1, 1, 0]),
        ("a,b,c\n", {"channels": ["c", "a"], "names": ["x", "z"]}, ("x", "z"), [1, 1]),
        ("a,b,c\n", {"channels": ["3"]}, NAMED, [1, 1, 1]),
        ("", {"channels": NAMED}, NAMED, [1, 1, 1]),
        ("", {"names": ["time", "b", "c"]}, ("time", "b", "c"), [0, 1, 1]),
        ("", {"names": NAMED, "channels": ["2-3"]}, ("b", "c"), [1, 1]),
    ],
)
def test_flags_name_and_choose_the_columns(header, flags, channels, signals):
    info, blocks, _ = decode("text", [(header + PLAIN).encode()], **flags)
    assert info.channels == channels and signal_mask(info).tolist() == signals
    assert rows_of(blocks).shape == (4, len(channels)) and rows_of(blocks)[0, -1] == 3


def test_a_map_of_numbers_is_a_row_whatever_their_order():
    maps = [
        None,
        1,
        {"device": "pump", "a": 1, "b": 2.5},
        {"b": 4, "a": None},
        {"a": 5},
        {"a": "x", "b": 1},
        {},
    ]
    info, blocks, skipped = decode("json", [json.dumps(one).encode() for one in maps])
    assert info.channels == ("a", "b") and len(skipped) == 5
    np.testing.assert_array_equal(rows_of(blocks), [[1, 2.5], [np.nan, 4]])


def test_a_cut_link_leaves_a_gap_as_long_as_it_lasted(monkeypatch):
    monkeypatch.setattr(decoding.time, "monotonic", iter([5.0, 8.0, 8.01]).__next__)
    blocks = decode("json", [None, b"[1, 2]", None, b"[1, 2]", b"[1, 2]"])[1]
    monkeypatch.undo()
    assert [block.start for block in blocks] == [0, 300, 301]


def test_our_json_describes_itself_and_a_message_that_is_sent_again_counts_once():
    info, holed = StreamInfo(NAMED, 250.0), np.where(TABLE == 4, np.nan, TABLE)
    first, second = (encoding.encode("json", info, Block(start, holed), False) for start in (0, 9))
    found, blocks, _ = decode("json", [first, None, first, second], None)
    assert found == info and [block.start for block in blocks] == [0, 9] and b"NaN" not in first
    np.testing.assert_array_equal(blocks[1].samples, holed)


def test_output_keeps_names_as_text_and_integers_in_range():
    info = StreamInfo(("=1+1", "a,b"), 4.0)
    block = Block(2, np.array([[1e9, -0.6], [np.nan, -np.inf]]))
    assert encoding.header("csv", info, True) == b'time (s),\'=1+1,"a,b"\n'
    assert encoding.encode("csv", info, block, True) == b"0.5,1000000000.0,-0.6\n0.75,NaN,-Infinity\n"
    assert np.frombuffer(encoding.encode("int16", info, block, True), "<i2").tolist() == [
        32767,
        -1,
        0,
        -32768,
    ]


@pytest.mark.parametrize(
    ("form", "body", "flags", "message"),
    [
        ("text", PLAIN, {"sample_rate": None}, "Pass --sample-rate"),
        ("text", PLAIN, {"names": ["a", "b"]}, "2 channels are named, but the input sends 3"),
        ("text", "hello\n", {}, "ended before any samples"),
        ("int16", "", {}, "Pass --channels and --sample-rate"),
    ],
)
def test_what_cannot_be_known_is_asked_for(form, body, flags, message):
    with pytest.raises(InputError, match=message):
        decode(form, [body.encode()], **flags)
