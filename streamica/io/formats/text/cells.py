"""The rows of a text table, parsed a few megabytes at a time. A cell that is not understood is refused."""

import io
import re
import unicodedata
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from streamica.errors import InputError
from streamica.io.formats.text.layout import Layout
from streamica.io.formats.text.lines import Lines, runs_of_lines
from streamica.io.formats.text.marks import COMMENT, MISSING, SPACES, split

_CHUNK_BYTES = 2**21
_CHUNK_BYTES_A_COLUMN = 2**15  # pandas pays for each column of each chunk
_BLANK = {"", " "}  # the second where a space follows each separator
_MISSING = MISSING | _BLANK
_GROUPED = re.compile(r"[-+]?\d{1,3}(([, ']\d{3})+\.\d+|([, ']\d{3}){2,}|[ ']\d{3})")
_GROUPED_BY_POINTS = re.compile(r"-?[1-9]\d{0,2}(\.\d{3})+")


@dataclass(frozen=True, eq=False)
class Chunk:
    """Some lines of a file, and the cells of those that hold data."""

    layout: Layout
    lines: Lines
    rows: np.ndarray  # which of the lines that are not blank
    cells: list[np.ndarray]  # for each column numbers, or else objects, with NaN where a cell is empty

    @property
    def name(self) -> str:
        return self.lines.path.name

    def following(self) -> Iterator["Chunk"]:
        """The rest of the file."""
        return chunks(self.lines.path, self.lines.end, self.layout)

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
        line, _ = self.lines.numbered()[self.rows[row]]
        cell, name = str(self.cells[column][row]).strip()[:40], self.layout.columns[column].name or column + 1
        return InputError(
            f"line {line} of {self.name} has {cell!r} in column {name!r}, which is not {wanted}. "
            "Correct the cell, or delete the line if it is no sample."
        )


def chunks(path: Path, offset: int, layout: Layout) -> Iterator[Chunk]:
    """The chunks of the file from byte `offset` on."""
    for lines in runs_of_lines(path, offset, max(_CHUNK_BYTES, _CHUNK_BYTES_A_COLUMN * layout.fields)):
        if b"\0" in lines.raw:  # pandas would end the cell there without a word
            number = next(number for number, line in lines.numbered() if "\0" in line)
            raise InputError(f"line {number} of {path.name} holds NUL bytes. Delete that line.")
        chunk = _parse(_without_oddities(lines, layout), layout)
        if len(chunk.rows):
            yield chunk


def _without_oddities(lines: Lines, layout: Layout) -> Lines:
    """Blank the comments and repeated headers, which keeps the line numbers."""
    has_comment = any(_holds(lines.raw, mark) for mark in ("#", "%", "`", "//"))
    headers = [line for line in layout.header_lines if _holds(lines.raw, line.partition("\ufffd")[0])]
    if not (has_comment or headers):
        return lines
    text = COMMENT.sub("", lines.text)
    for header in headers:
        text = re.sub(f"^\ufeff?{re.escape(header)}$", "", text, flags=re.MULTILINE)
    return replace(lines, raw=text.encode())


def _holds(raw: bytes, text: str) -> bool:
    """Looking for one byte is far quicker than looking for several, so try one that no number has."""
    rare = next((char for char in text if char.isalpha() and char not in "eE"), text[:1])
    return rare.encode() in raw and text.encode() in raw


def _parse(lines: Lines, layout: Layout) -> Chunk:
    count = len(layout.columns)
    try:
        cells = _read_cells(lines, layout)
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        _refuse_ragged(lines, layout)
        number = next((number for number, line in lines.numbered() if line.count('"') % 2), None)
        if number is None:
            raise
        raise InputError(
            f"line {number} of {lines.path.name} has a quote that never closes. Remove it."
        ) from error
    ends_empty = pd.isna(cells[count - 1]).any()
    if any(pd.notna(spare).any() for spare in cells[count:]) or (ends_empty and layout.separator == SPACES):
        _refuse_ragged(lines, layout)
    rows = _sample_rows(cells, lines, layout) if ends_empty else np.arange(len(cells[0]))
    rows = _without_events(cells, rows, layout)
    return Chunk(layout, lines, rows, [c if len(c) == len(rows) else c[rows] for c in cells[:count]])


def _read_cells(lines: Lines, layout: Layout) -> list[np.ndarray]:
    texts = [i for i, column in enumerate(layout.columns) if column.is_text and column.role != "time"]
    fields = range(layout.fields + 1)  # one to spare, or pandas cuts a long first row without a word
    with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
        table = pd.read_csv(
            io.BytesIO(lines.raw if b"\n" in lines.raw else lines.text.encode()),
            sep=r"\s+" if layout.separator == SPACES else layout.separator,
            decimal=layout.decimal,
            names=fields,
            index_col=False,
            skipinitialspace=b'"' in lines.raw and b' "' in lines.raw,  # it slows pandas by half
            dtype=dict.fromkeys(texts, object) or None,
            na_values={i: _BLANK if i in texts else _MISSING for i in fields} if texts else _MISSING,
            keep_default_na=False,
            low_memory=False,
            encoding_errors="replace",
        )
    return [column.to_numpy(copy=column.dtype.kind == "O") for _, column in table.items()]


def _refuse_ragged(lines: Lines, layout: Layout) -> None:
    count, texts = len(layout.columns), lines.text.split("\n")
    for index, line in enumerate(line for line in texts if line.strip(" ")):
        cells = split(line, layout.separator)
        # Between spaces, nothing shows which value of a short row is the missing one.
        is_short = layout.separator == SPACES and 0 < len(cells) < count and line is not texts[-1]
        if is_short or any(cells[count:]) or len(cells) > layout.fields + 1:
            raise InputError(
                f"line {lines.numbered()[index][0]} of {lines.path.name} has {len(cells)} values where the "
                f"other rows have {count}. Correct or delete the line."
            )


def _sample_rows(cells: list[np.ndarray], lines: Lines, layout: Layout) -> np.ndarray:
    """All but the bare separators that spreadsheets leave at the end, and a last row that was cut off."""
    filled = np.sum([pd.notna(column) for column in cells], axis=0)
    tail = lines.raw[len(lines.raw.rstrip(b' \t\r\n"' + layout.separator.encode())) :]
    count = len(filled) - sum(bool(line.strip(b" ")) for line in tail.splitlines()[1:])
    if count == len(filled) > 1 and not lines.raw.endswith((b"\n", b"\r")):
        unended = lines.raw[-(2**16) :].splitlines()[-1].decode(errors="replace")
        count -= int(len(split(unended, layout.separator)) < filled[-2])
    # Where rows carry a time or a count, one with nothing at all is a spacer and no lost sample.
    is_stamped = any(column.role in ("time", "counter") for column in layout.columns)
    return np.flatnonzero(filled[:count]) if is_stamped else np.arange(count)


def _without_events(cells: list[np.ndarray], rows: np.ndarray, layout: Layout) -> np.ndarray:
    """A row with only a time and a remark is no sample. Its remark moves, in place, to the sample before."""
    untimed = [values for values, column in zip(cells, layout.columns, strict=False) if column.role != "time"]
    numbers = [values for values in untimed if values.dtype != object]
    if len(untimed) == len(layout.columns) or 2 * len(numbers) <= len(untimed):
        return rows
    for remarks in (v for v in untimed if v.dtype == object and np.mean(pd.isna(v)) > 0.5):
        events = rows[pd.notna(remarks[rows])]
        for values in numbers:
            events = events[pd.isna(values[events])]
        events = events[[not re.match(r"\W*\d", str(remark)) for remark in remarks[events]]]
        if len(events) < len(rows):
            rows = np.setdiff1d(rows, events, assume_unique=True)
            for event, row in zip(events, rows[np.maximum(rows.searchsorted(events) - 1, 0)], strict=True):
                remarks[row] = " | ".join(str(remark) for remark in remarks[[row, event]] if pd.notna(remark))
    return rows


def _plain(cell: str, decimal: str) -> str:
    """A number as Python spells it. Thousands marks go only where they cannot be a decimal mark."""
    cell = unicodedata.normalize("NFKC", cell).strip().replace("\u2212", "-")
    if decimal == "," and ("," in cell or _GROUPED_BY_POINTS.fullmatch(cell)):
        cell = cell.translate(str.maketrans(".,", ",."))
    return re.sub("[, ']", "", cell) if _GROUPED.fullmatch(cell) else cell
