"""Which columns of a text table are signals, judged by their cells where their names do not tell."""

import re
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd

from streamica.io import roles
from streamica.io.formats.text.cells import Chunk
from streamica.io.formats.text.marks import MISSING
from streamica.io.recording import Column
from streamica.roles import words

_IDLE = ("constant", "empty")
_RATE_ROWS = 4000
_LOOKS_LIKE_A_DATE = re.compile(
    r"\W*(\d{1,4}[-/. ]\w{1,3}[-/. ]\d{2,4}\b|(\d+ days )?\d+:\d\d|\d{4}-\d\d-\d\dT)"
)
_LOOKS_LIKE_A_NUMBER = re.compile(r"\W{0,3}\d[\d.,'\s]*([eEdD][-+]?\d+)?[^\d:]{0,5}")
_SHORT_TIME_NAME = re.compile(r"ts?([\W_]+\w{0,7}s\W?)?|m?s", re.IGNORECASE)


def judge_columns(head: Chunk) -> list[Column]:
    """The columns with their roles. One that is flat in the `head` is followed until it moves."""
    columns = [_judged(head, i) for i in range(len(head.cells))]
    # A dead sensor among its like is still a channel.
    families = {words(column.name) for column in columns if column.name and not column.role}
    for i, column in enumerate(columns):
        if column.role in _IDLE and column.name and words(column.name) in families:
            columns[i] = replace(column, role="")
    idle = [i for i, column in enumerate(columns) if column.role in _IDLE]
    rest = head.following()
    while idle and (chunk := next(rest, None)):
        for i in idle:
            if (later := _judged(chunk, i)).role != "empty":
                columns[i] = later
        idle = [i for i in idle if columns[i].role in _IDLE]
    return _with_slower(head, columns)


def _with_slower(head: Chunk, columns: list[Column]) -> list[Column]:
    """Set aside slower sensors. A named one that holds its values is taken as meant, unless beside EEG."""
    signals = {i: head.parse(i)[0][:_RATE_ROWS] for i, column in enumerate(columns) if not column.role}
    is_eeg = sum(columns[i].type == "eeg" for i in signals) > 1
    slower = {
        i
        for i, values in signals.items()
        if not columns[i].type
        and (is_eeg or not columns[i].name or np.isnan(values).mean() > 0.4)
        and roles.is_slower(values)
    }
    if len(signals) - len(slower) < 2:
        return columns
    return [replace(column, role="other rate") if i in slower else column for i, column in enumerate(columns)]


def _judged(chunk: Chunk, index: int) -> Column:
    column, cells = chunk.layout.columns[index], chunk.cells[index]
    if cells.dtype.kind not in "fiu":
        stripped = (str(cell).strip() for cell in cells[pd.notna(cells)])
        sample = list(islice((cell for cell in stripped if cell not in MISSING), 50))
        if 2 * sum(bool(_LOOKS_LIKE_A_DATE.match(cell)) for cell in sample) > len(sample):
            return replace(column, role="time", is_text=True)
        if 2 * sum(bool(_LOOKS_LIKE_A_NUMBER.fullmatch(cell)) for cell in sample) < len(sample):
            return replace(column, role=column.role or "text", is_text=True)
        column = replace(column, is_text=False)
    if column.role not in ("", "counter", "marker") or (column.type and not column.role):
        return column
    values, unread = chunk.parse(index)
    if column.role:  # an "index" may be a finger, and a "marker" may be a point that a camera follows
        some = values[:200]
        is_measured = np.mean((some > np.floor(some)) & (some != np.roll(some, 1))) > 0.8
        return replace(column, role=roles.by_values(values)) if is_measured else column
    if 2 * np.count_nonzero(unread) > len(unread):
        return column  # refused when it is read, unless --channels leaves it out
    may_be_time = (index == 0 and not column.name) or bool(_SHORT_TIME_NAME.fullmatch(column.name))
    return replace(column, role=roles.by_values(values, may_be_time))
