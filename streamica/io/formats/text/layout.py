"""How a text table is laid out: where its data begin, and what its columns are."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from statistics import mode

from streamica.errors import InputError
from streamica.io.clock import unix_unit
from streamica.io.formats.catalogue import TEXT, NotARecordingError, uncompressed
from streamica.io.formats.text.header import Header, find_header, stated_rates, step_rates, unit_in
from streamica.io.formats.text.marks import (
    COMMENT,
    DATE_OR_TIME,
    SEPARATORS,
    SPACES,
    find_marks,
    kind_of,
    split,
)
from streamica.io.recording import Column
from streamica.io.roles import by_name

_SAMPLE_LINES = 20
_SAMPLE_CHARS = 2000


@dataclass(frozen=True)
class Layout:
    separator: str
    decimal: str
    first_line: int  # how many lines come before the data
    fields: int  # in the widest row, with the empty ones at its end
    columns: list[Column]  # with the roles that their names imply; with no header, the names are empty
    header_lines: list[str]
    stated_rates: set[float]

    def describe(self) -> str:
        header = "a header" if any(column.name for column in self.columns) else "no header"
        marks = SEPARATORS[self.separator] + (", with decimal commas" if self.decimal == "," else "")
        return f"Text with {header}, separated by {marks}. The data begin on line {self.first_line + 1}."


@dataclass(frozen=True)
class _Shape:
    """What the rows of data look like, which tells them from the lines above."""

    separator: str
    decimal: str
    numeric: list[int]  # the columns that hold numbers
    starts_without_text: bool


def find_layout(name: str, lines: list[str]) -> Layout:
    """The layout of file `name`, from its first `lines`."""
    sample = _sample(lines)
    separator, decimal = find_marks(name, sample)
    rows = [split(line, separator) for line in sample]
    usual = mode(map(len, rows)) if rows else 0
    kinds = [{kind_of(row[i], decimal) for row in rows if len(row) > i} - {"missing"} for i in range(usual)]
    numeric = [i for i, seen in enumerate(kinds) if "number" in seen]
    shape = _Shape(separator, decimal, numeric, 0 in numeric or not any(kinds[:1]))
    first = _first_data_line(lines, shape)
    if first is None or len(sample) < 2:
        error = InputError if uncompressed(Path(name)).suffix.lower() in TEXT.suffixes else NotARecordingError
        raise error(f"{name} has no rows of numbers. Check that the export finished and holds samples.")
    while first and _is_event(split(lines[first - 1], separator), rows[0]):
        first -= 1
    above, first = _before_lengths(lines, first, separator, has_fractions=decimal in sample[-1])
    width = max(map(_width, rows))
    # A column that begins late may have no name. The header then fits the first row, and lines up with it.
    first_width = len(split(lines[first], separator))
    named = first_width if first_width < width and separator != SPACES else width
    header = find_header(name, above, separator, named, _are_numbered(rows))
    if not header.names and _is_numeric_header(row := split(lines[first], separator), shape):
        header, first = Header(row, [], [lines[first]]), first + 1
    rates = stated_rates([line for line in above if line not in header.lines], separator, decimal)
    rates = rates or step_rates(above, header, decimal, has_times=bool(kinds[0]))
    if rate := _rate_under_start([split(line, separator) for line in lines[first : first + 2]], shape):
        rates, first = {rate}, first + 2
    width = max(width, _width(header.names))
    names, units, kinds = header.names + [""] * width, header.units + [""] * width, kinds + [set()] * width
    columns = by_name(
        [Column(names[i], units[i] or unit_in(names[i]), is_text=kinds[i] == {"text"}) for i in range(width)]
    )
    return Layout(separator, decimal, first, max(width, *map(len, rows)), columns, header.lines, rates)


def _filled(lines: list[str], start: int = 0) -> Iterator[int]:
    return (i for i in range(start, len(lines)) if lines[i].strip(' \t,;|"') and not COMMENT.match(lines[i]))


def _sample(lines: list[str]) -> list[str]:
    """Lines from far enough down to be data, whatever stands above them."""
    end = max(1, next((i for i in reversed(range(len(lines))) if lines[i].strip(' \t,;|"')), 0) + 1)
    count = max(5, min(_SAMPLE_LINES, _SAMPLE_CHARS // (len(lines[end // 2]) + 1)))
    start = min(max(end // 2, end - 2 * count), max(end - 2, 0))
    return [lines[i] for i in islice(_filled(lines, start), count)]


def _width(row: list[str]) -> int:
    """Without the empty cells that trailing separators make."""
    return max((i + 1 for i, cell in enumerate(row) if cell), default=0)


def _are_numbered(rows: list[list[str]]) -> bool:
    firsts = [row[0] for row in rows]
    return all(map(str.isdecimal, firsts)) and all(int(b) - int(a) == 1 for a, b in pairwise(firsts))


def _first_data_line(lines: list[str], shape: _Shape) -> int | None:
    """Settings such as "Samples,600,600" look much like data, but a header comes between them and it."""
    first = None
    for i in _filled(lines):
        row = split(lines[i], shape.separator)
        if not _is_data(row, shape):
            first = None
            continue
        first = i if first is None else first
        if not _is_labelled(row, shape):
            break
    return first


def _is_labelled(row: list[str], shape: _Shape) -> bool:
    """Whether a row begins with a name, such as "Samples" or "X0", rather than a spoilt number."""
    is_name = kind_of(row[0], shape.decimal) == "text" and re.fullmatch(r"\D*|[A-Za-z]+\d", row[0])
    return shape.starts_without_text and bool(is_name)


def _is_data(row: list[str], shape: _Shape) -> bool:
    """Whether a row has mostly numbers where the data have them. A bad cell must not make it a title."""
    numeric = shape.numeric
    if not numeric or len(row) <= numeric[(len(numeric) - 1) * 3 // 4]:
        return False
    kinds = [kind_of(row[i], shape.decimal) for i in numeric if i < len(row)]
    if "text" not in kinds:
        return "number" in kinds or "nan" in map(str.lower, row)
    is_setting = _is_labelled(row, shape) and kinds.count("number") == 1  # "Channels,8"
    return kinds.count("number") >= kinds.count("text") and not is_setting


def _is_numeric_header(row: list[str], shape: _Shape) -> bool:
    """pandas writes unnamed columns as 0, 1, 2; spectrometers name theirs by wavelength."""
    if _is_labelled(row, shape):
        return True
    cells = row if row[0].isdecimal() else row[1:]
    return len(cells) > 1 and any(cells == [str(i + base) for i in range(len(cells))] for base in (0, 1))


def _is_event(row: list[str], data: list[str]) -> bool:
    """A row with little but a remark and a time, which is stamped like the data's and in their place."""
    pairs = zip(row, data, strict=False)
    is_stamped = any(all(":" in cell and DATE_OR_TIME.fullmatch(cell) for cell in pair) for pair in pairs)
    return is_stamped and len(row) >= len(data) and 1 < sum(map(bool, row)) <= len(row) / 2


def _before_lengths(
    lines: list[str], first: int, separator: str, has_fractions: bool
) -> tuple[list[str], int]:
    """The lines above the data, and its first line, less the row of channel lengths that Biopac adds."""
    if has_fractions and any("sec/sample" in line for line in lines[:first]):
        for i in (first, first - 1):
            if all(re.fullmatch(r"([1-9]\d+( samples)?)?", cell) for cell in split(lines[i], separator)):
                return lines[:i], i + 1
    return lines[:first], first


def _rate_under_start(rows: list[list[str]], shape: _Shape) -> float:
    """Empatica's first row repeats the Unix time of the start in every column, and its second the rate."""
    cells = [row[0] for row in rows if len(set(row)) == 1 and kind_of(row[0], shape.decimal) == "number"]
    if len(cells) < 2:
        return 0
    start, rate = (float(cell.replace(",", ".").replace("\u2212", "-")) for cell in cells)
    return rate if unix_unit(start) == 1 and 0 < rate < 1e5 else 0
