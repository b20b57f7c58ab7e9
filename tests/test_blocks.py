import numpy as np
import pandas as pd
import pytest

from streamica.blocks import BlockChecker
from streamica.errors import InputError

X = np.arange(12.0).reshape(4, 3)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


def test_an_array_is_not_copied():
    block = BlockChecker("abc").block(X, 7)
    assert block.samples is X and (block.start, block.timestamps) == (7, None)


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME[["c", "a", "b"]],
        FRAME[["c", "a", "b"]].assign(note="text"),
        FRAME.astype("Float64")[["b", "c", "a"]],
        pd.DataFrame(X),
    ],
)
def test_a_frames_columns_are_matched_by_name(frame):
    np.testing.assert_array_equal(BlockChecker("abc").block(frame, 0).samples, X)


def test_frames_with_names_of_their_own_are_matched_to_the_first():
    checker = BlockChecker(["ch1", "ch2", "ch3"])
    for frame in (FRAME, FRAME[["c", "a", "b"]]):
        np.testing.assert_array_equal(checker.block(frame, 0).samples, X)
    with pytest.raises(InputError, match="lacks 'c'"):
        checker.block(FRAME.rename(columns={"c": "d"}), 0)


def test_masked_and_nullable_values_are_missing():
    nullable = FRAME.astype("Int64").mask(FRAME == 4)
    for samples in (np.ma.masked_equal(X.astype(int), 4), nullable):
        np.testing.assert_array_equal(
            BlockChecker("abc").block(samples, 0).samples, np.where(X == 4, np.nan, X)
        )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"samples": X.T}, "Transpose"),
        ({"samples": X[0]}, "Reshape"),
        ({"samples": [[1, 2, 3], [1]]}, "differ in length"),
        ({"samples": X + 1j}, "real numbers"),
        ({"samples": FRAME.rename(columns={"b": "B"})}, "lacks 'b'"),
        ({"samples": FRAME[["a", "b", "c", "a"]]}, "repeats"),
        ({"samples": X, "start": 4}, "before the last block's end"),
        ({"samples": X, "start": 7.5}, "whole number"),
        ({"samples": X, "start": np.nan}, "whole number"),
        ({"samples": X, "start": 2**63}, "whole number"),
        ({"samples": X, "timestamps": [1.0]}, "as many timestamps"),
    ],
)
def test_a_bad_block_is_refused_with_its_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        BlockChecker("abc").block(position=5, **arguments)


def test_a_whole_float_start_becomes_an_index():
    start = BlockChecker("abc").block(X, 0, 250.0).start
    assert start == 250 and type(start) is int
