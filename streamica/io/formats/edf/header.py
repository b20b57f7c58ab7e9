"""The header of an EDF or BDF file: short ASCII fields, held here as dictionaries of text."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import ROUND_HALF_EVEN, Context
from pathlib import Path
from typing import BinaryIO

from streamica.errors import InputError
from streamica.io.formats.ascii_names import to_ascii
from streamica.io.formats.edf.subject import date_field, patient_field
from streamica.io.recording import Recording

_FILE_FIELDS = {"version": 8, "patient": 80, "recording": 80, "date": 8, "time": 8, "header_bytes": 8}
_FILE_FIELDS |= {"variant": 44, "records": 8, "duration": 8, "signals": 4}
_SIGNAL_FIELDS = {"label": 16, "transducer": 80, "unit": 8, "physical_min": 8, "physical_max": 8}
_SIGNAL_FIELDS |= {"digital_min": 8, "digital_max": 8, "prefilter": 80, "samples": 8, "reserved": 32}
_WIDTHS = {"0": 2, "\xffBIOSEMI": 3}  # by version
RANGE_FIELDS = ("physical_min", "physical_max", "digital_min", "digital_max")


def read_header(path: Path) -> tuple[dict[str, str], list[dict[str, str]]]:
    """The fields of the file, and those of each signal."""
    with path.open("rb") as file:
        (header,) = _fields(file, _FILE_FIELDS, 1)
        size = 256 * (int(header["signals"]) + 1) if header["signals"].isdecimal() else 0
        # Some writers put other text in the version field. A header that adds up is still one.
        if not size or (header["version"] not in _WIDTHS and header["header_bytes"] != str(size)):
            raise InputError(
                f"{path.name} does not begin with an EDF or BDF header: its version field is "
                f"{header['version']!r}, and its count of signals {header['signals']!r}. Check its format."
            )
        if path.stat().st_size < size:
            raise InputError(f"{path.name} ends within its header. Export or copy it again.")
        return header, _fields(file, _SIGNAL_FIELDS, int(header["signals"]))


def value_width(path: Path, header: Mapping[str, str]) -> int:
    """The bytes in one value: 2 in EDF, 3 in BDF."""
    is_bdf = (
        re.search("BIOSEMI|24BIT|BDF", header["version"] + header["variant"]) or ".bdf" in path.name.lower()
    )
    return _WIDTHS.get(header["version"], 3 if is_bdf else 2)


def _fields(file: BinaryIO, widths: dict[str, int], count: int) -> list[dict[str, str]]:
    """The header stores each field for every signal before the next field."""
    table = [
        [file.read(width).decode("latin-1").strip(" \0") for _ in range(count)] for width in widths.values()
    ]
    return [dict(zip(widths, row, strict=True)) for row in zip(*table, strict=True)]


def range_of(signal: Mapping[str, str]) -> list[float]:
    """A signal's `RANGE_FIELDS`, which some writers give with decimal commas."""
    return [float(signal[key].replace(",", ".")) for key in RANGE_FIELDS]


def calibration(signal: Mapping[str, str]) -> tuple[float, float]:
    """The gain and offset that turn a signal's stored integers into its unit."""
    low, high, digital_low, digital_high = range_of(signal)
    if digital_low == digital_high or low == high:
        return 1.0, 0.0  # uncalibrated, as marker channels often are
    gain = (high - low) / (digital_high - digital_low)
    return gain, high - gain * digital_high


def start_time(header: dict[str, str], first_onset: float) -> datetime | None:
    with suppress(ValueError):  # anonymised files have no valid date
        started = datetime.strptime(header["date"] + header["time"], "%d.%m.%y%H.%M.%S")
        year = started.year + 100 if started.year < 1985 else started.year
        return started.replace(year=year) + timedelta(seconds=first_onset)
    return None


def number_field(value: float, rounding: str = ROUND_HALF_EVEN) -> str:
    """The closest number in 8 characters, on the side that `rounding` says."""
    numbers = (
        Context(digits, rounding).create_decimal(repr(value)).normalize() for digits in range(8, 0, -1)
    )
    spellings = (text for number in numbers for text in (f"{number:f}", f"{number:E}"))
    return next(text for text in spellings if len(text) <= 8)


def header_bytes(
    recording: Recording, signals: list[dict[str, str]], variant: str, records: int, rows: int, width: int
) -> bytes:
    started = recording.started if recording.started and 1985 <= recording.started.year < 2085 else None
    fields = {"patient": patient_field(recording.subject), "recording": "", **recording.edf_header}
    if variant:  # EDF+ gives these two fields a form, and pyedflib insists on it
        if not re.match(r"\S+ [XMF] (X|\d\d-[A-Z]{3}-\d{4}) \S", fields["patient"]):
            fields["patient"] = f"X X X X {fields['patient']}"
        if not re.match(rf"Startdate (X|{date_field(started)})( \S+){{3}}", fields["recording"]):
            fields["recording"] = f"Startdate {date_field(started)} X X X {fields['recording']}"
    fields["date"], fields["time"] = (started or datetime(1985, 1, 1)).strftime("%d.%m.%y %H.%M.%S").split()
    fields |= {"header_bytes": str(256 * (len(signals) + 1)), "signals": str(len(signals))}
    fields |= {"records": str(records), "duration": number_field(rows / recording.sample_rate)}
    fields["variant"] = variant or ("24BIT" if width == 3 else "")
    version = b"\xffBIOSEMI" if width == 3 else b"0       "
    return version + _encoded_fields([fields], _FILE_FIELDS)[8:] + _encoded_fields(signals, _SIGNAL_FIELDS)


def _encoded_fields(entries: list[dict[str, str]], widths: Mapping[str, int]) -> bytes:
    return "".join(
        to_ascii(e.get(key, ""))[:width].ljust(width) for key, width in widths.items() for e in entries
    ).encode()
