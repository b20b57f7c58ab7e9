"""How a text table is laid out: its separator and decimal mark, and what the lines above the data say."""

import csv
import re
from dataclasses import dataclass
from statistics import mode

from streamica.errors import InputError
from streamica.io.recording import Column

MISSING = {
    "",
    "-",
    "--",
    "?",
    ".",
    "nan",
    "NaN",
    "NAN",
    "-nan",
    "NA",
    "na",
    "N/A",
    "n/a",
    "null",
    "NULL",
    "None",
}
MISSING |= {"<NA>", "#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"}
COMMENT = re.compile(r"^[ \t\"]*(?:#(?![A-Z/0]+[!?]|N/A)|%|//|```).*", re.MULTILINE)
SPACES = " "

_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", SPACES: "spaces"}
_NUMBER = {
    mark: re.compile(rf"[-+\u2212]?(\d+([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?|[-+]?[iI]nf(inity)?")
    for mark in ".,"
}
_DATE_OR_TIME = re.compile(
    r"['\[]*(\d+[-/. ]\w+[-/. ]\d+[ T]?)?(\d+:\d\d(:\d\d)?([.,]\d+)?[\w +:-]{0,8})?['\]]*"
)
_UNIT = re.compile(
    r"[(\[].*[)\]]|([kmunpµ\u03bc\ufffd]|milli|micro|nano)?(v|volts?|s|secs?|seconds?|a|t|g|hz|pa|bar|m|n|w|ohm)"
    r"|.{0,4}/.{1,4}|[°º\ufffd].?|deg.?|rad|%|-|a\.?u\.?|units?|counts?|adu|lsb|rpm|bpm|min|mmhg|hh:mm.*",
    re.IGNORECASE,
)
_STATED = r"[\W_]*(?:(?:in )?(k?hz|[mµu]?s)\b)?[\W_]*?(?:eeg_)?(\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)[ ,;\t]*"
_RATE = re.compile(
    rf"(?:sampl\w*?[ _-]?(?:rate|freq[a-z]*)|\b(?:srate|sfreq|fs|abtastrate|sampled at)|^\W*rate){_STATED}(khz)?"
)
_INTERVAL = re.compile(rf"sampl\w*?[ _-]?(?:interval|period){_STATED}([mµu]?s)?")
_SCALES = {"khz": 1e3, "s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6}
_SAMPLE_LINES = 60


@dataclass(frozen=True)
class Layout:
    separator: str  # SPACES stands for any run of blanks
    decimal: str
    first_line: int  # how many lines come before the data
    fields: int  # in the widest row, with the empty ones at its end
    columns: tuple[Column, ...]  # with empty names where there is no header
    header_lines: tuple[str, ...]
    stated_rate: float | None

    def describe(self) -> str:
        header = "a header" if any(column.name for column in self.columns) else "no header"
        mark = ", decimal commas" if self.decimal == "," else ""
        return f"Text with {header}, separated by {_SEPARATORS[self.separator]}{mark}, from line {self.first_line + 1}."


def split(line: str, separator: str) -> list[str]:
    line = line.replace("\t", " ").strip() if separator == SPACES else line
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def find_layout(name: str, lines: list[str]) -> Layout:
    """The layout of file `name`, from its first `lines`."""
    filled = [i for i, line in enumerate(lines) if line.strip(' \t,;|"') and not COMMENT.match(line)]
    sample = [lines[i] for i in filled[len(filled) // 2 :][:_SAMPLE_LINES]]
    separator, decimal = max(
        ((separator, decimal) for separator in _SEPARATORS for decimal in ".,"),
        key=lambda marks: _fit(sample, *marks),
    )
    rows = [split(line, separator) for line in sample]
    width = mode(map(len, rows)) if rows else 0
    kinds = [{_kind(row[i], decimal) for row in rows if len(row) > i} for i in range(width)]
    numeric = [i for i, seen in enumerate(kinds) if "number" in seen]
    first = next((i for i in filled if _is_data(split(lines[i], separator), numeric, decimal)), None)
    if first is None:
        raise InputError(f"{name} has no rows of numbers. Check that the export finished and holds samples.")
    if decimal == ",":
        _refuse_thousands(name, rows, separator)
    used = max(len(_without_padding(row)) for row in rows)
    names, units, header_lines = _header(name, lines[:first], separator, used, width)
    if not names and _is_numbered_header(row := split(lines[first], separator), numeric, decimal):
        names, header_lines, first = row, [lines[first]], first + 1
    count = max(used, len(_without_padding(names)))
    names, units, kinds = names + [""] * count, units + [""] * count, kinds + [set()] * count
    columns = tuple(
        Column(names[i], units[i] or _unit_in(names[i]), is_text=kinds[i] - {"missing"} == {"text"})
        for i in range(count)
    )
    fields = max(count, *map(len, rows))
    return Layout(
        separator, decimal, first, fields, columns, tuple(header_lines), _stated_rate(lines[:first])
    )


def _kind(cell: str, decimal: str) -> str:
    return "missing" if cell in MISSING else "number" if _NUMBER[decimal].fullmatch(cell) else "text"


def _fit(sample: list[str], separator: str, decimal: str) -> tuple[float, bool]:
    """The right marks leave the fewest digits in cells that are neither numbers nor times."""
    rows = [split(line, separator) for line in sample]
    odd = [c for row in rows for c in row if _kind(c, decimal) == "text" and not _DATE_OR_TIME.fullmatch(c)]
    splits = 2 * sum(len(row) > 1 for row in rows) >= len(rows)
    # A tab or semicolon in every line is the separator, whatever the cells hold.
    is_marked = splits and separator in "\t;" and len({len(row) for row in rows}) <= 2
    stray = sum(char.isdigit() for cell in odd for char in cell)
    return -stray * (0.25 if is_marked else 1) - (len(sample) * 0.1 if not splits else 0), splits


def _is_data(row: list[str], numeric: list[int], decimal: str) -> bool:
    if not numeric or len(row) <= numeric[(len(numeric) - 1) * 3 // 4]:
        return False
    kinds = [_kind(row[i], decimal) for i in numeric if i < len(row)]
    if "text" not in kinds:
        return "number" in kinds or "nan" in map(str.lower, row)
    is_setting = not any(char.isdigit() for char in row[0]) and kinds.count("number") == 1  # "Channels,8"
    return kinds.count("number") >= kinds.count("text") and not is_setting


def _is_numbered_header(row: list[str], numeric: list[int], decimal: str) -> bool:
    """pandas writes unnamed columns as 0, 1, 2; spectrometers name theirs by wavelength."""
    if 0 in numeric and _kind(row[0], decimal) == "text":
        return not any(char.isdigit() for char in row[0])
    cells = row if row[0].isdecimal() else row[1:]
    return len(cells) > 1 and any(cells == [str(i + base) for i in range(len(cells))] for base in (0, 1))


def _refuse_thousands(name: str, rows: list[list[str]], separator: str) -> None:
    """ "12,345" is a decimal only if some cell proves it, or if semicolons separate cells that all have one."""
    marked = [cell for row in rows for cell in row if "," in cell and _kind(cell, ",") == "number"]
    if not marked or not all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for cell in marked):
        return
    styles = [{"," in cell for cell in column if cell not in MISSING} for column in zip(*rows, strict=False)]
    if separator != ";" or {True, False} in styles:
        raise InputError(
            f"{name} has numbers such as {marked[0]!r}, where the comma may mark decimals or thousands. "
            "Save it with decimal points and no thousands marks."
        )


def _without_padding(row: list[str]) -> list[str]:
    return row[: max((i + 1 for i, cell in enumerate(row) if cell), default=0)]


def _header(
    name: str, lines: list[str], separator: str, used: int, width: int
) -> tuple[list[str], list[str], list[str]]:
    """The names, the units and the lines that give them, looking upward from the data."""
    names: list[str] = []
    units: list[str] = []
    taken = []
    for number, line in reversed(list(enumerate(lines, 1))):
        row = _header_cells(line, separator, used)
        filled = [cell for cell in row if cell]
        is_comment = bool(COMMENT.match(line))
        if not any(re.search(r"[\w%]", cell) for cell in filled) or (is_comment and re.search("=|: ", line)):
            continue
        if len(row) == used - 1 and len(filled) > 1 and not is_comment:
            row = ["row", *row]  # R names no column for its row numbers
        if len(row) < used or (separator == SPACES and len(row) > used) or (is_comment and len(row) > width):
            if is_comment:
                continue
            if (
                len(filled) > 1
                and separator != SPACES
                and not (names or re.search("[=:]", line) or _stated_rate([line]))
            ):
                raise InputError(
                    f"line {number} of {name} names {len(filled)} columns, but the rows below have {used}. Save "
                    "it with one name a column and decimal points, or make that line a comment with #."
                )
            break
        unit_count = sum(bool(_UNIT.fullmatch(cell)) for cell in filled)
        if not (names or units) and 2 * unit_count > len(filled) and _is_unit_row(filled, number):
            units = [re.sub(r"^[(\[]|[)\]]$|^-$", "", cell) for cell in row]
        elif not names and (2 * len(filled) > used or (len(filled) > 1 and not _stated_rate([line]))):
            names = row
        elif names and 2 * len(filled) > used and 2 * len(set(names)) <= len(names) and not units:
            names, units = row, names  # what repeats so much is a row of units unknown to us
        elif names and len(filled) > 1 and not is_comment:
            names = [lower or upper for lower, upper in zip(names, row + names[len(row) :], strict=False)]
            break
        else:
            break
        taken.append(line)
    return names, units, taken


def _is_unit_row(cells: list[str], line_number: int) -> bool:
    """A lone header such as "t,a,v" only looks like units."""
    return line_number > 1 or len(set(cells)) < len(cells)


def _header_cells(line: str, separator: str, used: int) -> list[str]:
    line = re.sub(r"^\s*(?:#|%|//)+ *(?=[^,;\t])", "", line)
    row = split(line, separator)
    if separator == SPACES and len(row) != used:  # aligned names may hold single spaces
        spaced = re.split(r"\s{2,}|\t", line.strip())
        row = spaced if len(spaced) == used else re.split(r"\s+(?![\s(\[])", line.strip())
    return [cell[1:-1].strip() if re.fullmatch("'.*'", cell) else cell for cell in row]


def _unit_in(name: str) -> str:
    match = re.search(r"[(\[]\s*([^()\[\]]{1,12}?)\s*[)\]]$", name)
    return match[1] if match and _UNIT.fullmatch(match[1]) else ""


def _stated_rate(lines: list[str]) -> float | None:
    for line in map(str.lower, lines):
        if match := _RATE.search(line):
            return _number(match[2]) * _SCALES.get(match[1] or match[3], 1.0) or None
        if (match := _INTERVAL.search(line)) and (match[1] or match[3]) and _number(match[2]):
            return round(1 / (_number(match[2]) * _SCALES.get(match[1] or match[3], 1.0)), 9)
    return None


def _number(text: str) -> float:
    return float(text.replace(",", "" if re.fullmatch(r"[1-9]\d?,000", text) else "."))
