"""Reading delimited text as devices and spreadsheets write it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd

from streamica.errors import InputError
from streamica.io import roles
from streamica.io.recording import Column, Piece, Recording, split_at_gaps
from streamica.io.selection import listed
from streamica.io.text_cells import Chunk, chunks
from streamica.io.text_layout import find_layout
from streamica.io.text_lines import Lines, runs_of_lines
from streamica.io.text_marks import MISSING
from streamica.io.text_timing import Timing, find_timing, refuse_mixed_rates
from streamica.settings import MAX_CHANNELS

_LAYOUT_BYTES = (2**15, 2**20)  # the second is for long lines, or very many above the data
_LAYOUT_LINES = 100
_LONGEST_LINE = 32 * MAX_CHANNELS
_MOST_SENSORS = 64
_RATE_ROWS = 4000
_RESHAPE = "Save it with a row a sample, a column a channel."
_LOOKS_LIKE_A_DATE = re.compile(
    r"\W*(\d{1,4}[-/. ]\w{1,3}[-/. ]\d{2,4}\b|(\d+ days )?\d+:\d\d|\d{4}-\d\d-\d\dT)"
)
_LOOKS_LIKE_A_NUMBER = re.compile(r"\W{0,3}\d[\d.,'\s]*([eEdD][-+]?\d+)?[^\d:]{0,5}")
_SHORT_TIME_NAME = re.compile(r"ts?([\W_]+\w{0,7}s\W?)?|m?s", re.IGNORECASE)
_SUMMARY = re.compile(r"(grand )?totals?|sum|summe|mean|average|avg|min|max|std", re.IGNORECASE)


def open_text(path: Path, sample_rate: float | None, has_chosen: bool) -> Recording:
    """`has_chosen` tells that the user named the channels."""
    top = _top(path)
    layout = find_layout(path.name, top.text.split("\n"))
    layout = replace(layout, columns=tuple(roles.by_name(layout.columns)))
    above = top.raw.splitlines(keepends=True)[: layout.first_line]
    reader = chunks(path, top.offset + sum(map(len, above)), layout)
    head = next(reader)
    _refuse_other_shapes(head)
    columns = _with_slower(head, _with_roles(head, reader))
    if not (sample_rate and has_chosen):
        refuse_mixed_rates(head, columns)
    timing = find_timing(head, columns, sample_rate)
    notes = [layout.describe(), timing.note]
    if any("\ufffd" in column.name + column.unit for column in columns):
        notes.append("The header is not UTF-8, so some of its letters are replaced. No number is affected.")
    rows = round(len(head.rows) * max(1, path.stat().st_size / len(head.lines.raw)))
    return Recording(
        path,
        tuple(columns),
        timing.rate,
        partial(_pieces, head, timing),
        rows,
        notes=tuple(notes),
        has_roles=True,
    )


def _top(path: Path) -> Lines:
    for size in _LAYOUT_BYTES:
        top = next(runs_of_lines(path, 0, size), Lines(path, 0, 0, b""))
        if top.raw.count(b"\0", 0, 4096) > 2:
            raise InputError(
                f"{path.name} is not UTF-8 text, nor named as EDF, BDF, WAV, NPY, XDF or FIF. Save a table "
                "as CSV UTF-8; of a BrainVision or EEGLAB recording, give the .vhdr or .set file."
            )
        if len(lines := top.raw.splitlines()) > _LAYOUT_LINES and not lines[-1].startswith((b"#", b"%")):
            break
    if max(map(len, lines), default=0) > _LONGEST_LINE:
        raise InputError(f"{path.name} has too many columns. {_RESHAPE}")
    return top


def _refuse_other_shapes(head: Chunk) -> None:
    """Tables with a row for each channel, or for each reading of each sensor, are not rows of samples."""
    if len(head.cells) > max(len(head.rows), _MOST_SENSORS):
        raise InputError(f"{head.name} has more columns than rows. {_RESHAPE}")
    for number, (column, cells) in enumerate(zip(head.layout.columns, head.cells, strict=True), 1):
        if column.is_text and not column.role:
            places, names = pd.factorize(cells[: 20 * _MOST_SENSORS])
            turn = len(names)
            repeats = 1 < turn <= len(places) / 20 and np.mean(places[turn:] == places[:-turn]) > 0.95
            if repeats and np.mean(places[1:] != places[:-1]) > 0.95:
                raise InputError(
                    f"the rows of {head.name} take turns among {listed(list(names), 4)} in column "
                    f"{column.name or number!r}. {_RESHAPE}"
                )


def _with_roles(head: Chunk, rest: Iterator[Chunk]) -> list[Column]:
    """Judge by its values each column whose name says nothing, following a flat one until it moves."""
    columns = [_judged(head, i) for i in range(len(head.cells))]
    # A dead sensor among its like is still a channel.
    families = {roles.words(column.name) for column in columns if column.name and not column.role}
    for i, column in enumerate(columns):
        if column.role in roles.IDLE and column.name and roles.words(column.name) in families:
            columns[i] = replace(column, role="")
    idle = [i for i, column in enumerate(columns) if column.role in roles.IDLE]
    while idle and (chunk := next(rest, None)):
        for i in idle:
            if (later := _judged(chunk, i)).role != "empty":
                columns[i] = later
        idle = [i for i in idle if columns[i].role in roles.IDLE]
    return columns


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


def _pieces(head: Chunk, timing: Timing, recording: Recording) -> Iterator[Piece]:
    chosen = [i for i, column in enumerate(recording.columns) if not column.role]
    start = 0
    for chunk, gaps in timing.with_gaps(chain([head], chunks(recording.path, head.lines.end, head.layout))):
        before_last, last = (str(chunk.cells[0][row]).strip(" :") for row in (len(chunk.rows) - 2, -1))
        if _SUMMARY.fullmatch(last) and last != before_last:
            raise chunk.refusal(-1, 0, "a sample but a summary")
        samples = np.array([chunk.numbers(i) for i in chosen]).T.copy()
        others = {c.name: _passed(chunk, i, c) for i, c in enumerate(recording.columns) if c.role}
        yield from split_at_gaps(Piece(start, samples, others), gaps)
        start += len(samples) + sum(gaps.values())


def _passed(chunk: Chunk, index: int, column: Column) -> np.ndarray:
    """A pass-through column, as numbers if it is all numbers. Long integers stay exact."""
    cells = chunk.cells[index]
    if column.is_text or cells.dtype.kind in "fiu":
        return cells
    values, unread = chunk.parse(index)
    return cells if unread.any() else values
