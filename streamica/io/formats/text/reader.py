"""A text table as a recording."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from streamica.errors import InputError
from streamica.io.formats.text.cells import Chunk, chunks
from streamica.io.formats.text.columns import judge_columns
from streamica.io.formats.text.layout import find_layout
from streamica.io.formats.text.lines import Lines, runs_of_lines
from streamica.io.formats.text.timing import Timing, find_timing, refuse_mixed_rates
from streamica.io.recording import Column, Piece, Recording, split_at_gaps
from streamica.io.selection import listed
from streamica.settings import MAX_CHANNELS

_LAYOUT_BYTES = (2**15, 2**20)  # the second is for long lines, or very many above the data
_LAYOUT_LINES = 100
_LONGEST_LINE = 32 * MAX_CHANNELS
_MOST_SENSORS = 64
_RESHAPE = "Save it with a row a sample, a column a channel."
_SUMMARY = re.compile(r"(grand )?totals?|sum|summe|mean|average|avg|min|max|std", re.IGNORECASE)


def open_text(path: Path, sample_rate: float | None, has_chosen: bool) -> Recording:
    """`has_chosen` tells that the user named the channels."""
    top = _top(path)
    layout = find_layout(path.name, top.text.split("\n"))
    above = top.raw.splitlines(keepends=True)[: layout.first_line]
    head = next(chunks(path, sum(map(len, above)), layout))
    _refuse_other_shapes(head)
    columns = judge_columns(head)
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


def _pieces(head: Chunk, timing: Timing, recording: Recording) -> Iterator[Piece]:
    chosen = [i for i, column in enumerate(recording.columns) if not column.role]
    start = 0
    for chunk, gaps in timing.with_gaps(chain([head], head.following())):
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
