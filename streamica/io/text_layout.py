"""How a text table is laid out: where its data begin, and what its columns are."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from statistics import mode

from streamica.errors import InputError
from streamica.io.recording import Column
from streamica.io.text_header import Header, find_header, stated_rates, unit_in
from streamica.io.text_marks import COMMENT, SEPARATORS, find_marks, kind_of, split

_SAMPLE_LINES = 20
_SAMPLE_CHARS = 2000


@dataclass(frozen=True)
class Layout:
    separator: str
    decimal: str
    first_line: int  # how many lines come before the data
    fields: int  # in the widest row, with the empty ones at its end
    columns: tuple[Column, ...]  # with empty names where there is no header
    header_lines: tuple[str, ...]
    stated_rates: set[float]

    def describe(self) -> str:
        header = "a header" if any(column.name for column in self.columns) else "no header"
        marks = SEPARATORS[self.separator] + (", with decimal commas" if self.decimal == "," else "")
        return f"Text with {header}, separated by {marks}. The data begin on line {self.first_line + 1}."


def find_layout(name: str, lines: list[str]) -> Layout:
    """The layout of file `name`, from its first `lines`."""
    sample = _sample(lines)
    separator, decimal = find_marks(name, sample)
    rows = [split(line, separator) for line in sample]
    usual = mode(map(len, rows)) if rows else 0
    kinds = [{kind_of(row[i], decimal) for row in rows if len(row) > i} - {"missing"} for i in range(usual)]
    numeric = [i for i, seen in enumerate(kinds) if "number" in seen]
    first = _first_data_line(lines, separator, decimal, numeric)
    if first is None or len(sample) < 2:
        raise InputError(f"{name} has no rows of numbers. Check that the export finished and holds samples.")
    width = max(map(_width, rows))
    header = find_header(name, lines[:first], separator, width, _are_numbered(rows))
    if not header.names and _is_numeric_header(row := split(lines[first], separator), numeric, decimal):
        header, first = Header(row, [], [lines[first]]), first + 1
    width = max(width, _width(header.names))
    names, units, kinds = header.names + [""] * width, header.units + [""] * width, kinds + [set()] * width
    columns = tuple(
        Column(names[i], units[i] or unit_in(names[i]), is_text=kinds[i] == {"text"}) for i in range(width)
    )
    rates = stated_rates([line for line in lines[:first] if line not in header.lines], decimal)
    return Layout(separator, decimal, first, max(width, *map(len, rows)), columns, tuple(header.lines), rates)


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


def _first_data_line(lines: list[str], separator: str, decimal: str, numeric: list[int]) -> int | None:
    """Settings such as "Samples,600,600" look much like data, but a header comes between them and it."""
    first = None
    for i in _filled(lines):
        row = split(lines[i], separator)
        if not _is_data(row, numeric, decimal):
            first = None
            continue
        first = i if first is None else first
        if not _is_labelled(row, numeric, decimal):
            break
    return first


def _is_labelled(row: list[str], numeric: list[int], decimal: str) -> bool:
    return 0 in numeric and kind_of(row[0], decimal) == "text" and not any(map(str.isdigit, row[0]))


def _is_data(row: list[str], numeric: list[int], decimal: str) -> bool:
    """Whether a row has mostly numbers where the data have them. A bad cell must not make it a title."""
    if not numeric or len(row) <= numeric[(len(numeric) - 1) * 3 // 4]:
        return False
    kinds = [kind_of(row[i], decimal) for i in numeric if i < len(row)]
    if "text" not in kinds:
        return "number" in kinds or "nan" in map(str.lower, row)
    is_setting = _is_labelled(row, numeric, decimal) and kinds.count("number") == 1  # "Channels,8"
    return kinds.count("number") >= kinds.count("text") and not is_setting


def _is_numeric_header(row: list[str], numeric: list[int], decimal: str) -> bool:
    """pandas writes unnamed columns as 0, 1, 2; spectrometers name theirs by wavelength."""
    if _is_labelled(row, numeric, decimal):
        return True
    cells = row if row[0].isdecimal() else row[1:]
    return len(cells) > 1 and any(cells == [str(i + base) for i in range(len(cells))] for base in (0, 1))
