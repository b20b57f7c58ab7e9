"""A BrainFlow board as a source: `brainflow:BOARD?PARAMETER=VALUE`."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator
from difflib import get_close_matches
from types import ModuleType
from typing import Any

import numpy as np

from streamica.errors import InputError, import_extra
from streamica.io.live.request import Request, Source, split_options
from streamica.io.live.timeline import BUFFER_S, CATCH_UP_S, Timeline
from streamica.io.recording import Column
from streamica.records import Block
from streamica.roles import BIOSIGNALS

_POLL_S = 0.02
_STALL_S = 5.0  # BrainFlow does not reconnect, so after this much silence the session is begun again
_SINGLE_ROWS = {
    "package_num": Column("package", role="counter"),
    "timestamp": Column("timestamp", "s", role="time"),
    "marker": Column("marker", type="stim", role="marker"),
    "battery": Column("battery", role="status"),
}
_log = logging.getLogger(__name__)


def open_board(address: str, request: Request) -> Source:
    """BOARD is a name or number in BrainFlow's `BoardIds`, and parameters are its `BrainFlowInputParams`."""
    brainflow = import_extra("brainflow", "brainflow", "--input brainflow:")
    brainflow.BoardShim.disable_board_logger()
    name, board = _board(brainflow, address)
    try:
        described = board.get_board_descr(board.get_board_id())
        columns = columns_of(described)
        rate = described["sampling_rate"]
        info, kept = request.choose(f"the {name} board", list(columns.values()), rate, has_roles=True)
        _begin(board, rate)
    except brainflow.BrainFlowError as error:
        raise InputError(
            f"cannot open the {name} board: {error}. Check that it is on, and give what BrainFlow needs "
            f"to find it, as in brainflow:{name}?serial_port=PORT."
        ) from error
    rows = np.array(list(columns))[kept]
    tables = _tables(board, described, request.stop, brainflow.BrainFlowError)
    return info, (Block(block.start, block.samples.take(rows, axis=1)) for block in tables)


def columns_of(described: dict[str, Any]) -> dict[int, Column]:
    """By row. A row may be listed as several kinds, and takes the first."""
    columns: dict[int, Column] = {}
    listed = [key.removesuffix("_channels") for key in described if key.endswith("_channels")]
    has_biosignals = any(kind in listed for kind in BIOSIGNALS)
    for kind in dict.fromkeys([*BIOSIGNALS, *listed]):
        is_biosignal = kind in BIOSIGNALS
        role = "auxiliary" if has_biosignals and not is_biosignal else ""
        rows = described.get(f"{kind}_channels", [])
        names = [name for name in described.get(f"{kind}_names", "").split(",") if name]
        for number, row in enumerate(rows):
            name = names[number] if len(names) == len(rows) else f"{kind}{number + 1}"
            columns.setdefault(row, Column(name, "µV" * is_biosignal, kind * is_biosignal, role))
    singles = {
        described[f"{key}_channel"]: c for key, c in _SINGLE_ROWS.items() if f"{key}_channel" in described
    }
    return columns | singles


def _board(brainflow: ModuleType, address: str) -> tuple[str, Any]:
    parameters = brainflow.BrainFlowInputParams()
    name, options = split_options(address, "brainflow:", dict.fromkeys(vars(parameters), ""))
    for key, text in options.items():
        if text and key == "master_board":
            parameters.master_board = _board_id(brainflow, text)
        elif text and isinstance(getattr(parameters, key), int):
            if not text.isdecimal():
                raise InputError(f"brainflow: needs a whole number for {key}, not {text!r}.")
            setattr(parameters, key, int(text))
        elif text:
            setattr(parameters, key, text)
    try:
        return name, brainflow.BoardShim(_board_id(brainflow, name), parameters)
    except brainflow.BrainFlowError as error:
        raise InputError(f"the {name} board relays another. Add ?master_board= and its name.") from error


def _board_id(brainflow: ModuleType, name: str) -> int:
    ids = {id_.name.lower().removesuffix("_board"): id_.value for id_ in brainflow.BoardIds}
    del ids["no"]
    key = name.lower().removesuffix("_board")
    if (found := (ids | {str(number): number for number in ids.values()}).get(key)) is None:
        close = get_close_matches(key, ids) or ids
        raise InputError(f"BrainFlow has no board {name!r}. Name one such as {', '.join(close)}.")
    return found


def _begin(board: Any, sample_rate: int) -> None:
    board.prepare_session()
    board.start_stream(BUFFER_S * sample_rate)


def _tables(
    board: Any, described: dict[str, Any], stop: threading.Event, failure: type[Exception]
) -> Iterator[Block]:
    """Every row of the board, with a gap wherever its timestamps show one."""
    rate, time_row = described["sampling_rate"], described["timestamp_channel"]
    timeline, begun, is_lost = Timeline(rate), time.monotonic(), False
    try:
        while not stop.wait(_POLL_S):
            with contextlib.suppress(failure):
                if board.get_board_data_count():
                    table = board.get_board_data().T
                    if is_lost:
                        _log.warning("the board is back")
                        timeline.restart()
                        is_lost = False
                    if timeline.jumps(table[:, time_row]):
                        stop.wait(CATCH_UP_S)
                        table = np.concatenate([table, board.get_board_data().T])
                    yield from timeline.place(table, table[:, time_row])
            if min(timeline.silence_s, time.monotonic() - begun) > _STALL_S:
                if not is_lost:
                    _log.warning("the board is silent; connecting again until it answers")
                _end(board, failure)
                with contextlib.suppress(failure):
                    _begin(board, rate)
                begun, is_lost = time.monotonic(), True
    finally:
        _end(board, failure)


def _end(board: Any, failure: type[Exception]) -> None:
    with contextlib.suppress(failure):  # there is no session
        board.release_session()
