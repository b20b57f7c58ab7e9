"""A recording's triggers and text markers, in the form that the format being written can hold."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby

import numpy as np

from streamica.errors import InputError
from streamica.io.recording import Annotation, Column, Piece, Recording

# How a text table holds annotations. Several on one row are joined.
TEXT_HEADING, DURATION_HEADING, JOINER = "annotation", "annotation duration (s)", " | "


def with_plain_triggers(recording: Recording, code_bits: int, has_one_rate: bool) -> Recording:
    """Without the flags above `code_bits`, and, for a format of one rate, with slower triggers held."""
    masked = [c for c in recording.passthrough if c.has_flags]
    slower = [c for c in recording.passthrough if c.is_trigger and 0 < (c.rate or 0) < recording.sample_rate]
    held = slower if has_one_rate else []

    def plain(piece: Piece) -> Piece:
        others, rows = dict(piece.others), len(piece.samples)
        for column in masked:
            others[column.name] = others[column.name] % 2**code_bits
        for column in held:
            values = others[column.name] if len(others[column.name]) else np.zeros(1)
            others[column.name] = values[np.arange(rows) * len(values) // rows]
        return replace(piece, others=others)

    columns = tuple(replace(c, rate=None) if c in held else c for c in recording.columns)
    return replace(recording, columns=columns, read=lambda _: map(plain, recording.pieces()))


def with_text_as_annotations(recording: Recording) -> Recording:
    """For formats whose channels hold only numbers. A text that fills several rows lasts as long as they."""
    names = {c.name for c in recording.passthrough}
    own = {TEXT_HEADING, DURATION_HEADING} if {TEXT_HEADING, DURATION_HEADING} <= names else set()
    texts = {c.name for c in recording.passthrough if _is_text_marker(c)} - own
    if not (own or texts):
        return recording
    rate, notes = recording.sample_rate, list(recording.annotations)
    runs: dict[str, list[tuple[int, int, str]]] = {name: [] for name in sorted(texts)}
    for piece in recording.pieces():
        for name, found in runs.items():
            _extend_runs(found, piece.start, piece.others[name])
        if own:
            notes += _listed_annotations(piece.start, piece.others, rate)
    for first, last, text in (run for found in runs.values() for run in found):
        notes.append(Annotation(first / rate, (last - first) / rate if last > first + 1 else 0.0, text))
    return replace(
        recording,
        columns=tuple(column for column in recording.columns if column.name not in own | texts),
        annotations=tuple(sorted(notes, key=lambda note: note.onset)),
        read=lambda _: recording.pieces(),
    )


def _is_text_marker(column: Column) -> bool:
    return column.role == "marker" and column.is_text


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return "" if np.isnan(cell) else f"{cell:.15g}"
    return str(cell).strip()


def _extend_runs(runs: list[tuple[int, int, str]], row: int, cells: np.ndarray) -> None:
    for text, same in groupby(map(_text, cells.tolist())):
        first, row = row, row + len(list(same))
        if text not in ("", "0"):
            continues = runs and runs[-1][1:] == (first, text)
            runs.append((runs.pop()[0] if continues else first, row, text))


def _listed_annotations(start: int, others: Mapping[str, np.ndarray], rate: float) -> Iterator[Annotation]:
    for row, cell in enumerate(others[TEXT_HEADING].tolist()):
        if text := _text(cell):
            durations = _text(others[DURATION_HEADING][row]).split(JOINER)
            # An apostrophe only kept a spreadsheet from running the text.
            text = text[1:] if text[:1] == "'" and text[1:2] in "=+-@" else text
            if not all(re.fullmatch(r"(\d+\.?\d*([eE][-+]?\d+)?)?", seconds) for seconds in durations):
                raise InputError(
                    f"the annotation {text!r} lasts {JOINER.join(durations)!r}, which is not a number of "
                    "seconds. Correct or empty that cell."
                )
            for part, seconds in zip(text.split(JOINER, len(durations) - 1), durations, strict=False):
                yield Annotation((start + row) / rate, float(seconds or 0), part)
