"""A text table as a recording."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from streamica.errors import InputError
from streamica.io.formats.catalogue import is_no_table, refusal
from streamica.io.formats.text.cells import Chunk, chunks
from streamica.io.formats.text.columns import judge_columns
from streamica.io.formats.text.easy import easy_columns
from streamica.io.formats.text.layout import find_layout
from streamica.io.formats.text.lines import Lines, runs_of_lines
from streamica.io.formats.text.shapes import RESHAPE, Repeats, refuse_other_shapes
from streamica.io.formats.text.timing import Timing, find_timing, refuse_mixed_rates
from streamica.io.recording import Column, Piece, Recording, split_at_gaps
from streamica.settings import MAX_CHANNELS

_LAYOUT_BYTES = (2**15, 2**20)  # the second is for long lines, or very many above the data
_LAYOUT_LINES = 100
_LONGEST_LINE = 32 * MAX_CHANNELS
_SUMMARY = re.compile(r"(grand )?totals?|sum|summe|mean|average|avg|min|max|std", re.IGNORECASE)


def open_text(path: Path, sample_rate: float | None, has_chosen: bool) -> Recording:
    """`has_chosen` tells that the user named the channels."""
    top = _top(path)
    layout = find_layout(path.name, top.text.split("\n"))
    if path.suffix.lower() == ".easy":
        layout = replace(layout, columns=easy_columns(path, len(layout.columns)))
    above = top.raw.splitlines(keepends=True)[: layout.first_line]
    head = next(chunks(path, sum(map(len, above)), layout))
    refuse_other_shapes(head, has_chosen)
    columns = judge_columns(head)
    repeats, omissions = Repeats.of(head, columns), list[str]()
    head = next(repeats.dropped([head], omissions))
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
        partial(_pieces, head, repeats, timing),
        rows,
        notes=tuple(notes),
        omissions=omissions,
        has_roles=True,
    )


def _top(path: Path) -> Lines:
    for size in _LAYOUT_BYTES:
        top = next(runs_of_lines(path, 0, size), Lines(path, 0, 0, b""))
        if is_no_table(top.raw):
            raise refusal(path)
        if len(lines := top.raw.splitlines()) > _LAYOUT_LINES and not lines[-1].startswith((b"#", b"%")):
            break
    if max(map(len, lines), default=0) > _LONGEST_LINE:
        raise InputError(f"{path.name} has too many columns. {RESHAPE}")
    return top


def _pieces(head: Chunk, repeats: Repeats, timing: Timing, recording: Recording) -> Iterator[Piece]:
    chosen = [i for i, column in enumerate(recording.columns) if not column.role]
    start = 0
    distinct = repeats.dropped(chain([head], head.following()), recording.omissions)
    for chunk, gaps in timing.with_gaps(distinct):
        before_last, last = (str(chunk.cells[0][row]).strip(" :") for row in (len(chunk.rows) - 2, -1))
        if _SUMMARY.fullmatch(last) and last != before_last:
            raise chunk.refusal(-1, 0, "a sample but a summary")
        samples = np.column_stack([chunk.numbers(i) for i in chosen])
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
