"""Reading delimited text as devices and spreadsheets write it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from streamica.errors import InputError
from streamica.io import roles
from streamica.io.recording import Column, Piece, Recording, split_at_gaps
from streamica.io.text_cells import Chunk, chunks, open_lines
from streamica.io.text_layout import Layout, find_layout
from streamica.io.text_timing import Timing, find_timing
from streamica.settings import MAX_CHANNELS

_LAYOUT_CHARS = 2**20
_LAYOUT_LINES = 2000
_LOOKS_LIKE_A_DATE = re.compile(r"\W*(\d{1,4}[-/. ]\w{1,3}[-/. ]\d{2,4}\b|\d+:\d\d|\d{4}-\d\d-\d\dT)")
_LOOKS_LIKE_A_NUMBER = re.compile(r"\W{0,3}\d[\d.,' ]*([eEdD][-+]?\d+)?[^\d:]{0,5}")
_SUMMARY = re.compile(r"(grand )?totals?|sum|summe|mean|average|avg|min|max|std", re.IGNORECASE)


def open_text(path: Path, sample_rate: float | None) -> Recording:
    layout = find_layout(path.name, _first_lines(path))
    if layout.fields > 4 * MAX_CHANNELS:
        raise InputError(
            f"{path.name} has {layout.fields} columns. Save it with one row a sample, one column a channel."
        )
    layout = replace(layout, columns=tuple(roles.by_name(layout.columns)))
    reader = chunks(path, layout)
    head = next(reader)
    columns = _with_roles(head, reader)
    timing = find_timing(head, columns, sample_rate)
    notes = [layout.describe(), timing.note]
    if any("\ufffd" in column.name + column.unit for column in columns):
        notes.append(
            "The header is not UTF-8, so some of its letters are replaced. The numbers are not affected."
        )
    return Recording(
        path,
        tuple(columns),
        timing.rate,
        partial(_pieces, layout, timing),
        expected_rows=max(len(head.table), round(len(head.table) * path.stat().st_size / len(head.text))),
        notes=tuple(notes),
    )


def _first_lines(path: Path) -> list[str]:
    with open_lines(path) as file:
        text = file.read(_LAYOUT_CHARS)
    if "\0" in text[:4096]:
        raise InputError(
            f"{path.name} is not UTF-8 text, and its extension is none of edf, bdf, wav, npy, xdf, vhdr, set "
            "and fif. Save a table as CSV UTF-8; of a BrainVision or EEGLAB pair, name the .vhdr or .set file."
        )
    lines = text.split("\n", _LAYOUT_LINES)
    return (
        lines[:-1] if len(lines) > 1 and (len(lines) > _LAYOUT_LINES or len(text) == _LAYOUT_CHARS) else lines
    )


def _with_roles(head: Chunk, rest: Iterator[Chunk]) -> list[Column]:
    """Judge by its values each column whose name says nothing. One that starts flat is followed until it moves."""
    columns = [_judged(head, i, column) for i, column in enumerate(head.layout.columns)]
    while (idle := [i for i, c in enumerate(columns) if c.role in roles.IDLE]) and (
        chunk := next(rest, None)
    ):
        for i in idle:
            later = _judged(chunk, i, head.layout.columns[i])
            columns[i] = columns[i] if later.role == "empty" else later
    # A dead sensor among its like is still a channel.
    families = {roles.words(column.name) for column in columns if column.name and not column.role}
    return [
        replace(c, role="") if c.role in roles.IDLE and c.name and roles.words(c.name) in families else c
        for c in columns
    ]


def _judged(chunk: Chunk, index: int, column: Column) -> Column:
    cells = chunk.table[index]
    if cells.dtype.kind not in "fiu" and cells.notna().any():
        sample = cells.dropna().iloc[:200].astype(str).str.strip()
        if sample.str.match(_LOOKS_LIKE_A_DATE).mean() > 0.5:
            return replace(column, role="time", is_text=True)
        is_numeric = sample.str.fullmatch(_LOOKS_LIKE_A_NUMBER).mean() > 0.5
        if not is_numeric or column.role in ("marker", "status"):
            return replace(column, role=column.role or "text", is_text=True)
        column = replace(column, is_text=False)
    if column.role or column.type:
        return column
    values, unread = chunk.parse(index) if cells.dtype.kind not in "fiu" else (chunk.numbers(index), None)
    if unread is not None and unread.mean() > 0.5:
        return column  # refused when it is read, unless --channels leaves it out
    may_be_time = (index == 0 and not column.name) or roles.words(column.name) in ("t", "ts", "s", "ms", "x")
    return replace(column, role=roles.by_values(values, may_be_time))


def _pieces(layout: Layout, timing: Timing, recording: Recording) -> Iterator[Piece]:
    chosen = [i for i, column in enumerate(recording.columns) if not column.role]
    start = 0
    for chunk, gaps in timing.with_gaps(chunks(recording.path, layout)):
        _refuse_summary_row(chunk)
        samples = np.array([chunk.numbers(i) for i in chosen]).T.copy()
        others = {c.name: chunk.table[i].to_numpy() for i, c in enumerate(recording.columns) if c.role}
        yield from split_at_gaps(Piece(start, samples, others), gaps)
        start += len(samples) + sum(gaps.values())


def _refuse_summary_row(chunk: Chunk) -> None:
    last_two = chunk.table[0].iloc[-2:].astype(str).tolist()
    if _SUMMARY.fullmatch(str(last_two[-1]).strip(" :")) and last_two[0] != last_two[-1]:
        raise chunk.refusal(-1, 0, "a sample but a summary")
