"""BrainFlow's synthetic board. No hardware is opened."""

from itertools import islice

import numpy as np
import pytest
from brainflow import BoardIds, BoardShim, BrainFlowInputParams

from streamica.errors import InputError
from streamica.io.live import board
from streamica.io.live.board import columns_of, open_board
from streamica.io.live.request import Request
from streamica.roles import signal_mask


@pytest.fixture
def handle():
    """Another handle on the same session."""
    yield BoardShim(BoardIds.SYNTHETIC_BOARD, BrainFlowInputParams())
    BoardShim.release_all_sessions()


def test_the_description_gives_names_and_roles_and_no_sample_is_lost(handle):
    request = Request()
    info, blocks = open_board("synthetic", request)
    handle.insert_marker(7)
    taken = list(islice(blocks, 15))
    table = dict(zip(info.channels, np.concatenate([block.samples for block in taken]).T, strict=True))
    assert np.array(info.channels)[signal_mask(info)].tolist() == BoardShim.get_eeg_names(handle.board_id)
    assert (info.sample_rate, info.units[0], info.types[0], len(table)) == (250, "µV", "eeg", 32)
    assert (np.diff(table["package"]) % 256 == 1).all() and table["marker"].sum() == 7
    request.stop.set()
    list(blocks)
    assert not handle.is_prepared()


def test_a_board_that_is_lost_is_opened_again_after_a_gap(handle, monkeypatch):
    monkeypatch.setattr(board, "_STALL_S", 0.4)
    info, blocks = open_board("-1", Request(channels=["C?"]))
    before = next(blocks)
    handle.release_session()
    assert next(blocks).start - before.end >= 0.4 * 250
    assert np.array(info.channels)[signal_mask(info)].tolist() == ["C3", "Cz", "C4"]


def test_every_described_board_has_signals():
    for id_ in (id_ for id_ in BoardIds if id_ >= BoardIds.SYNTHETIC_BOARD):
        described = BoardShim.get_board_descr(id_)
        columns = list(columns_of(described).values())
        info, kept = Request().choose(id_.name, columns, described["sampling_rate"], has_roles=True)
        assert signal_mask(info).tolist() == [not columns[index].role for index in kept], id_.name


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("sinthetic", "no board 'sinthetic'. Name one such as synthetic"),
        ("synthetic?port=1", "no option 'port'. It has serial_port"),
        ("synthetic?timeout=soon", "a whole number for timeout"),
    ],
)
def test_a_bad_address_names_its_remedy(address, message):
    with pytest.raises(InputError, match=message):
        open_board(address, Request())
