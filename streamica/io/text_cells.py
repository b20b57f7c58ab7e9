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
from streamica.io.text_layout import COMMENT, MISSING, SPACES, Layout, split

CHUNK_CHARS = 2**21
_CHUNK_CHARS_A_COLUMN = 2**15  # pandas pays for each column of each chunk


def open_lines(path: Path) -> TextIO:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding="utf-8-sig", errors="replace")


@dataclass(frozen=True, eq=False)
class Chunk:
    """Some lines of a file, and the cells of those that hold data. Column i of `table` is labelled i."""

    name: str
    layout: Layout
    first_line: int
    text: str
    table: pd.DataFrame

    def numbers(self, column: int) -> np.ndarray:
        """A column as float64, with NaN where a value is missing."""
        cells = self.table[column]
        if cells.dtype.kind in "fiu":
            return cells.to_numpy(np.float64)
        values, unread = self.parse(column)
        if unread.any():
            raise self.refusal(int(unread.argmax()), column, "a number")
        return values

    def parse(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        """The numbers in a column that pandas took for text, and which cells are something else."""
        cells = [_plain(str(cell), self.layout.decimal) for cell in self.table[column].fillna("").tolist()]
        values = pd.to_numeric(np.array(cells, object), errors="coerce").astype(np.float64)
        return values, np.isnan(values) & np.array([cell not in MISSING for cell in cells], bool)

    def refusal(self, row: int, column: int, wanted: str) -> InputError:
        line, _ = _filled_lines(self.text, self.first_line)[self.table.index[row]]
        name = self.layout.columns[column].name or column + 1
        return InputError(
            f"line {line} of {self.name} has {str(self.table[column].iloc[row])[:40]!r} in column {name!r}, "
            f"which is not {wanted}. Correct the cell, or delete the line if it is no sample."
        )


def chunks(path: Path, layout: Layout) -> Iterator[Chunk]:
    size = max(CHUNK_CHARS, _CHUNK_CHARS_A_COLUMN * layout.fields)
    with open_lines(path) as file:
        for _ in range(layout.first_line):
            file.readline()
        line = layout.first_line + 1
        while text := file.read(size) + file.readline():
            while (
                '"' in text and text.count('"') % 2 and len(text) < size + 2**14 and (more := file.readline())
            ):
                text += more  # a quoted cell may hold line ends
            text = _without_remarks(text, layout)
            table = _parse(path.name, text, line, layout)
            if len(table):
                yield Chunk(path.name, layout, line, text, table)
            line += int(np.count_nonzero(np.frombuffer(text.encode(), np.uint8) == ord("\n")))


def _without_remarks(text: str, layout: Layout) -> str:
    """Blank the comments and repeated headers, which keeps the line numbers."""
    if any(mark in text for mark in "#%`"):
        text = COMMENT.sub("", text)
    for header in layout.header_lines:
        letter = next((char for char in header if char.isalpha() and char not in "eE"), None)
        if letter and letter in text:  # far quicker than looking for the whole line
            text = text.replace(header + "\n", "\n")
    return text


def _parse(name: str, text: str, first_line: int, layout: Layout) -> pd.DataFrame:
    count = len(layout.columns)
    texts = [i for i, column in enumerate(layout.columns) if column.is_text]
    fields = range(layout.fields + 1)  # one to spare, or pandas cuts a long first row without a word
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            table = pd.read_csv(
                io.BytesIO(text.encode()),
                sep=r"\s+" if layout.separator == SPACES else layout.separator,
                decimal=layout.decimal,
                names=fields,
                index_col=False,
                skipinitialspace=layout.separator != "\t",
                dtype=dict.fromkeys(texts, object) or None,
                na_values={i: [""] if i in texts else MISSING for i in fields} if texts else MISSING,
                keep_default_na=False,
                low_memory=False,
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        _refuse_ragged(name, text, first_line, layout)
        raise InputError(
            f"{name} has a quote that never closes, after line {first_line}. Remove it."
        ) from error
    last_is_missing = table[count - 1].isna().any()
    if any(table[i].notna().any() for i in fields[count:]) or (
        last_is_missing and layout.separator == SPACES
    ):
        _refuse_ragged(name, text, first_line, layout)
    if last_is_missing:
        table = _without_padding_rows(table, text, layout)
    return table


def _refuse_ragged(name: str, text: str, first_line: int, layout: Layout) -> None:
    count = len(layout.columns)
    for number, line in _filled_lines(text[: text.rfind("\n") + 1], first_line):
        cells = split(line, layout.separator)
        # Between spaces, nothing shows which value of a short row is the missing one.
        if (
            any(cells[count:])
            or len(cells) > layout.fields + 1
            or (layout.separator == SPACES and len(cells) < count)
        ):
            raise InputError(
                f"line {number} of {name} has {len(cells)} values where the other rows have {count}. "
                "Correct or delete the line."
            )


def _without_padding_rows(table: pd.DataFrame, text: str, layout: Layout) -> pd.DataFrame:
    """Drop the bare separators that spreadsheets leave at the end, and a last row that was cut off."""
    body = text.rstrip(' \t\n"' + layout.separator)
    rows = len(table) - len(_filled_lines(text[len(body) :].partition("\n")[2], 0))
    last_cells = split(text[text.rfind("\n") + 1 :], layout.separator)
    if rows == len(table) > 1 and 0 < len(last_cells) < table.iloc[-2].count():
        rows -= 1
    table = table.iloc[:rows]
    # Where rows carry a time or a count, one with nothing at all is a spacer and no lost sample.
    is_stamped = any(column.role in ("time", "counter") for column in layout.columns)
    return table[table.notna().any(axis=1)] if is_stamped else table


def _filled_lines(text: str, first_line: int) -> list[tuple[int, str]]:
    return [(number, line) for number, line in enumerate(text.split("\n"), first_line) if line.strip(" ")]


def _plain(cell: str, decimal: str) -> str:
    """A number as Python spells it. Thousands marks go only where the decimal mark is there too."""
    cell = unicodedata.normalize("NFKC", cell).strip().replace("\u2212", "-")
    if cell in MISSING:
        return cell
    if decimal == ",":
        cell = cell.translate(str.maketrans(".,", ",."))
    is_grouped = re.fullmatch(r"[-+]?\d{1,3}(([, ']\d{3})+\.\d+|([, ']\d{3}){2,}|([ ']\d{3}))", cell)
    return re.sub("[, ']", "", cell) if is_grouped else cell
