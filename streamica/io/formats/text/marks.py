"""How a text table spells its cells: the separator, the decimal mark, missing values and comments."""

import csv
import math
import re

from streamica.errors import InputError

MISSING = {"", "-", "--", "?", ".", "nan", "NaN", "NAN", "-nan", "NA", "na", "N/A", "n/a", "null", "NULL"}
MISSING |= {"None", "<NA>", "#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"}
COMMENT = re.compile(r"^[ \t\"]*(?:#(?![A-Z/0]+[!?]|N/A)|%|//|```).*", re.MULTILINE)
SPACES = " "  # as a separator, any run of blanks
SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", SPACES: "spaces"}

_NUMBER = {
    mark: re.compile(rf"[-+\u2212]?(\d+([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?|[-+]?[iI]nf(inity)?")
    for mark in ".,"
}
DATE_OR_TIME = re.compile(
    r"['\[]*(\d+[-/. ]\w+[-/. ]\d+[ T]?)?(\d+:\d\d(:\d\d)?([.,]\d+)?[\w +:-]{0,8})?['\]]*"
)


def split(line: str, separator: str) -> list[str]:
    line = line.replace("\t", " ").strip() if separator == SPACES else line
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def kind_of(cell: str, decimal: str) -> str:
    return "missing" if cell in MISSING else "number" if _NUMBER[decimal].fullmatch(cell) else "text"


def find_marks(name: str, lines: list[str]) -> tuple[str, str]:
    """The separator and decimal mark that leave the fewest digits in cells that are no number and no time."""
    faults = {(",", "."): math.inf}
    present = [mark for mark in SEPARATORS if 2 * sum(mark in line for line in lines) > len(lines)]
    for separator, decimal in ((separator, decimal) for separator in present for decimal in ".,"):
        cells = (cell for line in lines for cell in split(line, separator))
        odd = "".join(c for c in cells if kind_of(c, decimal) == "text" and not DATE_OR_TIME.fullmatch(c))
        # Cells seldom hold tabs or semicolons, so those win even where some cells are odd.
        faults[separator, decimal] = sum(map(odd.count, "0123456789")) * (0.25 if separator in "\t;" else 1)
        if faults[separator, decimal] == 0:
            break
    separator, decimal = min(faults, key=faults.__getitem__)
    _refuse_thousands(name, [split(line, separator) for line in lines], separator, decimal)
    return separator, decimal


def _refuse_thousands(name: str, rows: list[list[str]], separator: str, mark: str) -> None:
    """12,345 may be twelve thousand. One cell such as 0,5 settles it, and so does the locale's own style."""
    marked = [cell for row in rows for cell in row if mark in cell and kind_of(cell, mark) == "number"]
    if not marked or not all(re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", cell) for cell in marked):
        return
    styles = [{mark in cell for cell in column if cell not in MISSING} for column in zip(*rows, strict=False)]
    is_mixed = {True, False} in styles
    if is_mixed or separator != ";" if mark == "," else is_mixed and separator != ",":
        raise InputError(
            f"{name} has numbers such as {marked[0]!r}, where {mark!r} may mark decimals or thousands. "
            "Save it with commas between the cells, decimal points and no thousands marks."
        )
