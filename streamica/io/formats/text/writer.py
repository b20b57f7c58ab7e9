"""Writing CSV and TSV that any program reads plainly, and in which no text can run as a formula."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
from pydantic_core import to_json

from streamica.io.events import DURATION_HEADING, JOINER, TEXT_HEADING
from streamica.io.formats.text.header import unit_in
from streamica.io.recording import Annotation, Column, Piece, Recording
from streamica.records import Marker

TIME_HEADING = "time (s)"

_DIGITS = 12  # finer than any converter
_PLAIN = re.compile(r"\w[\w :./+-]*", re.ASCII)
_FORMULA = re.compile(r"\s*[=@]|[\t\r]|\s*[-+](?![\d.]*$)")
_NEEDS_QUOTES = re.compile(r'[,;\t"\r\n]|^[#%]')


def write_text(recording: Recording, path: Path) -> list[Column]:
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    columns = [column for column in recording.columns if not column.rate]
    adds_time = not any(column.role == "time" for column in columns)  # it keeps the rate and the gaps
    names = [TIME_HEADING] * adds_time + [_heading(column) for column in columns]
    names += [TEXT_HEADING, DURATION_HEADING] * bool(recording.annotations)
    waiting = sorted(recording.annotations, key=lambda note: -note.onset)
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(separator.join(map(text_cell, names)) + "\n")
        for piece in recording.pieces():
            parts = list(_parts(piece, columns, separator))
            if adds_time:
                times = np.arange(piece.start, piece.end) / recording.sample_rate
                parts.insert(0, _rows(times[:, None], separator))
            if recording.annotations:
                parts += _annotation_cells(waiting, piece, recording)
            file.write("\n".join(map(separator.join, zip(*parts, strict=True))) + "\n")
    return [replace(column, unit=unit_in(_heading(column))) for column in columns]


def _heading(column: Column) -> str:
    """There is no row of units, and a time without its unit would be taken for seconds."""
    is_bare_time = column.role == "time" and not column.is_text and not unit_in(column.name)
    needs_unit = is_bare_time and column.unit.lower() not in ("", "s", "sec", "seconds")
    return f"{column.name} ({column.unit})" if needs_unit else column.name


def _parts(piece: Piece, columns: list[Column], separator: str) -> Iterator[list[str]]:
    """The text of each row, for each pass-through column and each run of signals."""
    first = 0
    for role, run in groupby(columns, lambda column: column.role):
        if role:
            yield from (_cells(piece.others[column.name]) for column in run)
        else:
            last = first + len(list(run))
            yield _rows(piece.samples[:, first:last], separator)
            first = last


def _rows(table: np.ndarray, separator: str) -> list[str]:
    """The JSON encoder prints floats twice as fast as Python, and no more digits than rounding leaves."""
    with np.errstate(divide="ignore"):
        scale = 10 ** np.clip(_DIGITS - 1 - np.floor(np.log10(np.abs(table))), 0, 300)
    text = to_json((np.rint(table * scale) / scale).tolist()).decode()[2:-2]
    return text.replace(",", separator).split(f"]{separator}[")


def _cells(values: np.ndarray) -> list[str]:
    """A pass-through column, with every digit. A missing value is an empty cell."""
    if values.dtype.kind == "f" and (values == np.rint(values)).all() and np.abs(values).max() < 2**53:
        values = values.astype(np.int64)
    if values.dtype.kind in "fiu":
        return to_json(values.tolist()).decode()[1:-1].replace("NaN", "").split(",")
    return [
        text_cell(v.strip(" ")) if isinstance(v, str) else "" if math.isnan(v) else str(v)
        for v in values.tolist()
    ]


def text_cell(text: str) -> str:
    if _PLAIN.fullmatch(text):  # as nearly all are; it spares the slower looks below
        return text
    text = "'" + text if _FORMULA.match(text) else text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def note_cells(notes: Sequence[Annotation | Marker]) -> tuple[str, str]:
    """The texts and the durations of all that share a row."""
    durations = JOINER.join(f"{note.duration:.9g}" for note in notes)
    return text_cell(JOINER.join(note.text for note in notes)), durations


def _annotation_cells(waiting: list[Annotation], piece: Piece, recording: Recording) -> list[list[str]]:
    """Take from `waiting` those that begin by the piece's end. One in a gap goes on the row after it."""
    by_row: dict[int, list[Annotation]] = {}
    while waiting and (row := _row(waiting[-1], recording) - piece.start) < len(piece.samples):
        by_row.setdefault(max(row, 0), []).append(waiting.pop())
    texts, durations = [""] * len(piece.samples), [""] * len(piece.samples)
    for row, notes in by_row.items():
        texts[row], durations[row] = note_cells(notes)
    return [texts, durations]


def _row(note: Annotation, recording: Recording) -> int:
    """The nearest row; a note on the very end of the recording goes on its last one."""
    row = round(note.onset * recording.sample_rate)
    return row - (row == recording.expected_rows)
