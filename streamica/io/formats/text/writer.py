"""Writing CSV and TSV that any program reads plainly, and in which no text can run as a formula."""

import math
import re
from pathlib import Path

import numpy as np

from streamica.io.recording import Annotation, Column, Piece, Recording

_FORMULA = re.compile(r"\s*[=@]|[\t\r]|\s*[-+](?![\d.]*$)")
_NEEDS_QUOTES = re.compile(r'[,;\t"\r\n]')


def write_text(recording: Recording, path: Path) -> list[Column]:
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    columns = [column for column in recording.columns if not column.rate]
    adds_time = not any(column.role == "time" for column in columns)  # it keeps the rate and the gaps
    names = ["time (s)"] * adds_time + [column.name for column in columns]
    names += ["annotation", "annotation duration (s)"] * bool(recording.annotations)
    # Twelve digits are finer than any converter, and take half as long to print as fifteen.
    formats = ["%.12g"] * adds_time + ["%s" if column.role else "%.12g" for column in columns]
    line = separator.join(formats + ["%s"] * (len(names) - len(formats))) + "\n"
    waiting = sorted(recording.annotations, key=lambda note: -note.onset)
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(separator.join(map(_cell, names)) + "\n")
        for piece in recording.pieces():
            values = recording.values(piece)
            cells = [(np.arange(piece.start, piece.end) / recording.sample_rate).tolist()] * adds_time
            cells += [_cells(values[c.name]) if c.role else values[c.name].tolist() for c in columns]
            if recording.annotations:
                cells += _annotation_cells(waiting, piece, recording)
            file.writelines(line % row for row in zip(*cells, strict=True))
    return columns


def _cells(values: np.ndarray) -> list[object]:
    if values.dtype.kind == "f" and (values == np.rint(values)).all() and np.abs(values).max() < 2**53:
        values = values.astype(np.int64)
    if values.dtype.kind in "iu":
        return values.tolist()
    return [
        _cell(v.strip(" ")) if isinstance(v, str) else "" if math.isnan(v) else v for v in values.tolist()
    ]


def _cell(text: str) -> str:
    text = "'" + text if _FORMULA.match(text) else text
    return (
        '"' + text.replace('"', '""') + '"'
        if _NEEDS_QUOTES.search(text) or text.startswith(("#", "%"))
        else text
    )


def _annotation_cells(waiting: list[Annotation], piece: Piece, recording: Recording) -> list[list[str]]:
    """Take from `waiting` those that begin by the piece's end. One in a gap goes on the row after it."""
    by_row: dict[int, list[Annotation]] = {}
    while waiting and (row := _row(waiting[-1], recording) - piece.start) < len(piece.samples):
        by_row.setdefault(max(row, 0), []).append(waiting.pop())
    texts, durations = [""] * len(piece.samples), [""] * len(piece.samples)
    for row, notes in by_row.items():
        texts[row] = _cell(" | ".join(note.text for note in notes))
        durations[row] = " | ".join(f"{note.duration:.9g}" for note in notes)
    return [texts, durations]


def _row(note: Annotation, recording: Recording) -> int:
    """The nearest row; a note on the very end of the recording goes on its last one."""
    row = round(note.onset * recording.sample_rate)
    return row - (row == recording.expected_rows)
