"""Lines of text as rows of numbers, from a source that may greet, garble a line or be joined in mid-row."""

import contextlib
import csv
import logging
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from streamica.errors import InputError
from streamica.io.formats.text.header import find_header
from streamica.io.formats.text.marks import COMMENT, MISSING, find_marks, kind_of, split

_AGREEING_ROWS = 3  # a row that was cut short is the first, and two garbled ones seldom look alike
_MOST_HELD_LINES = 100
_log = logging.getLogger(__name__)


class _Layout(NamedTuple):
    separator: str
    decimal: str
    width: int
    numeric: list[int]


class Rows:
    """Lines are held back until a few in a row agree on how the table is laid out."""

    def __init__(self, skip: Callable[[str], object]) -> None:
        self.names: list[str] = []  # from the header, if there is one
        self._skip = skip
        self._layout: _Layout | None = None
        self._held: list[str] = []
        self._header_lines: list[str] = []

    def read(self, text: bytes, is_last: bool = False) -> np.ndarray:
        """The rows in some whole lines, and any that were held back."""
        lines = []
        for line in filter(str.strip, (raw.decode("utf-8-sig", "replace") for raw in text.splitlines())):
            if self._layout:
                lines.append(line)
            else:
                self._held.append(line)
                lines += self._settle(_AGREEING_ROWS)
        for count in range(_AGREEING_ROWS - 1, 0, -1) if is_last else ():
            lines += self._settle(count)
        return np.array([row for row in map(self._row, lines) if row])

    def _settle(self, count: int) -> list[str]:
        """Once the last `count` lines agree, the lines that were held."""
        if len(self._held) > _MOST_HELD_LINES:
            self._refuse(self._held.pop(0), "is not among rows of numbers that agree in length")
        last = [line for line in self._held if not COMMENT.match(line)][-count:]
        if len(last) < count or not (layout := _layout_of(last)):
            return []
        self._layout, held, self._held = layout, self._held, []
        first = next(index for index, line in enumerate(held) if line == last[0] or _numbers(line, layout))
        with contextlib.suppress(InputError, csv.Error):  # what is above the rows is only a greeting
            header = find_header("the input", held[:first], layout.separator, layout.width, False)
            if header.names and not _is_garbled_row(header.names, layout.decimal):
                self._header_lines = header.lines
                self.names = [header.names[index] for index in layout.numeric]
        if texts := [str(index + 1) for index in range(layout.width) if index not in layout.numeric]:
            _log.warning("leaving out the input's columns that hold text: %s", ", ".join(texts))
        return held

    def _row(self, line: str) -> list[float] | None:
        assert self._layout
        if line in self._header_lines or COMMENT.match(line):
            return None
        if not (row := _numbers(line, self._layout)):
            self._refuse(line, f"is not a row of {len(self._layout.numeric)} numbers")
        return row

    def _refuse(self, line: str, fault: str) -> None:
        self._skip(f"{line[:60]!r} {fault}")


def _layout_of(lines: Sequence[str]) -> _Layout | None:
    try:
        separator, decimal = find_marks("the input", list(lines))
        rows = [split(line, separator) for line in lines]
    except (InputError, csv.Error):  # later lines will tell
        return None
    if not any(row[-1] for row in rows):  # each value is followed by a separator
        rows = [row[:-1] for row in rows]
    kinds = [[kind_of(cell, decimal) for cell in row] for row in rows]
    shapes = {tuple(kind != "text" for kind in row) for row in kinds}
    # Lines such as "gain = 24" agree too, but hold more words than numbers.
    if len(shapes) > 1 or not all(row.count("number") > row.count("text") for row in kinds):
        return None
    return _Layout(separator, decimal, len(rows[0]), np.flatnonzero(shapes.pop()).tolist())


def _is_garbled_row(names: Sequence[str], decimal: str) -> bool:
    """Numbers in a header count its columns, as in "time,1,2,3"."""
    numbers = [name for name in names if kind_of(name, decimal) == "number"]
    return all(numbers != [str(first + n) for n in range(len(numbers))] for first in (0, 1))


def _numbers(line: str, layout: _Layout) -> list[float] | None:
    try:
        cells = split(line.replace(layout.decimal, "."), layout.separator)
        if len(cells) < layout.width or any(cells[layout.width :]):
            return None
        return [math.nan if cells[index] in MISSING else float(cells[index]) for index in layout.numeric]
    except (ValueError, csv.Error):
        return None
