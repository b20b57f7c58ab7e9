"""What the lines above a text table's data say: the columns' names and units, and the sample rate."""

import re
from dataclasses import dataclass, field

from streamica.errors import InputError
from streamica.io.formats.text.marks import COMMENT, SPACES, kind_of, split

_UNIT = re.compile(
    r"[(\[].*[)\]]|.{0,4}/.{1,4}|[°º\ufffd].?|deg.?|rad|%|-|a\.?u\.?|units?|counts?|adu|lsb|rpm|bpm|min|mmhg"
    r"|hh:mm.*|([kmunpµ\u03bc\ufffd]|milli|micro|nano)?(v|volts?|s|secs?|seconds?|a|t|g|hz|pa|bar|m|n|w|ohm)",
    re.IGNORECASE,
)
# A number with its unit before or after it: "(Hz), 250", ": 0.25 kHz". Emotiv writes ":eeg_128".
_QUANTITY = (
    r"[\W_]*(?:(?:in )?(?P<before>[km]?hz|[mµu]?s)\b)?[\W_]*?(?:eeg_)?"
    r"(?P<number>\d+(?: \d{3}\b)*(?:[.,]\d+)?(?:e[-+]?\d+)?)[ ,;\t]*(?P<after>mhz|k|[mµu]?s(?=ec|\b))?"
)
_RATE = re.compile(
    rf"(?:sampl\w*?[ _-]?(?:rate|freq[a-z]*)|\b(?:srate|sfreq|fs|abtastrate|sampled at)|^\W*rate"
    rf"|\bsampling(?=:)){_QUANTITY}"
)
_INTERVAL = re.compile(rf"sampl\w*?[ _-]?(?:interval|period){_QUANTITY}")
_PER_SAMPLE = re.compile(r"(?P<before>)(?P<number>\d+(?:[.,]\d+)?) ?(?P<after>[mµu]?s)(?:ec)?/sample")
_COLUMN_RATE = re.compile(r"(\d+(?:\.\d+)?) ?hz", re.IGNORECASE)
_LABELS = re.compile(r"\blabels: ?([^,;]+)")
_HERTZ = {"k": 1e3, "khz": 1e3, "mhz": 1e6}
_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6}


@dataclass
class Header:
    names: list[str] = field(default_factory=list)
    units: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)  # that gave them


def find_header(name: str, lines: list[str], separator: str, width: int, has_row_names: bool) -> Header:
    """Look upward through the `lines` above the data, whose rows have `width` cells, until a title is met."""
    header = Header()
    for number, line in reversed(list(enumerate(lines, 1))):
        row = _cells(line, separator, width)
        is_comment = bool(COMMENT.match(line))
        is_setting = bool(re.search("=|: ", line) or _RATE.search(line.lower()))
        if _column_rates(row):
            continue
        if not header.names and (listed := _LABELS.search(line)) and len(listed[1].split()) == width:
            return Header(listed[1].split())
        if has_row_names and len(row) == width - 1 > 1 and not is_comment:
            row = ["row", *row]  # R leaves that column unnamed
        fits = len(row) == width if separator == SPACES or is_comment else len(row) >= width
        if not re.search(r"[\w%]", "".join(row)) or (is_comment and (is_setting or not fits)):
            continue
        named = sum(map(bool, row))
        if not (fits or header.names or is_setting) and named > 1 and separator != SPACES:
            raise InputError(
                f"line {number} of {name} names {named} columns, but the rows below have {width}. Save it "
                "with one name a column and decimal points, or make that line a comment with #."
            )
        if not fits or (is_setting and 2 * named <= width + 1) or not _take(header, row, width, number == 1):
            break
        header.lines.append(line)
    return header


def _take(header: Header, row: list[str], width: int, is_top: bool) -> bool:
    """Add a row as wide as the data to the header, unless it is a title."""
    filled = [cell for cell in row if cell]
    has_units = 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in filled) > min(len(filled), width)
    if has_units and not (header.names or header.units or is_top):  # a lone "t,a,v" only looks like units
        header.units = [re.sub(r"^[(\[]|[)\]]$|^-$", "", cell) for cell in row]
    elif len(filled) == 1 < len(row):
        return False
    elif not header.names:
        header.names = row
    elif not header.units and 2 * len(set(header.names)) <= len(header.names) <= len(set(row)) + 1:
        header.names, header.units = row, header.names  # what repeats so much is a row of units after all
    else:
        header.names = [own or group for own, group in zip(header.names, row + header.names, strict=False)]
        return False
    return True


def _cells(line: str, separator: str, width: int) -> list[str]:
    line = re.sub(r"^\s*(?:#|%|//)+ *(?=[^,;\t])", "", line)
    row = split(line, separator)
    if separator == SPACES and len(row) != width:  # aligned names may hold single spaces
        spaced = re.split(r"\s{2,}|\t", line.strip())
        row = spaced if len(spaced) == width else re.split(r"\s+(?![\s(\[])", line.strip())
    # PhysioNet quotes names with apostrophes; spreadsheets put one before a name that looks like a formula.
    return [re.sub(r"^'(.*)'$|^'(?=[-=+@])", r"\1", cell).strip() for cell in row]


def unit_in(name: str) -> str:
    """The unit in a name such as "Gyroscope X (deg/s)"."""
    match = re.search(r"[(\[]\s*([^()\[\]]{1,12}?)\s*[)\]]$", name)
    return match[1] if match and _UNIT.fullmatch(match[1]) else ""


def _column_rates(row: list[str]) -> set[float]:
    """The rates in a row that gives one under each name. If none repeats, they are names themselves."""
    matches = [_COLUMN_RATE.fullmatch(cell) for cell in row if cell]
    rates = {float(match[1]) for match in matches if match}
    return rates if all(matches) and len(rates) < len(matches) else set()


def stated_rates(lines: list[str], separator: str, decimal: str) -> set[float]:
    """Every sample rate that the lines state, in hertz."""
    rates = set()
    for line in map(str.lower, lines):
        rates |= _column_rates(split(line, separator))
        for match in _RATE.finditer(line):
            rates.add(_number(match["number"], decimal) * _HERTZ.get(match["before"] or match["after"], 1.0))
        for match in (*_INTERVAL.finditer(line), *_PER_SAMPLE.finditer(line)):
            seconds = _number(match["number"], decimal) * _SECONDS.get(match["before"] or match["after"], 0.0)
            rates.add(1 / seconds if seconds else 0.0)
    return {float(f"{rate:.9g}") for rate in rates if rate}


def step_rates(lines: list[str], header: Header, decimal: str, has_times: bool) -> set[float]:
    """The rate from a step in seconds: an oscilloscope's Increment, or LabVIEW's rounded Delta_X."""
    steps = [unit for name, unit in zip(header.names, header.units, strict=False) if name == "Increment"]
    if not has_times:
        steps += re.findall(r"^Delta_X[\t,](\d+[.,]\d+(?:E[-+]\d+)?)", "\n".join(lines), re.MULTILINE)
    seconds = {_number(step, decimal) for step in steps if kind_of(step, decimal) == "number"}
    return {float(f"{1 / step:.9g}") for step in seconds if 0 < step < 1}  # LabVIEW writes 1 for "unknown"


def _number(text: str, decimal: str) -> float:
    is_grouped = decimal not in text and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text)
    return float(re.sub("[.,]", "" if is_grouped else ".", text.replace(" ", "")))
