"""The rows of a text table, parsed a few megabytes at a time. A cell that is not understood is refused."""

import gzip
import io
import re
import unicodedata
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from streamica.errors import InputError
from streamica.io.text_layout import Layout
from streamica.io.text_marks import COMMENT, MISSING, SPACES, split

CHUNK_CHARS = 2**21
_CHUNK_CHARS_A_COLUMN = 2**15  # pandas pays for each column of each chunk
_LONGEST_QUOTE = 2**14
_GROUPED = re.compile(r"[-+]?\d{1,3}(([, ']\d{3})+\.\d+|([, ']\d{3}){2,}|[ ']\d{3})")
_GROUPED_BY_POINTS = re.compile(r"-?[1-9]\d{0,2}(\.\d{3})+")


def open_lines(path: Path) -> TextIO:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding="utf-8-sig", errors="replace")


@dataclass(frozen=True, eq=False)
class Chunk:
    """Some lines of a file, and the cells of those that hold data."""

    name: str
    layout: Layout
    first_line: int
    text: str
    rows: np.ndarray  # which of the lines that are not blank
    cells: list[np.ndarray]  # for each column numbers, or else objects, with NaN where a cell is empty

    def numbers(self, column: int) -> np.ndarray:
        """A column as float64, with NaN where a value is missing."""
        values, unread = self.parse(column)
        if unread.any():
            raise self.refusal(int(unread.argmax()), column, "a number")
        return values

    def parse(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        """The numbers in a column, and which cells are something else."""
        cells = self.cells[column]
        if cells.dtype.kind in "fiu":
            return cells.astype(np.float64, copy=False), np.zeros(len(cells), bool)
        places, distinct = pd.factorize(cells, use_na_sentinel=False)
        plain = [_plain(str(cell), self.layout.decimal) for cell in distinct.tolist()]
        values = pd.to_numeric(np.array(plain, object), errors="coerce").astype(np.float64)
        unread = np.isnan(values) & np.array([cell not in MISSING for cell in plain], bool)
        return values[places], unread[places]

    def refusal(self, row: int, column: int, wanted: str) -> InputError:
        line, _ = _filled_lines(self.text, self.first_line)[self.rows[row]]
        cell, name = str(self.cells[column][row]).strip()[:40], self.layout.columns[column].name or column + 1
        return InputError(
            f"line {line} of {self.name} has {cell!r} in column {name!r}, which is not {wanted}. "
            "Correct the cell, or delete the line if it is no sample."
        )


def chunks(path: Path, layout: Layout, head: Chunk | None = None) -> Iterator[Chunk]:
    """Every chunk of the file. `head` is the first, if it has been parsed already."""
    size = max(CHUNK_CHARS, _CHUNK_CHARS_A_COLUMN * layout.fields)
    if head and path.suffix.lower() != ".gz" and path.stat().st_size < size:
        yield head
        return
    with open_lines(path) as file:
        for _ in range(layout.first_line):
            file.readline()
        line = layout.first_line + 1
        while text := _whole_lines(file, size):
            if "\0" in text:  # pandas would end the cell there without a word
                line += text.count("\n", 0, text.index("\0"))
                raise InputError(f"line {line} of {path.name} holds NUL bytes. Delete that line.")
            is_head = head and head.first_line == line
            chunk = (
                head if head and is_head else _parse(path.name, _without_remarks(text, layout), line, layout)
            )
            if len(chunk.rows):
                yield chunk
            line += int(np.count_nonzero(np.frombuffer(text.encode(), np.uint8) == ord("\n")))


def _whole_lines(file: TextIO, size: int) -> str:
    text = file.read(size) + file.readline()
    quotes = text.count('"') if '"' in text else 0
    while quotes % 2 and len(text) < size + _LONGEST_QUOTE and (more := file.readline()):
        text, quotes = text + more, quotes + more.count('"')  # a quoted cell may hold line ends
    return text


def _without_remarks(text: str, layout: Layout) -> str:
    """Blank the comments and repeated headers, which keeps the line numbers."""
    if any(mark in text for mark in "#%`"):
        text = COMMENT.sub("", text)
    for header in layout.header_lines:
        letter = next((char for char in header if char.isalpha() and char not in "eE"), None)
        if letter and letter in text:  # far quicker than looking for the whole line
            text = text.replace(header + "\n", "\n")
    return text


def _parse(name: str, text: str, first_line: int, layout: Layout) -> Chunk:
    count = len(layout.columns)
    try:
        cells = _read_cells(text, layout)
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        _refuse_ragged(name, text, first_line, layout)
        raise InputError(
            f"{name} has a quote that never closes, after line {first_line}. Remove it."
        ) from error
    ends_empty = pd.isna(cells[count - 1]).any()
    if any(pd.notna(spare).any() for spare in cells[count:]) or (ends_empty and layout.separator == SPACES):
        _refuse_ragged(name, text, first_line, layout)
    if not ends_empty:
        return Chunk(name, layout, first_line, text, np.arange(len(cells[0])), cells[:count])
    rows = _sample_rows(cells, text, layout)
    return Chunk(name, layout, first_line, text, rows, [column[rows] for column in cells[:count]])


def _read_cells(text: str, layout: Layout) -> list[np.ndarray]:
    texts = [i for i, column in enumerate(layout.columns) if column.is_text]
    fields = range(layout.fields + 1)  # one to spare, or pandas cuts a long first row without a word
    with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
        table = pd.read_csv(
            io.BytesIO(text.encode()),
            sep=r"\s+" if layout.separator == SPACES else layout.separator,
            decimal=layout.decimal,
            names=fields,
            index_col=False,
            skipinitialspace='"' in text and ' "' in text,  # it slows pandas by half
            dtype=dict.fromkeys(texts, object) or None,
            na_values={i: [""] if i in texts else MISSING for i in fields} if texts else MISSING,
            keep_default_na=False,
            low_memory=False,
        )
    return [column.to_numpy() for _, column in table.items()]


def _refuse_ragged(name: str, text: str, first_line: int, layout: Layout) -> None:
    count = len(layout.columns)
    for number, line in _filled_lines(text, first_line):
        cells = split(line, layout.separator)
        # Between spaces, nothing shows which value of a short row is the missing one.
        is_short = layout.separator == SPACES and 0 < len(cells) < count and not text.endswith(line)
        if is_short or any(cells[count:]) or len(cells) > layout.fields + 1:
            raise InputError(
                f"line {number} of {name} has {len(cells)} values where the other rows have {count}. "
                "Correct or delete the line."
            )


def _sample_rows(cells: list[np.ndarray], text: str, layout: Layout) -> np.ndarray:
    """All but the bare separators that spreadsheets leave at the end, and a last row that was cut off."""
    filled = np.sum([pd.notna(column) for column in cells], axis=0)
    body = text.rstrip(' \t\n"' + layout.separator)
    count = len(filled) - len(_filled_lines(text[len(body) :].partition("\n")[2], 0))
    unended = split(text[text.rfind("\n") + 1 :], layout.separator)
    if count == len(filled) > 1 and 0 < len(unended) < filled[-2]:
        count -= 1
    # Where rows carry a time or a count, one with nothing at all is a spacer and no lost sample.
    is_stamped = any(column.role in ("time", "counter") for column in layout.columns)
    return np.flatnonzero(filled[:count]) if is_stamped else np.arange(count)


def _filled_lines(text: str, first_line: int) -> list[tuple[int, str]]:
    return [(number, line) for number, line in enumerate(text.split("\n"), first_line) if line.strip(" ")]


def _plain(cell: str, decimal: str) -> str:
    """A number as Python spells it. Thousands marks go only where they cannot be a decimal mark."""
    cell = unicodedata.normalize("NFKC", cell).strip().replace("\u2212", "-")
    if decimal == "," and ("," in cell or _GROUPED_BY_POINTS.fullmatch(cell)):
        cell = cell.translate(str.maketrans(".,", ",."))
    return re.sub("[, ']", "", cell) if _GROUPED.fullmatch(cell) else cell
